"""One trained model's predictions, before they are lined up with the others'."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Field
from symsel.core.outcome import Head, Outcome, Split
from symsel.core.splits import SplitName

HALVING_SEED = 0
ROW = "row "


@dataclass(frozen=True, eq=False)
class Predictions:
    model: str
    source: str
    """How messages name it."""
    splits: Mapping[SplitName, Split]
    head: Head | None = None
    target: Field = field(default_factory=lambda: Field(""))
    seed: int = 0
    parameters: int | None = None
    seconds: float | None = None
    notes: tuple[str, ...] = ()
    """What was set aside or inferred as it was read."""
    keeps_order: bool = False
    """Whether it was an outcome, whose scores can be repeated only with its rows in this order."""

    @classmethod
    def of(cls, model: str, outcome: Outcome, *, seed: int = 0) -> "Predictions":
        head = outcome.head if outcome.has("head") else None
        parts = outcome.splits, head, outcome.target, seed, outcome.parameters
        return cls(model, model, *parts, keeps_order=True)

    @property
    def any_split(self) -> Split:
        return next(iter(self.splits.values()))

    @property
    def width(self) -> int:
        return self.any_split.outputs.shape[1]

    @property
    def has_classes(self) -> bool:
        return self.any_split.has_classes

    @property
    def hard(self) -> bool:
        return any(split.hard for split in self.splits.values())

    def outcome(self) -> Outcome:
        """With only one held-out split, a seeded half of it chooses and the other half audits."""
        held_out = [split for name, split in self.splits.items() if name != "train"]
        if not held_out:
            raise InputError(f"{self.source} has no val or test split; add held-out predictions")
        val, test = held_out if len(held_out) == 2 else _halves(held_out[0])
        for name, split in (("val", val), ("test", test)):
            if split.independent < 2:
                what = "examples" if split.groups is None else "groups"
                what = "structures or groups" if self.target.per_point else what
                raise InputError(f"{self.source}: {name} comes to fewer than 2 {what}; add more")
        train = self.splits.get("train")
        return Outcome(train, val, test, self.head, self.target, parameters=self.parameters)


def _halves(split: Split) -> list[Split]:
    """A point's group is at least its structure, so no structure is cut in two."""
    names, numbers = np.unique(split.ids if split.groups is None else split.groups, False, True)
    first = np.random.RandomState(HALVING_SEED).permutation(len(names))[numbers] < len(names) // 2
    return [split.select(first), split.select(~first)]


def row_names(count: int) -> NDArray[np.str_]:
    """The ids of examples that come with none."""
    return np.strings.add(ROW, np.arange(1, count + 1).astype(f"U{len(str(count))}"))


def point_ids(structure_ids: NDArray[np.str_], numbers: NDArray[np.int64]) -> NDArray[np.str_]:
    """From each point's structure, and its number there from 1."""
    digits = numbers.astype(f"U{len(str(numbers.max()))}")
    return np.strings.add(np.strings.add(structure_ids, "#"), digits)
