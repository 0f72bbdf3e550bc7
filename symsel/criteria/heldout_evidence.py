"""Evidence on labels that the features never saw."""

from collections.abc import Iterator

import numpy as np

from symsel import Criterion, Outcome, Score
from symsel.criteria.marginal import Spectrum, centred_labels


class HeldoutEvidence(Criterion):
    """Exact evidence per example of a Bayesian linear head on the validation features."""

    needs = ("features",)

    def score(self, outcome: Outcome) -> Iterator[Score]:
        val = outcome.val
        labels = centred_labels(outcome, val)
        spectrum = Spectrum.of_features(np.column_stack([val.features, np.ones(len(val))]))
        evidence, scale, ridge = spectrum.optimum(labels)
        # Examples differ in their fit, and share the head's complexity equally.
        fit = -np.sum(spectrum.residuals(labels, ridge) ** 2, axis=1) / (2 * scale * ridge)
        terms = fit - fit.mean() + evidence / len(val)
        yield Score.mean("heldout_evidence", terms, better="higher", split="val", unit="nats")
