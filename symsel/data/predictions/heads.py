"""Checking that a last layer and its features give a model's outputs."""

import numpy as np

from symsel.core.irreps import Array
from symsel.core.outcome import Head

HEAD_TOLERANCE = 0.02
"""Of the outputs' spread, which allows for half precision."""
SINGLE_PRECISION = 1.2e-7


def explains_logits(unexplained: Array, logits: Array) -> bool:
    """Up to a constant for each example. Far below the top, probabilities may have underflowed."""
    if logits.shape[1] > 1:
        rows, top = np.arange(len(logits)), logits.argmax(axis=1)
        logits = logits - logits[rows, top, None]
        unexplained = (unexplained - unexplained[rows, top, None]) * (logits > -10)
    return bool(np.abs(unexplained).max() <= HEAD_TOLERANCE * max(logits.clip(-30).std(), 1))


def look_like_probabilities(outputs: Array) -> bool:
    """A lone logit has a column of zeros before it."""
    lone = outputs.shape[1] == 2 and not outputs[:, 0].any()
    whole = outputs.shape[1] > 1 and np.allclose(outputs.sum(axis=1), 1, atol=1e-4)
    return bool((lone or whole) and ((outputs >= 0) & (outputs <= 1)).all())


def offset_beside(
    head: Head, features: Array, outputs: Array, stated: Array | None, split: str
) -> Array:
    """What the head leaves unexplained, which a stated offset must agree with."""
    unexplained = _unexplained(head, features, outputs, split)
    if stated is None:
        return unexplained
    rounding = 4 * SINGLE_PRECISION * np.abs(outputs).max()
    if np.abs(unexplained - stated).max() > HEAD_TOLERANCE * np.std(outputs - stated) + rounding:
        raise ValueError(
            f"the head on {split}_features, plus {split}_offset, does not give the outputs; leave "
            "the offset out, and it will be found"
        )
    return stated


def logits_of_head(head: Head, features: Array, outputs: Array, split: str) -> Array:
    if len(head.bias) == 1 and outputs.shape[1] == 2:
        outputs = outputs[:, 1:] - outputs[:, :1]
    unexplained = _unexplained(head, features, outputs, split)
    if not explains_logits(unexplained, outputs):
        raise ValueError(
            f"the head on {split}_features does not give the outputs, which should be its logits, "
            "before any sigmoid or softmax"
        )
    # Probabilities lose each example's constant, which the probit approximation feels.
    top = outputs.argmax(axis=1, keepdims=True)
    return outputs - np.take_along_axis(unexplained, top, 1) * (outputs.shape[1] > 1)


def _unexplained(head: Head, features: Array, outputs: Array, split: str) -> Array:
    if head.weight.shape != (needed := (outputs.shape[1], features.shape[1])):
        raise ValueError(
            f"head_weight has shape {head.weight.shape}, but the outputs and features of {split} "
            f"need {needed}"
        )
    return outputs - head(features)
