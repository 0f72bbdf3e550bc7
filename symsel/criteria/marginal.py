"""The exact evidence of labels under N(0, s·(K + λI)), at the best s and λ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel import CriterionError, Outcome, Split
from symsel.criteria.coordinates import invariant_mean

Array = NDArray[np.float64]
RIDGE_DECADES = (-9, 7)
"""Around K's mean eigenvalue. Below, its rounding would count; above, only noise is left."""
GRID_POINTS = 65
REFINEMENTS = 3


def centred_labels(outcome: Outcome, split: Split) -> Array:
    """(n, columns) Targets less their offset, or one-hot classes, less the training mean."""
    known = outcome.train if outcome.has("train") else split
    if outcome.task == "regression":
        return split.targets - split.offset - invariant_mean(outcome.target, known)
    classes = np.unique(split.targets)
    shares = np.bincount(known.targets, minlength=split.outputs.shape[1]) / len(known)
    return (split.targets[:, None] == classes) - shares[classes]


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Of K. Eigenvalues that are left out are zero."""

    values: Array
    vectors: Array
    """(n, values)"""

    @classmethod
    def of_kernel(cls, kernel: Array) -> "Spectrum":
        values, vectors = np.linalg.eigh(kernel)
        return cls(values.clip(min=0), vectors)

    @classmethod
    def of_features(cls, features: Array) -> "Spectrum":
        vectors, singular, _ = np.linalg.svd(features, full_matrices=False)
        return cls(singular**2, vectors)

    def residuals(self, labels: Array, ridge: float) -> Array:
        """What the posterior mean leaves of the labels."""
        kept = self.values / (self.values + ridge)
        return labels - self.vectors @ (kept[:, None] * (self.vectors.T @ labels))


def optimum(parts: Sequence[tuple[Spectrum, Array]]) -> tuple[float, float, float]:
    """The log evidence, with s and λ, of independent parts: each a spectrum and its labels."""
    if not any(labels.any() for _, labels in parts):
        raise CriterionError("its examples all have the same label")
    # An eigenvalue counts once for each column of labels. Zero stands for all that are left out.
    entries = []
    for spectrum, labels in parts:
        (count, columns), along = labels.shape, spectrum.vectors.T @ labels
        beyond = np.sum((labels - spectrum.vectors @ along) ** 2)
        entries.append([spectrum.values, np.sum(along**2, axis=1), np.full(len(along), columns)])
        entries.append([[0], [beyond], [(count - len(along)) * columns]])
    values, squares, repeats = np.hstack(entries)
    numbers = repeats.sum()
    # It may have several peaks, so the first grid covers the whole range.
    grid = (values @ repeats / numbers or 1) * np.logspace(*RIDGE_DECADES, GRID_POINTS)
    for _ in range(REFINEMENTS + 1):
        ridges, shifted = grid, values + grid[:, None]
        scales = np.sum(squares / shifted, axis=1) / numbers
        evidence = -0.5 * (numbers * np.log(2 * np.pi * np.e * scales) + np.log(shifted) @ repeats)
        best = int(evidence.argmax())
        low, high = ridges[max(best - 1, 0)], ridges[min(best + 1, GRID_POINTS - 1)]
        grid = np.geomspace(low, high, GRID_POINTS)
    return float(evidence[best]), float(scales[best]), float(ridges[best])


def one_by_one(covariance: Array, labels: Array) -> Array:
    """The log density of each example given those before it. Their sum is the log evidence."""
    from scipy.linalg import solve_triangular  # Slow to import, and planning has no use for it.

    root = np.linalg.cholesky(covariance)
    surprises = solve_triangular(root, labels, lower=True)
    return -0.5 * np.sum(surprises**2 + np.log(2 * np.pi * root.diagonal()[:, None] ** 2), axis=1)
