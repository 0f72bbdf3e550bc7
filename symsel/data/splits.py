"""Dividing a data set into training, validation and test examples."""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from symsel.options import Faults, Number, Options, Seed

SplitName = Literal["train", "val", "test"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)
Rows = Mapping[SplitName, NDArray[np.int64]]

FEWEST_EXAMPLES = 2
HELD_OUT_SHARE = 0.1


def _count_or_fraction(size: float) -> float:
    if 0 < size < 1:
        return size
    if size >= FEWEST_EXAMPLES and size.is_integer():
        return size
    raise ValueError(
        f"should be a count from {FEWEST_EXAMPLES} or a fraction below 1, not {size:g}"
    )


Size = Annotated[Number, AfterValidator(_count_or_fraction)]


class SplitOptions(Options):
    """How many examples each split gets: a count, or a fraction of the whole data set."""

    train: Size | None = None
    val: Size | None = None
    test: Size | None = None
    seed: Seed = 42
    official: bool = True
    """Draw each split from the data set's own, where it has them."""

    def faults(self, total: int, official: Rows | None) -> Faults:
        counts = self._counts(total, official)
        if official and self.official:
            for split in SPLITS:
                if counts[split] > len(official[split]):
                    problem = (
                        f"asks for {counts[split]:,} examples, but the official split has "
                        f"{len(official[split]):,}; ask for fewer, or add 'official: false'"
                    )
                    yield (split,), problem
        elif sum(counts.values()) > total:
            yield (), f"asks for {sum(counts.values()):,} examples, but there are {total:,}"
        for split in SPLITS:
            if counts[split] < FEWEST_EXAMPLES:
                yield (split,), f"comes to fewer than {FEWEST_EXAMPLES} of {total:,} examples"

    def rows(self, total: int, official: Rows | None) -> Rows:
        """Choose each split's rows. The held-out ones do not depend on the training size."""
        # The legacy generator's stream is frozen, and published splits were made with it.
        order = np.random.RandomState(self.seed).permutation(total)
        counts = self._counts(total, official)
        if official and self.official:
            return {
                split: order[np.isin(order, official[split])][: counts[split]] for split in SPLITS
            }
        test, val, rest = np.split(order, [counts["test"], counts["test"] + counts["val"]])
        return {"train": rest[: counts["train"]], "val": val, "test": test}

    def _counts(self, total: int, official: Rows | None) -> dict[SplitName, int]:
        asked: dict[SplitName, float | None] = {split: getattr(self, split) for split in SPLITS}
        # Fractions round down, so that any that add up to 1 fit; the nudge keeps 0.29 × 100 at 29.
        counts = {
            split: int(size if size >= 1 else size * total + 1e-9)
            for split, size in asked.items()
            if size is not None
        }
        if official and self.official:
            return {split: counts.get(split, len(official[split])) for split in SPLITS}
        counts.setdefault("val", int(HELD_OUT_SHARE * total))
        counts.setdefault("test", int(HELD_OUT_SHARE * total))
        counts.setdefault("train", max(total - counts["val"] - counts["test"], 0))
        return counts
