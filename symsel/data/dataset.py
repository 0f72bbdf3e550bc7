"""What a data set provides, and the `dataset` section of a spec."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from symsel.data.problem import Labels, Problem, Target
from symsel.data.splits import SPLITS, Rows, SplitName, SplitOptions
from symsel.data.structures import Structures
from symsel.errors import InputError, suggest
from symsel.groups import GROUPS, Axis
from symsel.options import Faults, Names, Options

Turn = Literal["none", "SO3", "SO2"]


@dataclass(frozen=True, eq=False)
class Contents:
    """A whole data set, as read."""

    structures: Structures
    labels: Mapping[Target, Labels]
    official: Rows | None = None
    up: Axis = "z"


class Rotation(Options):
    """The group from which each structure of a split gets one fixed random rotation."""

    train: Turn = "none"
    val: Turn = "none"
    test: Turn = "none"

    @model_validator(mode="before")
    @classmethod
    def _same_for_every_split(cls, value: Any) -> Any:
        return dict.fromkeys(SPLITS, value) if isinstance(value, str) else value


class Dataset(Options):
    """The base of data sets, which register under the entry point group `symsel.datasets`."""

    name: str
    path: Path | None = None
    targets: Names[str]
    split: SplitOptions = SplitOptions()
    rotate: Rotation = Rotation()
    axis: Axis | None = None
    """Which way is up, where the data's source does not say or is wrong."""

    @abstractmethod
    def read(self) -> Contents:
        """Load everything, or raise `InputError`."""

    def is_at_hand(self) -> bool:
        """Whether `read` needs no download."""
        return True

    def faults(self) -> Faults:
        """Whatever the spec asks for that the data cannot give."""
        try:
            contents = self._contents
        except InputError as error:
            yield ("path",), str(error)
            return
        for place, name in enumerate(self.targets):
            if name not in self._targets:
                yield ("targets", place), f"unknown target '{name}'; {suggest(name, self._targets)}"
        split_faults = list(self.split.faults(len(contents.structures), contents.official))
        yield from ((("split", *key), problem) for key, problem in split_faults)
        if not split_faults:
            for place, name in enumerate(self.targets):
                if name in self._targets and (reason := self.problem(name).why_unlearnable()):
                    yield ("targets", place), f"'{name}' {reason}"

    def problem(self, name: str) -> Problem:
        target = self._targets[name]
        labels = self._contents.labels[target]
        return Problem(target, self._splits, {split: labels[self._rows[split]] for split in SPLITS})

    @cached_property
    def _contents(self) -> Contents:
        return self.read()

    @cached_property
    def _targets(self) -> dict[str, Target]:
        return {target.name: target for target in self._contents.labels}

    @cached_property
    def _rows(self) -> Rows:
        return self.split.rows(len(self._contents.structures), self._contents.official)

    @cached_property
    def _splits(self) -> dict[SplitName, Structures]:
        splits = {}
        for stream, split in enumerate(SPLITS):
            structures = self._contents.structures.select(self._rows[split])
            if group := GROUPS.get(getattr(self.rotate, split)):
                rng = np.random.default_rng([self.split.seed, stream])
                turns = group.sample(len(structures), rng, self.axis or self._contents.up)
                structures = structures.transformed(turns)
            splits[split] = structures
        return splits
