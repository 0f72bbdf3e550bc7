"""Bayesian evidence by a Laplace approximation over all of a network's weights."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from symsel import Criterion, Outcome, Score
from symsel.core.options import Count
from symsel.criteria.evidence import Evidence
from symsel.criteria.posteriors import misfit, training_fit
from symsel.criteria.sampling import structures_of

Structure = Literal["diagonal", "function-space", "kronecker"]


class NetworkLaplace(Criterion):
    """Laplace evidence over all weights, with Gauss-Newton curvature."""

    needs = ("train", "structures", "model")
    any_target = True

    structure: Structure = "diagonal"
    examples: Annotated[Count, Field(ge=2)] = 512
    """The most training examples whose curvature is taken; it is scaled up to them all."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        from symsel.criteria.network_curvature import curvature

        train, model = outcome.train, outcome.model()
        rows = np.random.default_rng(0).permutation(len(train))[: self.examples]
        structures, points = structures_of(outcome, rows)
        eigenvalues = curvature(model, structures, self.structure, points)
        eigenvalues *= len(train) / len(rows)
        # The weights give standard values, so the prior does not depend on the target's unit.
        spread = model.scaling.spread if model.scaling else 1
        weights = (weight.detach().double() for weight in model.network.parameters())
        squared_error, densities = misfit(outcome)
        evidence = Evidence(
            lambda products: np.array([np.log1p(eigenvalues / each).sum() for each in products]),
            squared_weights=math.fsum(float(weight.square().sum()) for weight in weights),
            misfit=squared_error / spread**2,
            noisy_examples=densities,
        )
        precision, variance = evidence.optimum(None, None if model.scaling else 1)
        fit = training_fit(outcome, variance.item() * spread**2) * len(train)
        sampled = f", from {len(rows):,} examples" * (len(rows) < len(train))
        yield Score.mean(
            "network_log_marglik",
            fit - evidence.complexity(precision, variance).item(),
            better="higher",
            split="train",
            unit="nats",
            note=f"{self.structure} form{sampled}",
        )
