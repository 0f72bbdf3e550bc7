"""Split conformal prediction."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, Outcome, Score, Split, bootstrap
from symsel.core.options import Count, Number, Seed
from symsel.core.splits import SplitName
from symsel.criteria.prediction_sets import ClassSets, Intervals, PredictionSets, Rows

NOTABLY_EMPTY = 0.01
SHORTFALL_ERRORS = 3
"""Standard errors below the promised coverage before a shortfall is flagged. A report holds
tens of these checks, so two would raise false alarms."""


class Conformal(Criterion):
    """Size and coverage of split conformal sets or intervals, over seeded trials."""

    alpha: Annotated[Number, Field(gt=0, lt=1)] = 0.1
    trials: Annotated[Count, Field(le=100_000)] = 100
    seed: Seed = 0

    def score(self, outcome: Outcome) -> Iterator[Score]:
        kind = Intervals if outcome.task == "regression" else ClassSets
        pooled = kind([outcome.val, outcome.test])
        # The validation split alone gives a size that a recommendation may rest on.
        alone, both = _groups([outcome.val]), _groups([outcome.val, outcome.test])
        yield from self._halving_trials(kind([outcome.val]), alone, "val", outcome.unit)
        yield from self._halving_trials(pooled, both, "test", outcome.unit)
        val, test = np.split(pooled.nonconformity, [len(outcome.val)])
        yield self._transfer(val, test, [s.independent for s in outcome.held_out.values()])

    def bound(self, scores: NDArray[np.float64]) -> float:
        """The ⌈(n + 1)(1 − α)⌉-th smallest of n scores, if there are so many."""
        rank = math.ceil((len(scores) + 1) * (1 - self._exact_alpha))
        return float(np.partition(scores, rank - 1)[rank - 1]) if rank <= len(scores) else math.inf

    @property
    def _exact_alpha(self) -> Fraction:
        # The decimal that the user wrote: its nearest float can put the rank one too high.
        return Fraction(str(self.alpha))

    def _halving_trials(
        self, sets: PredictionSets, groups: Rows | None, split: SplitName, unit: str
    ) -> Iterator[Score]:
        scores, rng = sets.nonconformity, np.random.default_rng(self.seed)
        trials, fewest = [], len(scores)
        for _ in range(self.trials):
            calibration, rest = _halves(len(scores), groups, rng)
            fewest = min(fewest, len(calibration))
            bound = self.bound(scores[calibration])
            sizes = sets.sizes(bound, rest)
            trials.append(
                (bound, sizes.mean(), np.mean(scores[rest] <= bound), np.mean(sizes == 0))
            )
        bounds = np.array(trials)[:, 0]
        _, size, coverage, empty_rate = np.array(trials).mean(axis=0)
        replicates, note = None, ""
        if np.isinf(bounds).any():
            note = self._too_few(fewest)
        else:
            # Where a random half's bound falls among the sorted scores does not depend on their
            # values, so a resample can reuse these places and need not repeat the trials.
            places = np.searchsorted(np.sort(scores), bounds)

            def mean_size(rows: Rows) -> float:
                ascending = np.sort(scores[rows])
                return sets.mean_size(ascending[places * len(rows) // len(scores)], rows)

            replicates = bootstrap(mean_size, np.arange(len(scores)), groups)
        classes = isinstance(sets, ClassSets)
        if classes and empty_rate > NOTABLY_EMPTY and split == "test":
            note = f"{empty_rate:.0%} of the sets are empty, which flatters their size"
        minor = split == "val"
        yield Score(
            "set_size",
            size,
            better="lower",
            split=split,
            unit=unit,
            minor=minor,
            note=note,
            replicates=replicates,
        )
        yield Score("coverage", coverage, better=None, split=split, minor=True)
        if classes:
            yield Score("empty_rate", empty_rate, better=None, split=split, minor=True)

    def _transfer(
        self, val: NDArray[np.float64], test: NDArray[np.float64], independent: Sequence[int]
    ) -> Score:
        """Pooling the splits hides a shift between them; calibrating on one alone shows it."""
        bound = self.bound(val)
        covered = test <= bound
        chance = math.sqrt(self.alpha * (1 - self.alpha) * sum(1 / count for count in independent))
        note = ""
        if math.isinf(bound):
            note = self._too_few(len(val))
        elif covered.mean() < 1 - self.alpha - SHORTFALL_ERRORS * chance:
            note = (
                f"shortfall: sets calibrated on val cover {covered.mean():.0%} of test, "
                f"not {1 - self.alpha:.0%}; the two splits seem to differ"
            )
        return Score.mean(
            "transfer_coverage", covered, better=None, split="test", minor=True, note=note
        )

    def _too_few(self, available: int) -> str:
        needed = math.ceil(1 / self._exact_alpha) - 1
        return (
            f"unbounded: alpha = {self.alpha:g} needs {needed:,} calibration points, "
            f"and there are {available:,}"
        )


def _groups(splits: Sequence[Split]) -> Rows | None:
    if all(split.groups is None for split in splits):
        return None
    names = [
        np.strings.add(f"\t{place} ", split.ids) if split.groups is None else split.groups
        for place, split in enumerate(splits)
    ]
    return np.unique(np.concatenate(names), return_inverse=True)[1]


def _halves(count: int, groups: Rows | None, rng: np.random.Generator) -> list[Rows]:
    """A relative among the calibration points would make a set look better than it is."""
    if groups is None:
        return np.split(rng.permutation(count), [count // 2])
    first = rng.permutation(groups.max() + 1)[groups] < (groups.max() + 1) // 2
    return [np.flatnonzero(first), np.flatnonzero(~first)]
