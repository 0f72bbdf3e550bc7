"""A score averaged over seeds, and the uncertainty of the gap between two of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.criteria.interface import Score

Array = NDArray[np.float64]
LEVEL = 0.05
"""How often equal models may be called different."""
ROUNDING = 1e-12


def critical_t(freedom: float, tail: float) -> float:
    """The value that Student's t exceeds with probability `tail`."""
    from scipy.special import stdtrit  # Slow to import.

    return -float(stdtrit(freedom, tail))


@dataclass(frozen=True)
class Variance:
    value: float = 0
    freedom: float = math.inf
    """The degrees of freedom with which it was estimated."""

    def critical_square(self, tail: float) -> float:
        return critical_t(self.freedom, tail) ** 2


@dataclass(frozen=True)
class Gap:
    """The difference between two estimates, and where its uncertainty comes from."""

    value: float
    examples: Variance
    seeds: Variance
    overlap: float
    """The variance that both hold: a seed's luck on single examples."""

    @property
    def stderr(self) -> float:
        return math.sqrt(self.examples.value + self.seeds.value)

    def margin(self, tail: float) -> float:
        """What the gap of equal models exceeds with probability at most `tail`.

        Each variance has its own t (Banerjee's bound). One t for their sum (Satterthwaite's) is
        too small whenever two seeds happen to agree, since the examples then seem to dominate.
        """
        by_examples = self.examples.critical_square(tail)
        both = by_examples * max(self.examples.value - self.overlap, 0)
        both += self.seeds.critical_square(tail) * self.seeds.value
        return math.sqrt(max(both, by_examples * self.examples.value))


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Array
    """One for each seed, or each draw of a screen."""
    samples: Array | None = None
    """(seeds, n) Each seed's terms, or else its bootstrap replicates."""
    resampled: bool = False
    """Whether the samples are replicates."""
    independent: float = math.inf
    """How many independent examples or groups it rests on."""
    paired: bool = False
    """Whether all models meet the same luck at each seed, as they do in a screen's draws."""

    @classmethod
    def over_seeds(
        cls, scores: Sequence[Score], *, paired: bool = False, independent: float = math.inf
    ) -> "Estimate":
        """`independent` is for replicates, which do not show how many examples were resampled."""
        values = np.array([score.value for score in scores])
        if not np.isfinite(values).all():
            return cls(np.array([sum(values.tolist())]))
        if (terms := _stacked([score.terms for score in scores])) is not None:
            return cls(values, terms, False, terms.shape[1], paired)
        replicates = _stacked([score.replicates for score in scores])
        return cls(values, replicates, True, independent, paired)

    @property
    def value(self) -> float:
        return float(self.values.mean())

    @property
    def stderr(self) -> float | None:
        """From examples and seeds together; None when neither says anything."""
        if self.samples is None and len(self.values) == 1:
            return None
        return math.sqrt(self._over_examples(self.samples) + _of_mean(self.values).value)

    def gap(self, other: "Estimate") -> Gap:
        """Examples are paired, since what is hard for one model is mostly hard for the other."""
        difference, seeds = self.value - other.value, self.seed_variance_of_gap(other)
        ours, theirs = self.samples, other.samples
        if ours is None or theirs is None or ours.shape[1] != theirs.shape[1]:
            return Gap(difference, Variance(), seeds, 0)
        variance = self._over_examples(ours.mean(axis=0, keepdims=True) - theirs.mean(axis=0))
        if self._shares_draws(other):
            overlap = self._interaction(ours - theirs)
        else:
            overlap = self._interaction(ours) + self._interaction(theirs)
        # A bootstrap's variance divides by n, where an unbiased one divides by n - 1.
        freedom = self.independent - 1
        scale = 1 + self.resampled / freedom
        return Gap(difference, Variance(scale * variance, freedom), seeds, scale * overlap)

    def seed_variance_of_gap(self, other: "Estimate") -> Variance:
        if self._shares_draws(other):
            return _of_mean(self.values - other.values)
        parts = [_of_mean(each.values) for each in (self, other) if len(each.values) > 1]
        if not (total := sum(part.value for part in parts)):
            return Variance()
        # Welch's degrees of freedom, but one for each model at least: two seeds say too little
        # about whether the models' variances differ.
        freedom = 1 / sum((part.value / total) ** 2 / part.freedom for part in parts)
        return Variance(total, max(freedom, len(parts)))

    def within(self, margin: float, of: "Estimate") -> bool:
        return math.isclose(self.value, of.value, rel_tol=ROUNDING, abs_tol=margin)

    def ties(self, other: "Estimate") -> bool:
        """For two models that were named in advance. `ties.tied_with_best` allows for a choice."""
        return self.within(self.gap(other).margin(LEVEL / 2), other)

    def _shares_draws(self, other: "Estimate") -> bool:
        return self.paired and len(self.values) == len(other.values)

    def _over_examples(self, samples: Array | None) -> float:
        if samples is None:
            return 0
        return float(samples.mean(axis=0).var(ddof=1)) / (1 if self.resampled else samples.shape[1])

    def _interaction(self, samples: Array) -> float:
        """The part of `_over_examples` that more seeds would average away."""
        if (seeds := len(samples)) == 1:
            return 0
        own = samples - samples.mean(axis=0)
        return sum(self._over_examples(row[None]) for row in own) / (seeds * (seeds - 1))


def _stacked(arrays: Sequence[Array | None]) -> Array | None:
    given = [array for array in arrays if array is not None and np.isfinite(array).all()]
    if len(given) < len(arrays) or len({len(array) for array in given}) > 1 or len(given[0]) < 2:
        return None
    return np.stack(given)


def _of_mean(values: Array) -> Variance:
    if (count := len(values)) == 1:
        return Variance()
    return Variance(float(values.var(ddof=1)) / count, count - 1)
