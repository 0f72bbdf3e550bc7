"""One target on one set of splits: all the data that a run needs."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.data.scaling import Scaling
from symsel.data.splits import SPLITS, SplitName
from symsel.data.structures import NO_ELEMENT, Structures
from symsel.prose import plural

Labels = NDArray[Any]
"""Values in float64, or class indices."""

RADIUS_SAMPLE = 256
ROUNDING = 1e-9
"""What a fit leaves of a target's spread when only rounding is left."""


@dataclass(frozen=True)
class Target:
    name: str
    unit: str = ""
    extensive: bool = False
    """Whether it adds up over the parts of a structure, as an energy does."""
    description: str = ""
    classes: tuple[str, ...] = ()
    """The names of its classes; none for regression."""


@dataclass(frozen=True)
class DataShape:
    """What a network must know of the data before it is built. No label enters it."""

    elements: tuple[int, ...]
    extensive: bool
    mean_size: float
    """Points in a training structure."""
    outputs: int = 1
    smallest: int = 0
    largest: int = 0
    """Points in a structure of any split."""
    radius: float = 1.0
    """How far a typical training structure reaches from its centroid."""

    @property
    def is_cloud(self) -> bool:
        return self.elements == (NO_ELEMENT,)


@dataclass(frozen=True, eq=False)
class Problem:
    target: Target
    structures: Mapping[SplitName, Structures]
    labels: Mapping[SplitName, Labels]

    @cached_property
    def shape(self) -> DataShape:
        splits, train = self.structures.values(), self.structures["train"]
        sample = train.select(np.arange(min(len(train), RADIUS_SAMPLE))).centred()
        radii = np.maximum.reduceat(np.linalg.norm(sample.positions, axis=1), sample.starts)
        return DataShape(
            elements=tuple(sorted(set().union(*(split.present for split in splits)))),
            extensive=self.target.extensive,
            mean_size=float(train.sizes.mean()),
            outputs=len(self.target.classes) or 1,
            smallest=min(int(split.sizes.min()) for split in splits),
            largest=max(int(split.sizes.max()) for split in splits),
            radius=float(np.median(radii)),
        )

    def scaling(self, *, per_element: bool = True) -> Scaling | None:
        """Fitted on the training split; classes need none."""
        if self.target.classes:
            return None
        return Scaling.fit(
            self.structures["train"],
            self.labels["train"],
            elements=self.shape.elements if per_element else (),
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
            value = self.target.classes[train[0]] if self.target.classes else f"{train[0]:g}"
            return f"is {value} in every training example, so there is nothing to learn"
        if (scaling := self.scaling()) and scaling.spread <= ROUNDING * train.std():
            return (
                f"follows exactly from the composition of the {len(train):,} training examples, "
                "so there is nothing to learn; train on more"
            )
        return None
