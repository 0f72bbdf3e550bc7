"""The continuous ranked probability score (CRPS), as a symsel criterion."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from symsel import Criterion, CriterionError, Outcome, Score

Array = NDArray[np.float64]


class CRPS(Criterion):
    """CRPS of the prediction plus noise like the validation residuals."""

    noise: Literal["empirical", "gaussian"] = "empirical"

    def score(self, outcome: Outcome) -> Iterator[Score]:
        if outcome.task != "regression":
            raise CriterionError("CRPS is for regression; for classes, `calibration` gives brier")
        crps = gaussian_crps if self.noise == "gaussian" else empirical_crps
        for name, split in outcome.held_out.items():
            terms = crps(split.residuals, outcome.val.residuals)
            yield Score.mean(
                "crps", terms, better="lower", split=name, unit=outcome.unit, minor=name == "val"
            )


def gaussian_crps(residuals: Array, noise: Array) -> Array:
    scale = np.sqrt(np.mean(noise**2))
    z = residuals / scale
    density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return scale * (z * (2 * ndtr(z) - 1) + 2 * density - 1 / np.sqrt(np.pi))


def empirical_crps(residuals: Array, noise: Array) -> Array:
    """E|X − y| − E|X − X′| / 2, with X and X′ drawn from `noise`."""
    return mean_distance(residuals, noise) - mean_distance(noise, noise).mean() / 2


def mean_distance(points: Array, sample: Array) -> Array:
    """From each point to the sample, by running sums in place of a matrix of all pairs."""
    sample = np.sort(sample)
    sums = np.concatenate([[0], np.cumsum(sample)])
    below = np.searchsorted(sample, points)
    return (points * (2 * below - len(sample)) + sums[-1] - 2 * sums[below]) / len(sample)
