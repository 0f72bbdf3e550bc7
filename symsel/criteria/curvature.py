"""The Gauss–Newton matrix of a last layer, G = Σ Λ ⊗ φφᵀ.

φ is an example's features with a 1 for the bias. Λ is 1 in regression, else diag(p) − ppᵀ.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
EXAMPLES_IN_A_CHUNK = 1024


class Curvature(Protocol):
    eigenvalues: Array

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
        self.eigenvalues = self._products.ravel()

    def variances(self, ridge: float) -> Callable[[Array], Array]:
        by_output = (1 / (self._products + ridge)) @ self._outputs.T**2
        return lambda design: (design @ self._inputs) ** 2 @ by_output


class Full:
    """All of G for classes. Eigenvalues and one Cholesky factor cost less than eigenvectors."""

    def __init__(self, design: Array, probabilities: Array) -> None:
        from scipy import linalg

        self._classes, self._width = probabilities.shape[1], design.shape[1]
        size = self._classes * self._width
        # Only the lower triangle is ever formed or read.
        self._matrix = np.zeros((size, size), order="F")
        for first in range(0, len(design), EXAMPLES_IN_A_CHUNK):
            chunk = slice(first, first + EXAMPLES_IN_A_CHUNK)
            weighted = (probabilities[chunk, :, None] * design[chunk, None]).reshape(-1, size)
            linalg.blas.dsyrk(-1.0, weighted.T, 1.0, self._matrix, lower=True, overwrite_c=True)
        for block, shares in zip(self._blocks(), probabilities.T, strict=True):
            self._matrix[block, block] = design.T @ (design * (shares * (1 - shares))[:, None])
        self.eigenvalues = _without_rounding(
            linalg.eigvalsh(self._matrix, driver="ev", check_finite=False)
        )

    def variances(self, ridge: float) -> Callable[[Array], Array]:
        from scipy import linalg

        precision = self._matrix.copy(order="F")
        # A ridge below rounding would leave the null space of G to chance.
        precision[np.diag_indices_from(precision)] += max(ridge, _rounding(self.eigenvalues))
        factor = linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False)
        inverse, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
        columns = (inverse[block.start :, block] for block in self._blocks())
        covariances = [part.T @ part for part in columns]
        return lambda design: np.column_stack(
            [(design @ part * design).sum(axis=1) for part in covariances]
        )

    def _blocks(self) -> list[slice]:
        return [slice(k * self._width, (k + 1) * self._width) for k in range(self._classes)]


def _rounding(eigenvalues: Array) -> float:
    return float(np.abs(eigenvalues).max() * len(eigenvalues) * np.finfo(float).eps)


def _without_rounding(eigenvalues: Array) -> Array:
    """What rounding leaves in the null space of low-rank features is no curvature."""
    return np.where(eigenvalues > _rounding(eigenvalues), eigenvalues, 0)
