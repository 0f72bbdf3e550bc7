"""Bayesian evidence by a Laplace approximation of the last layer."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, CriterionError, Curve, Outcome, Score, Split
from symsel.criteria.calibration import gaussian_log_density
from symsel.options import Number

Array = NDArray[np.float64]
Positive = Annotated[Number, Field(gt=0)]

GRID_POINTS = 101
CURVE_DECADES = 3
WIDEST_SEARCH = 256.0
FINEST_SEARCH = 1e-9


@dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence as a function of prior precision δ and noise variance σ², over whole grids."""

    eigenvalues: Array
    squared_error: float
    squared_weights: float
    examples: int

    def complexity(self, precision: Array, variance: Array) -> Array:
        volume = np.log1p(self.eigenvalues / (variance * precision)[:, None]).sum(axis=1)
        return 0.5 * (volume + precision * self.squared_weights)

    def __call__(self, precision: Array, variance: Array) -> Array:
        misfit = self.squared_error / variance + self.examples * np.log(2 * np.pi * variance)
        return -0.5 * misfit - self.complexity(precision, variance)


class Laplace(Criterion):
    """Last-layer Laplace evidence, with the full Gauss-Newton matrix."""

    prior_precision: Positive | None = None
    """Fixed, in the target's unit to the power −2; by default it maximises the evidence."""
    noise: Positive | None = None
    """Fixed, in the target's unit; by default it maximises the evidence."""
    centre_bias: bool = True
    """Measure the bias from the training mean, so that the target's zero does not matter."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        design, residuals = _with_ones(outcome.train), outcome.train.residuals
        eigenvalues, eigenvectors = np.linalg.eigh(design.T @ design)
        # What rounding leaves in the null space of low-rank features is no curvature.
        eigenvalues[eigenvalues < eigenvalues[-1] * len(eigenvalues) * np.finfo(float).eps] = 0
        bias = outcome.head.bias - (outcome.training_mean if self.centre_bias else 0)
        squared_weights = float(np.sum(outcome.head.weight**2) + np.sum(bias**2))
        evidence = Evidence(eigenvalues, float(residuals @ residuals), squared_weights, len(design))

        best = self._optimum(evidence)
        precision, variance = best[0].item(), best[1].item()
        complexity = evidence.complexity(*best).item()
        grid = precision * np.logspace(-CURVE_DECADES, CURVE_DECADES, GRID_POINTS)
        curve = Curve(
            grid,
            evidence(grid, best[1]),
            x_label="prior precision",
            y_label="log_marglik",
            log_x=True,
        )
        # A sum is the mean of its terms times their number, and is compared as one.
        fit = gaussian_log_density(residuals, variance) * len(design)
        yield Score.mean("log_lik", fit, better="higher", split="train", unit="nats", minor=True)
        yield Score(
            "complexity", complexity, better="lower", split="train", unit="nats", minor=True
        )
        yield Score.mean(
            "log_marglik",
            fit - complexity,
            better="higher",
            split="train",
            unit="nats",
            curve=curve,
        )
        unit = outcome.unit if outcome.unit.isalpha() else f"({outcome.unit})"
        inverse_square = f"1/{unit}²" if outcome.unit else ""
        for name, value, unit in (
            ("prior_precision", precision, inverse_square),
            ("noise", math.sqrt(variance), outcome.unit),
        ):
            yield Score(name, value, better=None, split="train", unit=unit, minor=True)

        posterior = 1 / (eigenvalues / variance + precision)
        for name, split in outcome.held_out.items():
            predictive = variance + (_with_ones(split) @ eigenvectors) ** 2 @ posterior
            terms = gaussian_log_density(split.residuals, predictive) * len(split)
            yield Score.mean(
                "log_lik", terms, better="higher", split=name, unit="nats", minor=name == "val"
            )

    def _optimum(self, evidence: Evidence) -> tuple[Array, Array]:
        """δ and σ², by a search over their product alone, which has no unit."""
        if self.prior_precision and self.noise:
            return np.array([self.prior_precision]), np.array([self.noise**2])
        if self.prior_precision is None and evidence.squared_weights == 0:
            raise CriterionError(
                "the last layer is all zeros, so no finite prior precision is best"
            )
        if self.noise is None and evidence.squared_error == 0:
            raise CriterionError("the training error is zero, so no noise is best; set 'noise'")

        def from_product(product: Array) -> tuple[Array, Array]:
            if self.noise:
                variance = np.full_like(product, self.noise**2)
            elif self.prior_precision:
                variance = product / self.prior_precision
            else:
                misfit = evidence.squared_error + product * evidence.squared_weights
                variance = misfit / evidence.examples
            return product / variance, variance

        return from_product(_maximise(lambda product: evidence(*from_product(product))))


def _maximise(function: Callable[[Array], Array]) -> Array:
    """The peak of a function that is concave in the logarithm of its positive argument."""
    centre, reach = 0.0, 8.0
    while reach > FINEST_SEARCH:
        grid = centre + np.linspace(-reach, reach, GRID_POINTS)
        best = int(np.argmax(function(np.exp(grid))))
        # Only the first grids can miss the peak; later ones lie between a peak's neighbours.
        if best in (0, GRID_POINTS - 1) and reach >= 8:
            if (reach := 2 * reach) > WIDEST_SEARCH:
                raise CriterionError("the evidence has no peak at any finite prior precision")
        else:
            centre, reach = grid[best], grid[1] - grid[0]
    return np.array([math.exp(centre)])


def _with_ones(split: Split) -> Array:
    return np.column_stack([split.features, np.ones(len(split))])
