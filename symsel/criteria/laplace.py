"""Bayesian evidence by a Laplace approximation of the last layer."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from symsel import Criterion, CriterionError, Curve, Outcome, Score, Split
from symsel.core.options import Positive
from symsel.core.outcome import log_softmax
from symsel.criteria.calibration import gaussian_log_density
from symsel.criteria.curvature import Curvature, Full, Kronecker
from symsel.criteria.evidence import Array, Evidence

GRID_POINTS = 101
CURVE_DECADES = (-3, 1)
"""Around the optimum. Above it the evidence falls so fast that more would flatten the peak."""
LARGEST_FULL_HEAD = 12_000
"""Weights. Their matrix takes 1.2 GB, and two are held at once."""


class Laplace(Criterion):
    """Last-layer Laplace evidence, with the full Gauss-Newton matrix."""

    needs = ("train", "features", "head")

    prior_precision: Positive | None = None
    """Fixed, in the target's unit to the power −2; by default it maximises the evidence."""
    noise: Positive | None = None
    """For regression: fixed, in the target's unit; by default it maximises the evidence."""
    centre_bias: bool = True
    """For regression: measure the bias from the training mean, so that zero may lie anywhere."""
    structure: Literal["auto", "full", "kronecker"] = "auto"
    """For classes. `auto` is `full` unless the head is too large for memory."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        regression, train = outcome.task == "regression", outcome.train
        if not regression and self.noise not in (None, 1):
            raise CriterionError("classes have no noise level; remove the option 'noise'")
        curvature = self._curvature(outcome)
        note = "Kronecker form" if isinstance(curvature, Kronecker) and not regression else ""
        bias = outcome.head.bias - (outcome.training_mean if regression and self.centre_bias else 0)
        evidence = Evidence(
            curvature.volume,
            squared_weights=float(np.sum(outcome.head.weight**2) + np.sum(bias**2)),
            misfit=np.sum(train.residuals**2) if regression else -2 * log_density(train, 1).sum(),
            noisy_examples=len(train) if regression else 0,
        )
        best = evidence.optimum(self.prior_precision, self.noise if regression else 1)
        precision, variance = best[0].item(), best[1].item()
        complexity = evidence.complexity(*best).item()
        grid = precision * np.logspace(*CURVE_DECADES, GRID_POINTS)
        curve = Curve(
            grid,
            evidence(grid, best[1]),
            x_label="prior precision",
            y_label="log_marglik",
            log_x=True,
            starred=precision,
        )

        # A sum is the mean of its terms times their number, and is compared as one.
        fit = log_density(train, variance) * len(train)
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
            note=note,
            curve=curve,
        )
        yield Score(
            "prior_precision",
            precision,
            better=None,
            split="train",
            unit=_inverse_square(outcome.unit),
            minor=True,
        )
        if regression:
            yield Score(
                "noise",
                math.sqrt(variance),
                better=None,
                split="train",
                unit=outcome.unit,
                minor=True,
            )
        variances = curvature.variances(variance * precision)
        for name, split in outcome.held_out.items():
            terms = log_density(split, variance, variance * variances(_with_ones(split))) * len(
                split
            )
            yield Score.mean(
                "log_lik",
                terms,
                better="higher",
                split=name,
                unit="nats",
                minor=name == "val" or not regression,
            )

    def _curvature(self, outcome: Outcome) -> Curvature:
        design = _with_ones(outcome.train)
        if outcome.task == "regression":
            return Kronecker(design)
        too_large = design.shape[1] * len(outcome.head.bias) > LARGEST_FULL_HEAD
        factored = self.structure == "kronecker" or (self.structure == "auto" and too_large)
        return (Kronecker if factored else Full)(design, np.exp(outcome.train.log_probabilities))


def log_density(split: Split, noise: float, doubt: Array | None = None) -> Array:
    """Of each target, given the noise's variance and, for a predictive, the outputs' own."""
    doubt = np.zeros_like(split.outputs) if doubt is None else doubt
    if split.outputs.shape[1] == 1:
        return gaussian_log_density(split.residuals, noise + doubt[:, 0])
    probit = split.outputs / np.sqrt(1 + np.pi / 8 * doubt)
    return log_softmax(probit)[np.arange(len(split)), split.targets]


def _with_ones(split: Split) -> Array:
    return np.column_stack([split.features, np.ones(len(split))])


def _inverse_square(unit: str) -> str:
    return unit and (f"1/{unit}²" if unit.isalpha() else f"1/({unit})²")
