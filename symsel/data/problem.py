"""One target on one set of splits: all the data that a run needs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Target
from symsel.core.splits import set_name_of
from symsel.core.structures import NO_ELEMENT, SMALL_MOLECULE, Structures
from symsel.data.scaling import Scaling
from symsel.data.spacing import Spacing

Labels = NDArray[Any]
"""Values in float64, or class indices."""

SAMPLE = 256
ROUNDING = 1e-9
"""What a fit leaves of a target's spread when only rounding is left."""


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
    """How far nine in ten training structures reach from their centroid."""
    periodic: bool = False
    spacing: Spacing = field(default_factory=Spacing)

    @property
    def is_cloud(self) -> bool:
        return self.elements == (NO_ELEMENT,)

    @property
    def small_molecules(self) -> bool:
        return not self.periodic and self.largest <= SMALL_MOLECULE

    def average_neighbours(self, cutoff: float) -> float:
        """About how many atoms an atom hears from."""
        if self.small_molecules:
            return self.mean_size
        growth = min(cutoff / self.spacing.cutoff, 1e6) ** 3
        within = max(self.spacing.neighbours * growth, 1)
        return within if self.periodic else min(within, self.mean_size)


@dataclass(frozen=True, eq=False)
class Problem:
    target: Target
    structures: Mapping[str, Structures]
    """By split: `train`, `val`, and `test` or one `split_of_test_set(name)` for each."""
    labels: Mapping[str, Labels]
    groups: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    """Related examples share a number. A split whose examples are independent has none."""
    isolated: Mapping[int, float] = field(default_factory=dict)
    """The target's value for a lone atom, by atomic number."""

    @cached_property
    def shape(self) -> DataShape:
        splits, train = self.structures.values(), self.structures["train"]
        sample = train.select(np.arange(min(len(train), SAMPLE)))
        return DataShape(
            elements=tuple(sorted(set().union(*(split.present for split in splits)))),
            extensive=bool(self.target.extensive),
            mean_size=float(train.sizes.mean()),
            outputs=len(self.target.classes) or 1,
            smallest=min(int(split.sizes.min()) for split in splits),
            largest=max(int(split.sizes.max()) for split in splits),
            radius=float(np.quantile(sample.radii(), 0.9)),
            periodic=any(split.is_periodic for split in splits),
            spacing=Spacing() if train.is_cloud else Spacing.of(sample),
        )

    def first(self, count: int) -> "Problem":
        """With only so many training examples."""
        if count >= len(self.labels["train"]):
            return self
        if count not in self._smaller:

            def cut(arrays: Mapping[str, Labels]) -> dict[str, Labels]:
                return {key: a[:count] if key == "train" else a for key, a in arrays.items()}

            train = self.structures["train"].select(np.arange(count))
            self._smaller[count] = replace(
                self,
                structures={**self.structures, "train": train},
                labels=cut(self.labels),
                groups=cut(self.groups),
            )
        return self._smaller[count]

    @cached_property
    def _smaller(self) -> dict[int, "Problem"]:
        """Kept, so that all the runs of one size share its neighbour tables."""
        return {}

    def scaling(self, *, per_element: bool = True) -> Scaling | None:
        """Fitted on the training split; classes need none."""
        if self.target.classes:
            return None
        return Scaling.fit(
            self.structures["train"],
            self.labels["train"],
            elements=self.shape.elements if per_element else (),
            extensive=bool(self.target.extensive),
            isolated=self.isolated,
        )

    @cached_property
    def digest(self) -> str:
        """A hash of all that a training reads. No test set enters it."""
        return self._digest(("train", "val"), repr(sorted(self.isolated.items())))

    @cached_property
    def test_digests(self) -> dict[str, str]:
        """A hash of each test set, by its name, which is empty for the lone one of most data."""
        names = {split: set_name_of(split) for split in self.structures}
        return {name: self._digest([split]) for split, name in names.items() if name is not None}

    def _digest(self, splits: Sequence[str], start: str = "") -> str:
        content = hashlib.sha256(start.encode())
        for split in splits:
            content.update(self.structures[split].digest.encode())
            content.update(self.labels[split].tobytes())
            content.update(self.groups[split].tobytes() if split in self.groups else b"")
        return content.hexdigest()

    def why_unlearnable(self) -> str | None:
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
