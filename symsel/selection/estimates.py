"""A score averaged over seeds, and how far two of them can be told apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.criteria.interface import Score

Array = NDArray[np.float64]
STANDARD_ERRORS_IN_A_TIE = 2
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Estimate:
    value: float
    seed_variance: float | None
    """Of the mean over seeds; unknown with one seed."""
    terms: Array | None
    replicates: Array | None
    draws: Array | None = None
    """The value in each draw of a screen. All models meet the same draws, so they are paired."""

    @classmethod
    def over_seeds(cls, scores: Sequence[Score], *, paired: bool = False) -> "Estimate":
        values = [score.value for score in scores]
        mean = sum(values) / len(values)
        if not math.isfinite(mean):
            return cls(mean, None, None, None)
        return cls(
            value=mean,
            seed_variance=float(np.var(values, ddof=1)) / len(values) if len(values) > 1 else None,
            terms=_average([score.terms for score in scores]),
            replicates=_average([score.replicates for score in scores]),
            draws=np.array(values) if paired and len(values) > 1 else None,
        )

    @property
    def stderr(self) -> float | None:
        """From examples and seeds together; None when neither says anything."""
        parts = [_example_variance(self.terms, self.replicates), self.seed_variance]
        known = [part for part in parts if part is not None]
        return math.sqrt(sum(known)) if known else None

    def gap_stderr(self, other: "Estimate") -> float:
        """Examples are paired, since what is hard for one model is mostly hard for the other."""
        paired = _example_variance(
            _difference(self.terms, other.terms), _difference(self.replicates, other.replicates)
        )
        seeds = [self.seed_variance, other.seed_variance]
        if (gaps := _difference(self.draws, other.draws)) is not None:
            seeds = [_example_variance(gaps, None)]
        return math.sqrt(sum(part or 0 for part in (paired, *seeds)))

    def ties(self, other: "Estimate") -> bool:
        margin = STANDARD_ERRORS_IN_A_TIE * self.gap_stderr(other)
        return math.isclose(self.value, other.value, rel_tol=ROUNDING, abs_tol=margin)


def _average(arrays: Sequence[Array | None]) -> Array | None:
    given = [array for array in arrays if array is not None and np.isfinite(array).all()]
    if len(given) < len(arrays) or len({len(array) for array in given}) > 1 or len(given[0]) < 2:
        return None
    return np.mean(given, axis=0)


def _difference(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return first - second


def _example_variance(terms: Array | None, replicates: Array | None) -> float | None:
    if terms is not None:
        return float(terms.var(ddof=1)) / len(terms)
    return None if replicates is None else float(replicates.var(ddof=1))
