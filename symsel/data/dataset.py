"""What a data set provides, and the `dataset` section of a spec."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import model_validator

from symsel.core.errors import InputError, SpecError, describe, find_name, suggest
from symsel.core.fields import Target
from symsel.core.numerals import GAPS
from symsel.core.options import Options, SpecErrors, SpecPath
from symsel.core.prose import first_few, plural, printable
from symsel.core.splits import SPLITS, SplitOptions
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.problem import Labels, Problem
from symsel.data.remarks import remarks_on
from symsel.data.splitting.division import Division, Pool, divide
from symsel.data.splitting.relations import pool_of
from symsel.data.summary import DatasetSummary, TaskSummary
from symsel.data.targets import TargetOptions, Targets, interpret, looks_extensive, unlabelled
from symsel.symmetry.groups import GROUPS, Axis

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


class Dataset(Options):
    """The base of data sets, which register under the entry point group `symsel.datasets`."""

    vetted: ClassVar[bool] = False
    """Whether its official splits are taken as they are, with no search for duplicates."""

    name: str
    path: SpecPath | None = None
    targets: Targets | None = None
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

    def sources(self) -> Sequence[Path] | None:
        """Every file that `read` depends on. Given those, a finished study need not read them."""
        return None

    @cached_property
    def summary(self) -> DatasetSummary:
        """Raises `InputError` if there are `faults`."""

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
        return list(dict.fromkeys([*notes, *(note for p in problems for note in remarks_on(p))]))

    @property
    def contents(self) -> Contents:
        if isinstance(self._reading, InputError):
            raise self._reading
        return self._reading

    @cached_property
    def _reading(self) -> Contents | InputError:
        """A fault is kept too, since finding it may have taken minutes."""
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
        return contents

    def _pose(self, name: str) -> Problem:
        contents, (target, labels) = self.contents, self._interpret(name)
        splits = self._divide(target, labels)
        rows = splits.division.rows
        used = np.sort(np.concatenate(list(rows.values())))
        if len(gaps := used[unlabelled(target, labels[used])]):
            raise InputError(self._describe_gaps(target, gaps.tolist()))
        if target.extensive is None:
            extensive = looks_extensive(target, splits.structures["train"], labels[rows["train"]])
            target = replace(target, extensive=extensive)
        problem = Problem(
            target,
            splits.structures,
            {split: labels[chosen] for split, chosen in rows.items()},
            splits.division.groups,
            contents.isolated.get(target.name, {}),
        )
        if reason := problem.why_unlearnable():
            others = first_few([key for key in contents.keys if key != target.name])
            raise InputError(f"'{name}' {reason}" + (others and f". The other keys are {others}"))
        for smaller in self._smaller(problem):
            if reason := smaller.why_unlearnable():
                size = len(smaller.labels["train"])
                raise SpecError(("split", "train"), f"at size {size:,}, '{name}' {reason}")
        return problem

    def _smaller(self, problem: Problem) -> list[Problem]:
        counts = self.split.counts("train", len(self._pool[0].rest))[:-1]
        return [problem.first(count) for count in counts if count < len(problem.labels["train"])]

    def _interpret(self, name: str) -> tuple[Target, Labels]:
        contents = self.contents
        if (target := contents.target(name)) is None:
            if misfit := find_name(name, contents.misfits):
                mend = f"a target has one value for each. The {self._describe_keys()}"
                raise InputError(f"'{misfit}' {contents.misfits[misfit]}; {mend}")
            advice = suggest(name, contents.keys) if contents.keys else ""
            near = f"{advice} The" if advice.endswith("?") else "the"
            raise InputError(f"unknown target '{name}'; {near} {self._describe_keys()}")
        try:
            return interpret(target, contents.labels[target], self._options(target))
        except InputError as error:
            raise InputError(f"'{name}' {error}") from error

    def _divide(self, target: Target, labels: Labels) -> _Splits:
        """Targets share their splits, except that each set of classes is stratified."""
        key = target.name if target.classes else None
        if key not in self._splits:
            pool = replace(self._pool[0], classes=labels if target.classes else None)
            division = divide(self.split, pool)
            self._splits[key] = _Splits(division, dict(self._placed(division)))
        return self._splits[key]

    def _placed(self, division: Division) -> Iterator[tuple[str, Structures]]:
        for stream, split in enumerate(division.rows):
            structures = self.contents.structures.select(division.rows[split])
            if group := GROUPS.get(getattr(self.rotate, split.partition(":")[0])):
                rng = np.random.default_rng([self.split.seed, min(stream, len(SPLITS) - 1)])
                turns = group.about(self._up).sample(len(structures), rng)
                structures = structures.transformed(turns)
            yield split, structures

    def _options(self, target: Target) -> TargetOptions:
        named = (each for each in self.targets or () if self.contents.target(each.name) == target)
        return next(named, TargetOptions(name=target.name))

    def _guesses(self) -> Iterator[str]:
        for name, problem in self.problems().items():
            source, target = self.contents.target(name), problem.target
            unstated = source and source.extensive is self._options(source).extensive is None
            if unstated and not (target.classes or problem.shape.is_cloud):
                kind = "extensive (summed" if target.extensive else "intensive (averaged"
                other = str(not target.extensive).lower()
                yield f"'{name}' is taken as {kind} over atoms); 'extensive: {other}' changes that."

    def _describe_keys(self) -> str:
        if keys := self.contents.keys:
            return f"data has the keys {first_few(keys)}"
        return "data has no keys; name a CSV file of ids and targets in dataset.labels"

    def _describe_gaps(self, target: Target, rows: list[int]) -> str:
        [values] = (v for key, v in self.contents.labels.items() if key.name == target.name)
        given = str(values[rows[0]])
        found = f"'{target.name}' is '{printable(given[:40])}', not a finite number"
        mend = "mend it, or add 'skip_unlabelled: true'"
        if given.lower() in GAPS:
            found = f"'{target.name}' is missing"
        elif given.isalnum() and "inf" not in given.lower():
            mend += ", or for classes 'task: classification'"
        others = f" (and in {plural(len(rows) - 1, 'more structure')})" if rows[1:] else ""
        where = self.contents.place(rows[0], target.name)
        return f"{where}: {found}{others}; {mend}. The {self._describe_keys()}"

    @property
    def _up(self) -> Axis:
        return self.axis or self.contents.up

    @cached_property
    def _asked(self) -> list[TargetOptions]:
        usual = self.contents.usual or self.contents.keys[: len(self.contents.keys) == 1]
        if not (self.targets or usual):
            raise SpecError(("targets",), f"is required; the {self._describe_keys()}")
        return self.targets or [TargetOptions(name=name) for name in usual]

    @cached_property
    def _pool(self) -> tuple[Pool, list[str]]:
        return pool_of(self.contents, self.split, vetted=self.vetted)

    @cached_property
    def _problems(self) -> dict[str, Problem]:
        return {}

    @cached_property
    def _splits(self) -> dict[str | None, _Splits]:
        return {}
