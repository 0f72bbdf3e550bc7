"""The typed records that a study keeps as JSON."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from symsel.data.problem import Target

FORMAT_VERSION = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class RunEntry(Record):
    id: str
    target: str
    model: str
    seed: int
    parameters: int


class Manifest(Record):
    """The spec last run into a study, and what it comes to. A report shows only this."""

    format_version: int = FORMAT_VERSION
    name: str
    started: datetime
    spec: dict[str, Any]
    """With every default filled in."""
    versions: dict[str, str]
    examples: dict[str, int]
    """The size of each split."""
    targets: list[Target]
    trivial_predictors: dict[str, str]
    """For each target, what predicts it with no network."""
    score_keys: dict[str, str]
    """For each criterion, what its scores are kept by."""
    runs: list[RunEntry]


class TrainingRecord(Record):
    """How one run was trained. It is written last, so it also says that the run is whole."""

    target: str
    model: str
    seed: int
    seconds: float
    device: str
    threads: int
    versions: dict[str, str]
    train_loss: list[float]
    val_error: list[float]
    """One value an epoch: the mean absolute error, or the share of wrong classes."""
