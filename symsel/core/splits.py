"""The splits, and the `split` section of a spec."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, TypeAdapter, WrapValidator

from symsel.core.options import Distinct, Number, Options, Seed, Whole

SplitName = Literal["train", "val", "test"]
SPLITS: tuple[SplitName, ...] = get_args(SplitName)
Rows = Mapping[str, NDArray[np.int64]]

FEWEST_EXAMPLES = 2
MOST_SIZES = 32
FEWEST_GROUPS = 5
"""Two for each held-out split, since one has no standard error, and one to train on."""
SPELLINGS: dict[str, SplitName] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def _count_or_fraction(size: float) -> float:
    if 0 < size < 1:
        return size
    if size >= FEWEST_EXAMPLES and size.is_integer():
        return size
    raise ValueError(
        f"should be a count from {FEWEST_EXAMPLES} or a fraction below 1, not {size:g}"
    )


def _one_or_several(value: Any, validate: Callable[[Any], list[float]]) -> list[float]:
    if isinstance(value, list):
        return validate(value)
    return [TypeAdapter(Size).validate_python(value)]


Size = Annotated[Number, AfterValidator(_count_or_fraction)]
Sizes = Annotated[Distinct[Size], Field(max_length=MOST_SIZES)]


class SplitOptions(Options):
    """How many examples each split gets: a count, or a fraction of the data set."""

    train: Annotated[Sizes, WrapValidator(_one_or_several)] | None = None
    """With several sizes, each smaller training set is the start of the largest."""
    val: Size | None = None
    test: Size | None = None
    seed: Seed = 42
    official: bool = True
    """Draw each split from the data set's own, where it has them."""
    given: str | None = None
    """A key that names each structure's split."""
    by: str | None = None
    """A key whose value related structures share."""
    blocks: Annotated[Whole, Field(ge=FEWEST_GROUPS)] | None = None
    """Cut the data into so many runs of consecutive structures, and keep each whole."""
    duplicates: Literal["together", "ignore"] = "together"

    def counts(self, split: str, total: int) -> list[int]:
        """Those that it asks for, smallest first."""
        asked = getattr(self, split) or []
        sizes = asked if isinstance(asked, list) else [asked]
        # Fractions round down, so that any that add up to 1 fit; the nudge keeps 0.29 × 100 at 29.
        return sorted({int(size if size >= 1 else size * total + 1e-9) for size in sizes})


def split_of_test_set(name: str) -> str:
    """What a named test set is called among the splits. With no name it is plain `test`."""
    return f"test:{name}" if name else "test"


def set_name_of(split: str) -> str | None:
    """Undo `split_of_test_set`. Training and validation are no test sets."""
    kind, _, name = split.partition(":")
    return name if kind == "test" else None


def split_called(name: str) -> SplitName | None:
    return SPELLINGS.get(name.strip().lower())


def splits_called(names: NDArray[np.str_]) -> NDArray[np.str_]:
    """Empty where a name is no split's."""
    return np.array([split_called(name) or "" for name in names.tolist()])


def rows_by_split(splits: NDArray[np.str_]) -> Rows:
    """Of those that occur: train, val, and then the test sets in the order that they come."""
    found = dict.fromkeys(splits.tolist())
    ordered = [*(split for split in SPLITS if split in found), *filter(set_name_of, found)]
    return {split: np.flatnonzero(splits == split) for split in ordered}
