"""The typed records that a study keeps as JSON."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from symsel.core.errors import InputError, find_name, suggest
from symsel.core.fields import Target
from symsel.core.prose import listing
from symsel.data.domain import Domain
from symsel.data.problem import DataShape
from symsel.data.scaling import Scaling
from symsel.models.family import Variant
from symsel.symmetry.groups import Group

FORMAT_VERSION = 2
SCREENING_CRITERION = "prior_evidence"
SCREENING_SCORE = "anchored_evidence"
"""Every screen has that criterion, and by default ranks by this score of it."""
TRAINING = "training"
"""The name of the step that is no criterion."""
REFERENCE = "reference"
"""What the trivial predictor's scores are kept by."""
KEY = "[0-9a-f]{16}"
Key = Annotated[str, Field(pattern=f"^{KEY}$")]
"""It names a file or folder, and so must not be able to leave the study."""


class StoredRecord(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class RunEntry(StoredRecord):
    id: Key
    target: str
    model: str
    seed: int
    parameters: int | None
    train_size: int | None = None
    group: Group | None = None
    """The group that the model is equivariant to, or augmented with."""
    seconds: float | None = None
    """Of a training that was done elsewhere."""


class Scoring(NamedTuple):
    """One criterion on one test set."""

    criterion: str
    criterion_key: str
    test_set: str = ""
    test: str = ""
    """The test set's digest. A screen, a comparison and format 1 have none."""

    @property
    def key(self) -> str:
        return f"{self.criterion_key}-{self.test}" if self.test else self.criterion_key


class Manifest(StoredRecord):
    """The spec last run into a study, and what it comes to. A report shows only this."""

    format_version: int = FORMAT_VERSION
    command: Literal["run", "screen", "compare"] = "run"
    name: str
    summary: str
    """One line on what was compared."""
    notes: list[str]
    """What the reader should know of the data."""
    started: datetime
    spec: dict[str, Any]
    """With every default filled in."""
    versions: dict[str, str]
    targets: list[Target]
    trivial_predictors: dict[str, str]
    """For each target, what predicts it with no network."""
    test_sets: dict[str, dict[str, Key]] = Field(default_factory=dict)
    """For each target, the digest of each test set by its name. A lone one has an empty name."""
    score_keys: dict[str, Key]
    """For each criterion, what its scores are kept by."""
    runs: list[RunEntry]

    def target(self, name: str | None) -> Target:
        """With no name, the only one."""
        names = [target.name for target in self.targets]
        if name is None and len(names) > 1:
            raise InputError(f"{self.name} has several targets; name one of {listing(names)}")
        if (found := find_name(name or names[0], names)) is None:
            raise InputError(f"{self.name} has no target '{name}'; {suggest(name, names)}")
        return self.targets[names.index(found)]

    def test_set(self, target: str, name: str | None) -> tuple[str, str]:
        """Its name and digest. With no name, the only one."""
        sets = self.test_sets.get(target, {"": ""})
        if name is None and len(sets) > 1:
            raise InputError(
                f"{self.name} has several test sets; give one of {listing(list(sets))} as "
                "test_set (or --test-set)"
            )
        if (found := next(iter(sets)) if name is None else find_name(name, sets)) is None:
            hint = suggest(name, sets) if any(sets) else "its only one has no name"
            raise InputError(f"{self.name} has no test set '{name}'; {hint}")
        return found, sets[found]

    def scorings(self, target: str, key: str | None = None) -> list[Scoring]:
        """All that a finished run of this target has, or those of the criterion with this key."""
        keys = [(REFERENCE, REFERENCE)] * (self.command != "screen") + [*self.score_keys.items()]
        sets = self.test_sets.get(target, {"": ""})
        return [
            Scoring(*each, *test)
            for test in sets.items()
            for each in keys
            if key in (None, each[1])
        ]

    def runs_by_size(self, target: str) -> list[list[RunEntry]]:
        """Smallest training set first."""
        runs = [run for run in self.runs if run.target == target]
        sizes = sorted({run.train_size or 0 for run in runs})
        return [[run for run in runs if (run.train_size or 0) == size] for size in sizes]

    def run(self, target: str | None, model: str, seed: int | None) -> RunEntry:
        """With no seed, the first. Of several training sizes, the largest."""
        *_, runs = self.runs_by_size(self.target(target).name)
        models = dict.fromkeys(run.model for run in runs)
        if model not in models:
            raise InputError(f"{self.name} has no model '{model}'; {suggest(model, models)}")
        seeds = {run.seed: run for run in runs if run.model == model}
        if seed is not None and seed not in seeds:
            raise InputError(f"{self.name} has no seed {seed}, only {list(seeds)}")
        return next(iter(seeds.values())) if seed is None else seeds[seed]


class Design(StoredRecord):
    """All that is needed to build a model again, and use it, without its data."""

    family: dict[str, Any]
    family_version: int
    family_code: str = ""
    """A digest of a plugin's code."""
    variant: Variant
    shape: DataShape
    scaling: Scaling | None
    batch_size: int
    domain: Domain


class Stamp(StoredRecord):
    """A file as it was written."""

    size: int
    crc32: int


class Job(StoredRecord):
    id: str
    name: str
    batch: Key
    clusters: str = ""
    """As sbatch was given them, if it was not to use the local one."""


class TrainingRecord(StoredRecord):
    """How one run was trained. It is written last, so it also says that the run is whole."""

    format_version: int = FORMAT_VERSION
    target: str
    model: str
    seed: int
    design: Design
    seconds: float
    cpu_seconds: float
    device: str
    threads: int
    versions: dict[str, str]
    train_loss: list[float]
    val_error: list[float]
    """One value an epoch: the mean absolute error, or the share of wrong classes."""
    test: str = ""
    """The digest of the test set whose predictions are in the outcome's own file."""
    files: dict[str, Stamp] = Field(default_factory=dict)
