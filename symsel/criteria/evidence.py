"""The Laplace evidence as a function of its two hyperparameters, and the search for its peak."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel import CriterionError

Array = NDArray[np.float64]

SEARCH_POINTS = 7
FIRST_SEARCH = 8.0
WIDEST_SEARCH = 256.0
FINEST_SEARCH = 1e-8


@dataclass(frozen=True, eq=False)
class Evidence:
    """Takes whole grids of prior precision δ and noise variance σ², which is 1 for classes."""

    volume: Callable[[Array], Array]
    """As `Curvature` has it."""
    squared_weights: float
    misfit: float
    """Twice the training loss: the squared error, or twice the cross-entropy."""
    noisy_examples: int
    """How many Gaussian densities the likelihood has; none for classes."""

    def complexity(self, precision: Array, variance: Array) -> Array:
        return 0.5 * (self.volume(variance * precision) + precision * self.squared_weights)

    def __call__(self, precision: Array, variance: Array) -> Array:
        fit = -0.5 * (self.misfit / variance + self.noisy_examples * np.log(2 * np.pi * variance))
        return fit - self.complexity(precision, variance)

    def optimum(self, precision: float | None, noise: float | None) -> tuple[Array, Array]:
        """Whichever of δ and σ² is not given, by a search over their product, which has no unit."""
        if precision and noise:
            return np.array([precision]), np.array([noise**2])
        if precision is None and self.squared_weights == 0:
            raise CriterionError(
                "the last layer is all zeros, so no finite prior precision is best"
            )
        if noise is None and self.misfit == 0:
            raise CriterionError("the training error is zero, so no noise is best; set 'noise'")

        def from_product(product: Array) -> tuple[Array, Array]:
            if noise:
                variance = np.full_like(product, noise**2)
            elif precision:
                variance = product / precision
            else:
                variance = (self.misfit + product * self.squared_weights) / self.noisy_examples
            return product / variance, variance

        def objective(product: Array) -> Array:
            # At a fixed noise the fit is constant, and would only add rounding.
            grids = from_product(product)
            return -self.complexity(*grids) if noise else self(*grids)

        return from_product(_maximise(objective))


def _maximise(function: Callable[[Array], Array]) -> Array:
    """The peak of a function that is concave in the logarithm of its positive argument."""
    centre, reach, bracketed = 0.0, FIRST_SEARCH, False
    while reach > FINEST_SEARCH:
        grid = centre + np.linspace(-reach, reach, SEARCH_POINTS)
        best = int(np.argmax(function(np.exp(grid))))
        bracketed |= 0 < best < SEARCH_POINTS - 1
        if bracketed:
            centre, reach = grid[best], grid[1] - grid[0]
        elif (reach := 2 * reach) > WIDEST_SEARCH:
            raise CriterionError("the evidence has no peak at any finite prior precision")
    return np.array([math.exp(centre)])
