"""Bayesian evidence by a Laplace approximation of the last layer."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from symsel import Criterion, CriterionError, Curve, Outcome, Score
from symsel.core.options import Positive
from symsel.criteria.posteriors import ClassPosterior, Posterior, QuantityPosterior, training_fit

GRID_POINTS = 101
CURVE_DECADES = (-3, 1)
"""Around the optimum. Above it the evidence falls so fast that more would flatten the peak."""
LARGEST_FULL_HEAD = 12_000
"""Weights. Their matrix takes 1.2 GB, and two are held at once."""


class Laplace(Criterion):
    """Last-layer Laplace evidence, with the full Gauss-Newton matrix."""

    needs = ("train", "features", "head")
    any_target = True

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
        too_large = outcome.head.weight.size + outcome.head.bias.size > LARGEST_FULL_HEAD
        factored = self.structure == "kronecker" or (self.structure == "auto" and too_large)
        posterior: Posterior = (
            QuantityPosterior(outcome, centre_bias=self.centre_bias)
            if regression
            else ClassPosterior(outcome, factored=factored)
        )
        evidence, note = posterior.evidence, "Kronecker form" * (factored and not regression)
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
        fit = training_fit(outcome, variance) * len(train)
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
        for name, split in outcome.held_out.items():
            terms = posterior.predictive(split, precision, variance) * len(split)
            yield Score.mean(
                "log_lik",
                terms,
                better="higher",
                split=name,
                unit="nats",
                minor=name == "val" or not regression,
            )


def _inverse_square(unit: str) -> str:
    return unit and (f"1/{unit}²" if unit.isalpha() else f"1/({unit})²")
