"""The constant that predicts labels best, which is all that can be learnt without the inputs."""

from typing import Literal

import numpy as np

from symsel.core.irreps import Array

Loss = Literal["absolute", "squared", "distance"]
"""Of each component, or the Euclidean norm of the whole error."""
WEISZFELD_STEPS = 100


def mean_loss(errors: Array, loss: Loss) -> float:
    """Of `(n, width)` errors."""
    if loss == "distance":
        return float(np.linalg.norm(errors, axis=1).mean())
    return float(np.mean(errors**2 if loss == "squared" else np.abs(errors)))


def best_constant(values: Array, loss: Loss, projector: Array) -> Array:
    """(width,) The mean, median or geometric median of the rows, within a projector's range."""
    if loss == "absolute":
        return np.median(values, axis=0) @ projector
    constant = values.mean(axis=0) @ projector
    for _ in range(WEISZFELD_STEPS if loss == "distance" and projector.any() else 0):
        distances = np.linalg.norm(values - constant, axis=1)
        if not distances.any():
            break
        weights = 1 / np.maximum(distances, 1e-12 * distances.mean())
        constant = np.average(values, axis=0, weights=weights) @ projector
    return constant
