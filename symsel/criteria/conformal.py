"""Split conformal prediction, in which the structure is the exchangeable unit."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, Outcome, Score, Split
from symsel.core.options import Count, Number, Seed
from symsel.core.splits import SplitName
from symsel.criteria.interface import group_numbers, resample_counts
from symsel.criteria.prediction_sets import Array, Balls, ClassSets, PredictionSets

Index = NDArray[np.int64]
NOTABLY_EMPTY = 0.01
SHORTFALL_ERRORS = 3
"""Standard errors below the promised coverage before a shortfall is flagged. A report holds
tens of these checks, so two would raise false alarms."""
ROUNDING = 1e-9
"""Of a running sum of weights."""


class Conformal(Criterion):
    """Size and coverage of split conformal sets, intervals or balls, over seeded trials."""

    any_target = True

    alpha: Annotated[Number, Field(gt=0, lt=1)] = 0.1
    trials: Annotated[Count, Field(le=100_000)] = 100
    seed: Seed = 0

    def score(self, outcome: Outcome) -> Iterator[Score]:
        kind = Balls if outcome.task == "regression" else ClassSets
        val, test = outcome.val, outcome.test
        # The validation split alone gives a size that a recommendation may rest on.
        yield from self._halving_trials(kind([val]), [val], "val", outcome.unit)
        yield from self._halving_trials(
            both := kind([val, test]), [val, test], "test", outcome.unit
        )
        yield self._transfer(both.nonconformity, val, test)

    def bound(self, scores: Array, weights: Array | None = None) -> float:
        """The ⌈(n + 1)(1 − α)⌉-th smallest score of n structures, if there are so many.

        With `weights` that sum to 1 over each structure's points, it is the least score at which
        their running sum reaches (n + 1)(1 − α). That covers a random point of a new structure
        with probability 1 − α or more, however its points depend on each other.
        """
        order = np.argsort(scores)
        weights = np.ones(len(scores)) if weights is None else weights
        return self._sorted_bound(scores[order], weights[order])

    def _sorted_bound(self, ascending: Array, weights: Array) -> float:
        count = round(weights.sum())
        if (needed := (count + 1) * (1 - self._exact_alpha)) > count:
            return math.inf
        running = weights.cumsum()
        return float(
            ascending[np.searchsorted(running, min(float(needed), running[-1]) - ROUNDING)]
        )

    @property
    def _exact_alpha(self) -> Fraction:
        # The decimal that the user wrote: its nearest float can put the rank one too high.
        return Fraction(str(self.alpha))

    def _halving_trials(
        self, sets: PredictionSets, splits: Sequence[Split], name: SplitName, unit: str
    ) -> Iterator[Score]:
        scores, rng = sets.nonconformity, np.random.default_rng(self.seed)
        weights, groups = np.concatenate([_weights(split) for split in splits]), _groups(splits)
        order = np.argsort(scores)
        ascending, sorted_weights, sorted_groups = scores[order], weights[order], groups[order]
        trials, fewest = [], math.inf
        count, grouped = groups.max() + 1, any(split.groups is not None for split in splits)
        for _ in range(self.trials):
            # Groups stay whole: a relative among the calibration points would flatter a set.
            shuffled = rng.permutation(count)
            calibrates = (shuffled if grouped else shuffled.argsort()) < count // 2
            calibration = sorted_weights * calibrates[sorted_groups]
            bound = self._sorted_bound(ascending, calibration)
            fewest = min(fewest, calibration.sum())
            rest = weights * ~calibrates[groups]
            shares = (
                rest[flags].sum() / rest.sum() for flags in (scores <= bound, sets.least > bound)
            )
            trials.append((bound, sets.mean_size(np.array([bound]), rest), *shares))
        bounds = np.array(trials)[:, 0]
        _, size, coverage, empty_rate = np.array(trials).mean(axis=0)
        replicates, note = None, ""
        if np.isinf(bounds).any():
            note = self._too_few(round(fewest), splits[0])
        else:
            # Where a random half's bound falls among the sorted scores does not depend on their
            # values, so a resample can reuse these places and need not repeat the trials.
            below = np.append(0, sorted_weights.cumsum())
            places = below[np.searchsorted(ascending, bounds)]

            def mean_size(counts: Index) -> float:
                running = np.cumsum(sorted_weights * counts[sorted_groups])
                again = np.searchsorted(running, places * running[-1] / below[-1] + ROUNDING)
                return sets.mean_size(ascending[again], weights * counts[groups])

            replicates = np.array([mean_size(counts) for counts in resample_counts(groups)])
        classes = isinstance(sets, ClassSets)
        if classes and empty_rate > NOTABLY_EMPTY and name == "test":
            note = f"{empty_rate:.0%} of the sets are empty, which flatters their size"
        yield Score(
            "set_size",
            size,
            better="lower",
            split=name,
            unit=unit,
            minor=name == "val",
            note=note,
            replicates=replicates,
        )
        yield Score("coverage", coverage, better=None, split=name, minor=True)
        if classes:
            yield Score("empty_rate", empty_rate, better=None, split=name, minor=True)

    def _transfer(self, scores: Array, val: Split, test: Split) -> Score:
        """Pooling the splits hides a shift between them; calibrating on one alone shows it."""
        weights, structures = _weights(val), _structures(test)
        bound = self.bound(scores[: len(val)], weights)
        covered = np.bincount(structures, scores[len(val) :] <= bound) / np.bincount(structures)
        chance = math.sqrt(
            self.alpha * (1 - self.alpha) * (1 / val.independent + 1 / test.independent)
        )
        note = ""
        if math.isinf(bound):
            note = self._too_few(round(weights.sum()), val)
        elif covered.mean() < 1 - self.alpha - SHORTFALL_ERRORS * chance:
            note = (
                f"shortfall: sets calibrated on val cover {covered.mean():.0%} of test, "
                f"not {1 - self.alpha:.0%}; the two splits seem to differ"
            )
        score = Score.mean(
            "transfer_coverage", covered, better=None, split="test", minor=True, note=note
        )
        if test.structure_index is None or test.group_index is None:
            return score
        return score.by_groups(test.group_index[np.unique(structures, return_index=True)[1]])

    def _too_few(self, available: int, split: Split) -> str:
        needed = math.ceil(1 / self._exact_alpha) - 1
        what = "points" if split.structure_index is None else "structures"
        return (
            f"unbounded: alpha = {self.alpha:g} needs {needed:,} calibration {what}, "
            f"and there are {available:,}"
        )


def _structures(split: Split) -> Index:
    """Each example's structure, numbered among those that have a label."""
    return group_numbers(len(split), split.structure_index)


def _weights(split: Split) -> Array:
    """Each structure weighs 1, which its labelled points share."""
    structures = _structures(split)
    return 1 / np.bincount(structures)[structures]


def _groups(splits: Sequence[Split]) -> Index:
    """Each example's group, over all the splits. Without groups, each example is its own."""
    if all(split.groups is None for split in splits):
        return np.arange(sum(map(len, splits)))
    names = [
        np.strings.add(f"\t{place} ", split.ids) if split.groups is None else split.groups
        for place, split in enumerate(splits)
    ]
    return np.unique(np.concatenate(names), return_inverse=True)[1]
