"""Evidence with no training: how well the labels suit the functions that a network starts near."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, CriterionError, Curve, Outcome, Score
from symsel.criteria.marginal import Array, Spectrum, centred_labels, one_by_one
from symsel.options import Count

CURVE_POINTS = 24


class PriorEvidence(Criterion):
    """Exact evidence per example of the whole network, linearised at its initialisation."""

    needs = ("train", "structures", "model")
    needs_training = False

    examples: Annotated[Count, Field(ge=2, le=4096)] = 512
    """The most training examples that it reads."""
    rounds: Annotated[Count, Field(le=64)] = 1
    """Times that an augmented model is averaged over a finite subgroup, from random poses."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        train = outcome.train
        rows = np.random.default_rng(outcome.seed).permutation(len(train))[: self.examples]
        labels = centred_labels(outcome, train.select(rows))
        kernel, spectrum = outcome.shared("kernel", lambda: self._prior(outcome, rows))
        _, scale, ridge = spectrum.optimum(labels)
        terms = one_by_one(scale * (kernel + ridge * np.eye(len(rows))), labels)
        variance = np.mean(labels**2)
        as_noise = -0.5 * np.sum(labels**2 / variance + np.log(2 * np.pi * variance), axis=1)
        # In the split's order, so that draws of the same examples are not counted twice.
        order, mean = rows.argsort(), partial(Score.mean, split="train", unit="nats")
        groups = None if train.groups is None else train.groups[rows[order]]
        evidence = mean("prior_evidence", terms[order], better="higher", curve=_trend(terms))
        yield evidence.by_groups(groups)
        yield mean("gain_over_noise", (terms - as_noise)[order], better=None).by_groups(groups)

    def _prior(self, outcome: Outcome, rows: NDArray[np.int64]) -> tuple[Array, Spectrum]:
        from symsel.training.tangent import tangent_kernel

        kernel = tangent_kernel(
            outcome.fresh_model(outcome.seed),
            outcome.structures("train").select(rows),
            averaged_over=outcome.group if outcome.augmented else None,
            rounds=self.rounds,
            seed=outcome.seed,
        )
        if not np.isfinite(kernel).all():
            raise CriterionError("the untrained network's gradients are not finite")
        return kernel, Spectrum.of_kernel(kernel)


def _trend(terms: Array) -> Curve:
    counts = np.unique(
        np.geomspace(min(16, len(terms)), len(terms), CURVE_POINTS).round().astype(int)
    )
    means = terms.cumsum()[counts - 1] / counts
    return Curve(counts, means, x_label="examples", y_label="prior_evidence", log_x=True)
