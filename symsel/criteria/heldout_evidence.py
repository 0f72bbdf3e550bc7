"""Evidence on labels that the features never saw."""

from collections.abc import Iterator

import numpy as np

from symsel import Criterion, Outcome, Score
from symsel.criteria.coordinates import free_block, head_blocks
from symsel.criteria.marginal import Spectrum, centred_labels, optimum


class HeldoutEvidence(Criterion):
    """Exact evidence per example of a Bayesian linear head on the validation features."""

    needs = ("features",)
    any_target = True

    def score(self, outcome: Outcome) -> Iterator[Score]:
        val, regression = outcome.val, outcome.task == "regression"
        labels = centred_labels(outcome, val)
        blocks = head_blocks(outcome) if regression else [free_block(np.eye(labels.shape[1]))]
        parts = [
            (Spectrum.of_features(block.design(val)), block.coordinates(labels)) for block in blocks
        ]
        evidence, scale, ridge = optimum(parts)
        # Examples differ in their fit, and share the head's complexity equally.
        residuals = [
            spectrum.residuals(own, ridge).reshape(len(val), -1) for spectrum, own in parts
        ]
        fit = -np.sum(np.hstack(residuals) ** 2, axis=1) / (2 * scale * ridge)
        terms = fit - fit.mean() + evidence / len(val)
        yield Score.mean("heldout_evidence", terms, better="higher", split="val", unit="nats")
