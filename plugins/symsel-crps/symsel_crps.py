"""The continuous ranked probability score (CRPS), as a symsel criterion."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import hyp1f1, ndtr, poch

from symsel import Criterion, NotApplicable, Outcome, Score

Array = NDArray[np.float64]
LARGEST_SAMPLE = 1024


class CRPS(Criterion):
    """CRPS, or for several components the energy score, under noise like the validation errors."""

    any_target = True

    noise: Literal["empirical", "gaussian"] = "empirical"

    def score(self, outcome: Outcome) -> Iterator[Score]:
        if outcome.task != "regression":
            raise NotApplicable("classes have no distances; `calibration` gives the Brier score")
        target, gaussian = outcome.target, self.noise == "gaussian"
        crps = gaussian_crps if gaussian else empirical_crps
        errors = {name: split.residuals for name, split in outcome.held_out.items()}
        if target.width > 1:
            crps = gaussian_energy_score if gaussian else empirical_energy_score
            # A symmetric tensor's nine numbers have six degrees of freedom.
            errors = {name: residuals @ target.basis for name, residuals in errors.items()}
        for name, residuals in errors.items():
            terms = crps(residuals, errors["val"])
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


def gaussian_energy_score(residuals: Array, noise: Array) -> Array:
    """The mean of a noncentral chi distribution is a confluent hypergeometric function."""
    half, variance = residuals.shape[1] / 2, np.mean(noise**2)
    from_centre = np.sqrt(2 * variance) * poch(half, 0.5)
    squares = np.sum(residuals**2, axis=1) / variance
    return from_centre * (hyp1f1(-0.5, half, -squares / 2) - np.sqrt(0.5))


def empirical_energy_score(residuals: Array, noise: Array) -> Array:
    """As `empirical_crps`, with lengths. All pairs are needed, so the noise is subsampled."""
    sample = np.random.default_rng(0).permutation(noise)[:LARGEST_SAMPLE]
    chunks = np.array_split(residuals, len(residuals) // LARGEST_SAMPLE + 1)
    distances = np.concatenate([cdist(chunk, sample).mean(axis=1) for chunk in chunks])
    return distances - cdist(sample, sample).mean() / 2
