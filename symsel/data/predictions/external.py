"""One trained model's predictions, before they are lined up with the others'."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Target
from symsel.core.outcome import Head, Outcome, Split
from symsel.core.splits import SplitName

HALVING_SEED = 0


@dataclass(frozen=True, eq=False)
class Predictions:
    model: str
    source: str
    """How messages name it."""
    splits: Mapping[SplitName, Split]
    head: Head | None = None
    target: Target = field(default_factory=lambda: Target(""))
    seed: int = 0
    parameters: int | None = None
    seconds: float | None = None

    @classmethod
    def of(cls, model: str, outcome: Outcome, *, seed: int = 0) -> "Predictions":
        head = outcome.head if outcome.has("head") else None
        return cls(model, model, outcome.splits, head, outcome.target, seed, outcome.parameters)

    @property
    def width(self) -> int:
        return next(iter(self.splits.values())).outputs.shape[1]

    def outcome(self) -> Outcome:
        """With only one held-out split, a seeded half of it chooses and the other half audits."""
        held_out = [split for name, split in self.splits.items() if name != "train"]
        if not held_out:
            raise InputError(f"{self.source} has no val or test split; add held-out predictions")
        val, test = held_out if len(held_out) == 2 else _halves(held_out[0])
        for name, split in (("val", val), ("test", test)):
            if split.independent < 2:
                what = "examples" if split.groups is None else "groups"
                raise InputError(f"{self.source}: {name} comes to fewer than 2 {what}; add more")
        return Outcome(
            self.splits.get("train"),
            val,
            test,
            self.head,
            self.target,
            parameters=self.parameters,
        )


def _halves(split: Split) -> list[Split]:
    names, numbers = np.unique(split.ids if split.groups is None else split.groups, False, True)
    first = np.random.RandomState(HALVING_SEED).permutation(len(names))[numbers] < len(names) // 2
    return [split.select(first), split.select(~first)]


def row_names(count: int) -> NDArray[np.str_]:
    """The ids of examples that come with none."""
    return np.strings.add("row ", np.arange(1, count + 1).astype(str))
