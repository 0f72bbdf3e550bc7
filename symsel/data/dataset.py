"""What a data set provides, and the `dataset` section of a spec."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from symsel.core.errors import InputError, SpecError, describe
from symsel.core.fields import Field
from symsel.core.options import Options, SpecErrors, SpecPath
from symsel.core.prose import first_few
from symsel.core.splits import SPLITS, SplitOptions
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.posing import labelled_splits, refuse_gaps, refuse_outliers, settled
from symsel.data.problem import Labels, Problem
from symsel.data.remarks import remarks_on
from symsel.data.splitting.division import Division, Pool, divide
from symsel.data.splitting.relations import pool_of
from symsel.data.summary import DatasetSummary, TaskSummary
from symsel.data.targets import Inputs, TargetOptions, Targets
from symsel.symmetry.axes import Axis
from symsel.symmetry.groups import GROUPS
from symsel.symmetry.options import AxisOption

RotationGroup = Literal["none", "SO3", "SO2"]


class Rotation(Options):
    """The group from which each structure of a split gets one fixed random rotation."""

    train: RotationGroup = "none"
    val: RotationGroup = "none"
    test: RotationGroup = "none"

    @model_validator(mode="before")
    @classmethod
    def _same_for_every_split(cls, value: Any) -> Any:
        return dict.fromkeys(SPLITS, value) if isinstance(value, str) else value


@dataclass(frozen=True, eq=False)
class _Splits:
    division: Division
    structures: dict[str, Structures]
    rotations: dict[str, NDArray[np.float64]]
    """What `rotate` did to the structures of some splits, and so must do to their labels."""


class Dataset(Options):
    """The base of data sets, which register under the entry point group `symsel.datasets`."""

    vetted: ClassVar[bool] = False
    """Whether its official splits are taken as they are, with no search for duplicates."""

    name: str
    path: SpecPath | None = None
    targets: Targets | None = None
    inputs: Inputs = []  # noqa: RUF012 - pydantic copies it
    """What a model is given beyond positions and elements."""
    split: SplitOptions = SplitOptions()
    rotate: Rotation = Rotation()
    axis: AxisOption | None = None
    """Which way is up, where the data's source does not say or is wrong."""

    @abstractmethod
    def read(self) -> Contents:
        """Load everything, or raise `InputError`."""

    def _refuse_path(self) -> None:
        if self.path:
            raise SpecError(("path",), "generated data comes from no file; remove it")

    def is_at_hand(self) -> bool:
        """Whether `read` needs no download."""
        return True

    def sources(self) -> Sequence[Path] | None:
        """Every file that `read` depends on. Given those, a finished study need not read them."""
        return None

    @cached_property
    def summary(self) -> DatasetSummary:
        """Raises `InputError` if there are `errors`."""

        def work() -> DatasetSummary:
            tasks = {name: TaskSummary.of(problem) for name, problem in self.problems().items()}
            smaller = {
                name: list(map(TaskSummary.of, self._smaller(self.problem(name)))) for name in tasks
            }
            return DatasetSummary(tasks=tasks, smaller=smaller, notes=self.notes(), up=self._up)

        files = self.sources()
        return DatasetSummary.recall(self, files, work) if files else work()

    def errors(self) -> SpecErrors:
        """Whatever the spec asks for that the data cannot give."""
        with suppress(InputError, OSError):
            if self.summary:
                return
        try:
            asked = self._asked
        except InputError as error:
            yield error.key if isinstance(error, SpecError) else ("path",), str(error)
            return
        for place, options in enumerate(asked):
            try:
                self.problem(options.name)
            except InputError as error:
                yield error.key if isinstance(error, SpecError) else ("targets", place), str(error)

    def problems(self) -> dict[str, Problem]:
        found = (self.problem(options.name) for options in self._asked)
        return {problem.target.name: problem for problem in found}

    def problem(self, name: str) -> Problem:
        """One for each name, so that all its runs share its neighbour tables."""
        if name not in self._problems:
            self._problems[name] = self._pose(name)
        return self._problems[name]

    def notes(self) -> list[str]:
        problems = self.problems().values()
        divided = (note for splits in self._splits.values() for note in splits.division.notes)
        notes = [*self.contents.notes, *self._pool[1], *divided, *self._guesses()]
        notes += [note for own in self._notes.values() for note in own]
        return list(dict.fromkeys([*notes, *(note for p in problems for note in remarks_on(p))]))

    @property
    def contents(self) -> Contents:
        if isinstance(self._reading, InputError):
            raise self._reading
        return self._reading

    @cached_property
    def _reading(self) -> Contents | InputError:
        """An error is kept too, since finding it may have taken minutes."""
        try:
            contents = self.read()
        except InputError as error:
            return error
        except Exception as error:
            if type(self).__module__.startswith("symsel."):
                raise
            return InputError(f"data set '{self.name}' is broken ({describe(error)})")
        if contents.structures.is_cloud and np.ptp(contents.structures.sizes):
            return InputError(f"the clouds of data set '{self.name}' should all be of one size")
        if contents.structures.planar and self.axis not in (None, "z"):
            return SpecError(("axis",), "2D data rotates within its plane, about z; remove it")
        if contents.structures.planar and "SO3" in dict(self.rotate).values():
            return SpecError(("rotate",), "SO3 would tilt 2D data out of its plane; write SO2")
        return contents

    def _pose(self, name: str) -> Problem:
        contents, options = self.contents, self._options(name)
        target, labels = contents.field(options)
        if any(contents.target(of.name) == contents.target(name) for of in self._structures.inputs):
            raise InputError(
                f"'{name}' is an input too, which would give the answer away; keep one"
            )
        splits, notes = self._divide(target, labels), self._notes.setdefault(name, [])
        rows = labelled_splits(contents, target, labels, splits.division.rows, notes)
        if options.outliers == "refuse" and not (target.classes or self.vetted):
            refuse_outliers(contents, target, labels, rows)
        placed = {}
        for split, chosen in rows.items():
            placed[split] = contents.structures.values_of(target, labels, chosen)
            if (matrices := splits.rotations.get(split)) is not None:
                placed[split] = splits.structures[split].transformed_values(
                    target, placed[split], matrices
                )
        structures = {split: splits.structures[split] for split in rows}
        groups = {
            split: numbers for split, numbers in splits.division.groups.items() if split in rows
        }
        problem = settled(
            Problem(target, structures, placed, groups, contents.isolated.get(target.name, {})),
            notes,
        )
        if reason := problem.why_unlearnable():
            others = first_few([key for key in contents.keys if key != target.name])
            raise InputError(f"'{name}' {reason}" + (others and f". The other keys are {others}"))
        for smaller in self._smaller(problem):
            if reason := smaller.why_unlearnable():
                size = len(smaller.structures["train"])
                raise SpecError(("split", "train"), f"at size {size:,}, '{name}' {reason}")
        return problem

    def _smaller(self, problem: Problem) -> list[Problem]:
        counts = self.split.counts("train", len(self._pool[0].rest))[:-1]
        return [
            problem.first(count) for count in counts if count < len(problem.structures["train"])
        ]

    def _divide(self, target: Field, labels: Labels) -> _Splits:
        """Targets share their splits, except that each set of structures' classes is stratified."""
        key = target.name if target.classes and not target.per_point else None
        if key not in self._splits:
            division = divide(self.split, replace(self._pool[0], classes=labels if key else None))
            structures, rotations = {}, {}
            for stream, (split, rows) in enumerate(division.rows.items()):
                structures[split] = self._structures.select(rows)
                if group := GROUPS.get(getattr(self.rotate, split.partition(":")[0])):
                    rng = np.random.default_rng([self.split.seed, min(stream, len(SPLITS) - 1)])
                    rotations[split] = group.about(self._up).sample(len(rows), rng)
                    structures[split] = structures[split].transformed(rotations[split])
            self._splits[key] = _Splits(division, structures, rotations)
        return self._splits[key]

    def _options(self, name: str) -> TargetOptions:
        key = self.contents.target(name)
        named = (
            each for each in self.targets or () if key and self.contents.target(each.name) == key
        )
        return next(named, TargetOptions(name=name))

    def _guesses(self) -> Iterator[str]:
        for name, problem in self.problems().items():
            source, target = self.contents.target(name), problem.target
            unstated = source and source.extensive is self._options(name).extensive is None
            either = not (target.classes or target.per_point or target.type == "position")
            if unstated and either and target.extensive is not None and not problem.shape.is_cloud:
                kind = "extensive (summed" if target.extensive else "intensive (averaged"
                other = str(not target.extensive).lower()
                yield f"'{name}' is taken as {kind} over atoms); 'extensive: {other}' changes that."

    @cached_property
    def _structures(self) -> Structures:
        """All of them, with their inputs."""
        contents, inputs = self.contents, dict(self.contents.structures.inputs)
        for place, options in enumerate(self.inputs):
            try:
                field, values = contents.field(options)
                missing = np.flatnonzero(field.is_missing(values))
                refuse_gaps(contents, field, missing, "an input cannot be left out, so fix it")
            except InputError as error:
                raise SpecError(("inputs", place), str(error)) from error
            inputs[replace(field, extensive=None)] = values
        return replace(contents.structures, inputs=inputs) if self.inputs else contents.structures

    @property
    def _up(self) -> Axis:
        return self.axis or self.contents.up

    @cached_property
    def _asked(self) -> list[TargetOptions]:
        usual = self.contents.usual or self.contents.keys[: len(self.contents.keys) == 1]
        if not (self.targets or usual):
            raise SpecError(("targets",), f"is required; the {self.contents.describe_keys()}")
        return self.targets or [TargetOptions(name=name) for name in usual]

    @cached_property
    def _pool(self) -> tuple[Pool, list[str]]:
        return pool_of(self.contents, self.split, vetted=self.vetted)

    @cached_property
    def _notes(self) -> dict[str, list[str]]:
        return {}

    @cached_property
    def _problems(self) -> dict[str, Problem]:
        return {}

    @cached_property
    def _splits(self) -> dict[str | None, _Splits]:
        return {}
