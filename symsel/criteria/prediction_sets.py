"""The sets that a conformal bound gives: intervals, balls, and sets of classes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from symsel import Split

Array = NDArray[np.float64]


class PredictionSets(Protocol):
    nonconformity: Array
    """(n,) Each example's nonconformity score. Its set covers it when this is within the bound."""
    least: Array
    """(n,) The smallest bound at which each example's set is not empty."""

    def mean_size(self, bounds: Array, weights: Array) -> float:
        """Over all the bounds and the weighted examples; quick, since each resample asks for it."""


class Balls:
    """Around each prediction, and so intervals for a scalar. A ball's size is its diameter."""

    def __init__(self, splits: Sequence[Split]) -> None:
        errors = np.concatenate([split.targets - split.outputs for split in splits])
        self.nonconformity = np.hypot.reduce(np.abs(errors), axis=1)
        self.least = np.zeros(len(errors))

    def mean_size(self, bounds: Array, weights: Array) -> float:
        return float(2 * bounds.mean())


class ClassSets:
    """−log p orders classes as 1 − p does, but does not round to a tie where softmax saturates."""

    def __init__(self, splits: Sequence[Split]) -> None:
        scores = -np.concatenate([split.log_probabilities for split in splits])
        targets = np.concatenate([split.targets for split in splits])
        self.nonconformity = scores[np.arange(len(targets)), targets]
        self.least = scores.min(axis=1)
        order = np.argsort(scores, axis=None)
        self._sorted, self._examples = scores.ravel()[order], order // scores.shape[1]

    def mean_size(self, bounds: Array, weights: Array) -> float:
        within = np.searchsorted(self._sorted, bounds, side="right")
        members = np.cumsum(weights[self._examples[: within.max()]])
        return float(members[within - 1].mean() / weights.sum())
