"""What planning needs to know of the data, which is little enough to remember between commands."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from symsel.data.cache import parse_once
from symsel.data.problem import DataShape, Problem, Target
from symsel.data.splits import SplitName
from symsel.digests import code_digest
from symsel.groups import Axis
from symsel.options import Options


class Outline(BaseModel):
    """Of one problem."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    target: Target
    shape: DataShape
    digest: str
    sizes: dict[SplitName, int]

    @classmethod
    def of(cls, problem: Problem) -> "Outline":
        sizes = {split: len(labels) for split, labels in problem.labels.items()}
        return cls(target=problem.target, shape=problem.shape, digest=problem.digest, sizes=sizes)


class Survey(BaseModel):
    """Of a data set with no faults."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    outlines: dict[str, Outline]
    smaller: dict[str, list[Outline]]
    """For each target, the same with each of the lesser training sizes."""
    notes: list[str]
    """What the user should know of how the data was read and divided."""
    up: Axis

    @property
    def first(self) -> Outline:
        return next(iter(self.outlines.values()))

    @classmethod
    def recall(
        cls, dataset: Options, files: Sequence[Path], work: Callable[[], "Survey"]
    ) -> "Survey":
        """For as long as the files, the options and the code that reads them stay the same."""
        key = dataset.model_dump_json(), code_digest(type(dataset)), code_digest(cls)
        arrays = parse_once(
            "survey", files, lambda: {"json": np.array(work().model_dump_json())}, options=key
        )
        return cls.model_validate_json(arrays["json"].item())
