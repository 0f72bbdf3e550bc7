"""One target on one set of splits: all the data that a run needs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from symsel.data.scaling import Scaling
from symsel.data.splits import SPLITS, SplitName
from symsel.data.structures import Structures
from symsel.prose import plural

ROUNDING = 1e-9
"""What a fit leaves of a target's spread when only rounding is left."""


@dataclass(frozen=True)
class Target:
    name: str
    unit: str = ""
    extensive: bool = False
    """Whether it adds up over the parts of a structure, as an energy does."""
    description: str = ""


@dataclass(frozen=True)
class DataShape:
    """What a network must know of the data before it is built. No label enters it."""

    elements: tuple[int, ...]
    extensive: bool
    mean_size: float
    """Points in a training structure."""


@dataclass(frozen=True, eq=False)
class Problem:
    target: Target
    structures: Mapping[SplitName, Structures]
    labels: Mapping[SplitName, NDArray[np.float64]]

    @cached_property
    def shape(self) -> DataShape:
        present = np.concatenate([split.elements for split in self.structures.values()])
        elements = tuple(np.flatnonzero(np.bincount(present)).tolist())
        mean_size = float(self.structures["train"].sizes.mean())
        return DataShape(elements, self.target.extensive, mean_size)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.fit(
            self.structures["train"],
            self.labels["train"],
            elements=self.shape.elements,
            extensive=self.target.extensive,
        )

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        content = hashlib.sha256()
        for split in SPLITS:
            content.update(self.structures[split].digest.encode())
            content.update(self.labels[split].tobytes())
        return content.hexdigest()

    def why_unlearnable(self) -> str | None:
        for split in SPLITS:
            if len(missing := self.structures[split].ids[~np.isfinite(self.labels[split])]):
                count = plural(len(missing), "example")
                return f"is missing or not finite in {count}, first {missing[0]}"
        train = self.labels["train"]
        if np.ptp(train) == 0:
            return f"is {train[0]:g} in every training example, so there is nothing to learn"
        if self.scaling.spread <= ROUNDING * train.std():
            return (
                f"follows exactly from the composition of the {len(train):,} training examples, "
                "so there is nothing to learn; train on more"
            )
        return None
