"""Evidence with no training: how well the labels suit the functions that a network starts near."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, CriterionError, Curve, Outcome, Score
from symsel.core.options import Count
from symsel.criteria.marginal import Array, Spectrum, centred_labels, one_by_one, optimum
from symsel.criteria.sampling import structures_of

MOST_ROWS = 4096
CURVE_POINTS = 24
ANCHOR_WEIGHTS = (0, 4, 16)
"""The variance of the invariant variant's functions, beside the model's own."""
ROUNDING = 1e-9

Prior = tuple[Array, Spectrum]
"""A kernel, and its spectrum."""


class PriorEvidence(Criterion):
    """Exact evidence per example of the whole network, linearised at its initialisation."""

    needs = ("train", "structures", "model")
    needs_training = False
    any_target = True

    examples: Annotated[Count, Field(ge=2, le=MOST_ROWS)] = 512
    """The most training labels that it reads; they have at most twice as many components."""
    rounds: Annotated[Count, Field(le=64)] = 1
    """Times that an augmented model is averaged over a finite subgroup, from random poses."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        train, target = outcome.train, outcome.target
        components = 1 if target.is_invariant else target.basis.shape[1]
        count = min(self.examples, min(2 * self.examples, MOST_ROWS) // components)
        rows = np.random.default_rng(outcome.seed).permutation(len(train))[: max(count, 2)]
        labels = centred_labels(outcome, train.select(rows))
        if not target.is_invariant:
            labels = labels @ target.basis
        # Targets with the same structures may yet have labels on different points.
        which = "" if train.point_index is None else str(train.point_index[rows].tolist())
        priors = outcome.shared(f"priors{which}", lambda: self._priors(outcome, rows, which))
        densities = [_log_densities(prior, labels) for prior in priors]
        alone, anchored, variance = densities[0], max(densities, key=np.sum), np.mean(labels**2)
        as_noise = -0.5 * np.sum(labels**2 / variance + np.log(2 * np.pi * variance), axis=1)
        # The fit can only come near to pure noise, and what it lacks then is not worth showing.
        gains = alone - as_noise if alone.sum() > as_noise.sum() else np.zeros(len(rows))
        # In the split's order, so that draws of the same examples are not counted twice.
        order, mean = rows.argsort(), partial(Score.mean, split="train", unit="nats")
        groups = None if train.groups is None else train.groups[rows[order]]
        for score in (
            mean("prior_evidence", alone[order], better="higher", curve=_trend(alone)),
            mean("anchored_evidence", anchored[order], better="higher"),
            mean("gain_over_noise", gains[order], better=None),
        ):
            yield score.by_groups(groups)

    def _priors(self, outcome: Outcome, rows: NDArray[np.int64], which: str) -> list[Prior]:
        """The model's own, then with more and more of the invariant variant's added.

        Training can learn to ignore directions, which a linearised network cannot. So a free model
        is also judged by what it adds to one that ignores them already.
        """
        from symsel.training.tangent import tangent_kernel

        common = partial(outcome.shared, between_models=True)
        structures, points = common(f"sample{which}", lambda: structures_of(outcome, rows))

        def kernel(*, invariant: bool) -> Array:
            matrix = tangent_kernel(
                outcome.fresh_model(outcome.seed, invariant=invariant),
                structures,
                points,
                averaged_over=outcome.group if outcome.augmented and not invariant else None,
                rounds=self.rounds,
                seed=outcome.seed,
            )
            if not np.isfinite(matrix).all():
                raise CriterionError("the untrained network's gradients are not finite")
            return matrix

        own, anchor = (
            kernel(invariant=False),
            common(f"anchor{which}", lambda: kernel(invariant=True)),
        )
        # Distances may be the same in every structure, and then the anchor has nothing to add.
        of_own, of_anchor = (_variance(each, len(rows)) for each in (own, anchor))
        ratio = of_own / of_anchor if of_anchor > ROUNDING * anchor.diagonal().mean() else 0
        mixtures = (own + weight * ratio * anchor for weight in ANCHOR_WEIGHTS)
        return [(mixture, Spectrum.of_kernel(mixture)) for mixture in mixtures]


def _variance(kernel: Array, examples: int) -> float:
    """Over the examples, of one component of a function that is drawn from it."""
    by_component = kernel.reshape(2 * (examples, len(kernel) // examples))
    return float(kernel.diagonal().mean() - by_component.diagonal(axis1=1, axis2=3).mean())


def _log_densities(prior: Prior, labels: Array) -> Array:
    kernel, spectrum = prior
    columns = labels.reshape(len(kernel), -1)
    _, scale, ridge = optimum([(spectrum, columns)])
    densities = one_by_one(scale * (kernel + ridge * np.eye(len(kernel))), columns)
    return densities.reshape(len(labels), -1).sum(axis=1)


def _trend(terms: Array) -> Curve:
    counts = np.unique(
        np.geomspace(min(16, len(terms)), len(terms), CURVE_POINTS).round().astype(int)
    )
    means = terms.cumsum()[counts - 1] / counts
    return Curve(counts, means, x_label="examples", y_label="prior_evidence", log_x=True)
