"""What planning needs to know of the data, which is little enough to remember between commands."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from symsel.core.cache import parse_once
from symsel.core.digests import code_digest
from symsel.core.fields import Target
from symsel.core.options import Options
from symsel.data.problem import DataShape, Problem
from symsel.symmetry.axes import Axis


class TaskSummary(BaseModel):
    """Of one problem."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    target: Target
    shape: DataShape
    digest: str
    test_digests: dict[str, str]
    sizes: dict[str, int]
    """How many structures each split has."""

    @classmethod
    def of(cls, problem: Problem) -> "TaskSummary":
        sizes = {split: len(structures) for split, structures in problem.structures.items()}
        return cls(
            target=problem.target,
            shape=problem.shape,
            digest=problem.digest,
            test_digests=problem.test_digests,
            sizes=sizes,
        )


class DatasetSummary(BaseModel):
    """Of a data set with no errors."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    tasks: dict[str, TaskSummary]
    smaller: dict[str, list[TaskSummary]]
    """For each target, the same with each of the lesser training sizes."""
    notes: list[str]
    """What the user should know of how the data was read and divided."""
    up: Axis

    @property
    def first(self) -> TaskSummary:
        return next(iter(self.tasks.values()))

    @classmethod
    def recall(
        cls, dataset: Options, files: Sequence[Path], work: Callable[[], "DatasetSummary"]
    ) -> "DatasetSummary":
        """For as long as the files, the options and the code that reads them stay the same."""
        key = dataset.model_dump_json(), code_digest(type(dataset)), code_digest(cls)
        arrays = parse_once(
            "summary", files, lambda: {"json": np.array(work().model_dump_json())}, options=key
        )
        return cls.model_validate_json(arrays["json"].item())
