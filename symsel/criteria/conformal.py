"""Split conformal prediction intervals."""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, Outcome, Score, bootstrap
from symsel.data.splits import SplitName
from symsel.options import Count, Number, Seed

SHORTFALL_ERRORS = 3
"""Standard errors below the promised coverage before a shortfall is flagged. A report holds
tens of these checks, so two would raise false alarms."""


class Conformal(Criterion):
    """Width and coverage of split conformal intervals, over seeded trials."""

    alpha: Annotated[Number, Field(gt=0, lt=1)] = 0.1
    trials: Annotated[Count, Field(le=100_000)] = 100
    seed: Seed = 0

    def score(self, outcome: Outcome) -> Iterator[Score]:
        val, test = np.abs(outcome.val.residuals), np.abs(outcome.test.residuals)
        # The validation split alone gives a width that a recommendation may rest on.
        yield from self._halving_trials(val, "val", outcome.unit)
        yield from self._halving_trials(np.concatenate([val, test]), "test", outcome.unit)
        yield self._transfer(val, test)

    def bound(self, errors: NDArray[np.float64]) -> float:
        """The half-width: the ⌈(n + 1)(1 − α)⌉-th smallest of n errors, if there are so many."""
        rank = math.ceil((len(errors) + 1) * (1 - self._exact_alpha))
        return float(np.partition(errors, rank - 1)[rank - 1]) if rank <= len(errors) else math.inf

    @property
    def _exact_alpha(self) -> Fraction:
        # The decimal that the user wrote: its nearest float can put the rank one too high.
        return Fraction(str(self.alpha))

    def _halving_trials(
        self, errors: NDArray[np.float64], split: SplitName, unit: str
    ) -> Iterator[Score]:
        rng, half = np.random.default_rng(self.seed), len(errors) // 2
        bounds, coverages = np.empty(self.trials), np.empty(self.trials)
        for trial in range(self.trials):
            shuffled = rng.permutation(errors)
            bounds[trial] = self.bound(shuffled[:half])
            coverages[trial] = np.mean(shuffled[half:] <= bounds[trial])
        replicates, note = None, ""
        if np.isinf(bounds).any():
            note = self._too_few(half)
        else:
            # Where a random half's bound falls among the sorted errors does not depend on their
            # values, so a resample can reuse these places and need not repeat the trials.
            places = np.searchsorted(np.sort(errors), bounds)
            replicates = bootstrap(lambda resample: 2 * np.sort(resample)[places].mean(), errors)
        yield Score(
            "set_size",
            2 * bounds.mean(),
            better="lower",
            split=split,
            unit=unit,
            minor=split == "val",
            note=note,
            replicates=replicates,
        )
        yield Score("coverage", coverages.mean(), better=None, split=split, minor=True)

    def _transfer(self, val: NDArray[np.float64], test: NDArray[np.float64]) -> Score:
        """Pooling the splits hides a shift between them; calibrating on one alone shows it."""
        bound = self.bound(val)
        covered = test <= bound
        chance = math.sqrt(self.alpha * (1 - self.alpha) * (1 / len(val) + 1 / len(test)))
        note = ""
        if math.isinf(bound):
            note = self._too_few(len(val))
        elif covered.mean() < 1 - self.alpha - SHORTFALL_ERRORS * chance:
            note = (
                f"shortfall: intervals calibrated on val cover {covered.mean():.0%} of test, "
                f"not {1 - self.alpha:.0%}; the two splits seem to differ"
            )
        return Score.mean(
            "transfer_coverage", covered, better=None, split="test", minor=True, note=note
        )

    def _too_few(self, available: int) -> str:
        needed = math.ceil(1 / self._exact_alpha) - 1
        return (
            f"infinite width: alpha = {self.alpha:g} needs {needed:,} calibration points, "
            f"and there are {available:,}"
        )
