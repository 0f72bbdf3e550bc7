"""The Gauss–Newton matrix of a last layer, G = Σ Λ ⊗ φφᵀ.

φ is an example's features with a 1 for the bias. Λ is 1 in regression, else diag(p) − ppᵀ.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from symsel.criteria.bands import log_growth, to_band

Array = NDArray[np.float64]
NUMBERS_IN_A_CHUNK = 2**22
FEATURES_AT_ONCE = 4
ROUNDING = 1e-13
"""Of the trace."""


class Curvature(Protocol):
    def volume(self, ridges: Array) -> Array:
        """log det(1 + G / ridge) for each."""

    def variances(self, ridge: float) -> Callable[[Array], Array]:
        """From φ to each output's variance, (n, outputs), under the covariance (G + ridge)⁻¹."""


class Kronecker:
    """mean(Λ) ⊗ Σ φφᵀ, which is G itself where Λ is the same for all examples, as in regression."""

    def __init__(self, design: Array, probabilities: Array | None = None) -> None:
        outputs = np.ones((1, 1))
        if probabilities is not None:
            outputs = np.diag(probabilities.mean(axis=0)) - probabilities.T @ probabilities / len(
                design
            )
        input_values, self._inputs = np.linalg.eigh(design.T @ design)
        output_values, self._outputs = np.linalg.eigh(outputs)
        self._products = np.outer(_without_rounding(input_values), _without_rounding(output_values))

    def volume(self, ridges: Array) -> Array:
        return np.log1p(self._products.ravel() / ridges[:, None]).sum(axis=1)

    def variances(self, ridge: float) -> Callable[[Array], Array]:
        by_output = (1 / (self._products + ridge)) @ self._outputs.T**2
        return lambda design: (design @ self._inputs) ** 2 @ by_output

    def whitened(self, design: Array, ridge: float) -> Array:
        """For regression: rows whose inner products are φᵀ (G + ridge)⁻¹ φ′."""
        return design @ self._inputs / np.sqrt(self._products[:, 0] + ridge)


class Full:
    """All of G for classes. Its determinants come from a band matrix with the same eigenvalues."""

    def __init__(self, design: Array, probabilities: Array) -> None:
        self._classes = probabilities.shape[1]
        self._matrix = _lower_triangle(design, probabilities)
        self._band = to_band(self._matrix)
        # A ridge below rounding would leave the null space of G to chance.
        self._least_ridge = max(ROUNDING * self._band[0].sum(), 1e-300)

    def volume(self, ridges: Array) -> Array:
        return np.array(
            [log_growth(self._band, max(r, self._least_ridge)) for r in ridges.tolist()]
        )

    def variances(self, ridge: float) -> Callable[[Array], Array]:
        from scipy import linalg

        precision = self._matrix.copy(order="F")
        precision[np.diag_indices_from(precision)] += max(ridge, self._least_ridge)
        factor = linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
        inverse, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
        columns = (inverse[:, each :: self._classes].copy("F") for each in range(self._classes))
        covariances = [part.T @ part for part in columns]
        return lambda design: np.column_stack(
            [(design @ part * design).sum(axis=1) for part in covariances]
        )


def _lower_triangle(design: Array, probabilities: Array) -> Array:
    """Of G, by feature and then by class. Each factor is symmetric, so a quarter is enough."""
    classes, width = probabilities.shape[1], design.shape[1]
    one, other = np.triu_indices(classes)
    pairs = np.empty((classes, classes), dtype=np.int64)
    pairs[one, other] = pairs[other, one] = np.arange(len(one))
    upper = np.zeros((width, classes, width, classes))
    step = max(NUMBERS_IN_A_CHUNK // max(len(one), width), 1)
    for chunk in (slice(first, first + step) for first in range(0, len(design), step)):
        shares, features = probabilities[chunk], design[chunk]
        hessians = -shares[:, one] * shares[:, other]
        # 1 − p would round to zero for a saturated class, and leave the matrix indefinite.
        hessians[:, one == other] = shares * (shares @ (1 - np.eye(classes)))
        for first in range(0, width, FEATURES_AT_ONCE):
            rows = slice(first, first + FEATURES_AT_ONCE)
            products = features[:, rows, None] * features[:, None, first:]
            sums = products.reshape(len(features), -1).T @ hessians
            blocks = sums.take(pairs, axis=1).reshape(-1, width - first, classes, classes)
            upper[rows, :, first:] += blocks.swapaxes(1, 2)
    return upper.reshape(width * classes, -1).T


def _without_rounding(eigenvalues: Array) -> Array:
    """What rounding leaves in the null space of low-rank features is no curvature."""
    rounding = np.abs(eigenvalues).max() * len(eigenvalues) * np.finfo(float).eps
    return np.where(eigenvalues > rounding, eigenvalues, 0)
