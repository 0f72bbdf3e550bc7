"""The sets that a conformal bound gives: intervals for values, and sets of classes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from symsel import Split

Array = NDArray[np.float64]
Rows = NDArray[np.int64]


class PredictionSets(Protocol):
    nonconformity: Array
    """(n,) Each example's nonconformity score. Its set covers it when this is within the bound."""

    def sizes(self, bound: float, rows: Rows) -> Array: ...

    def mean_size(self, bounds: Array, rows: Rows) -> float:
        """Over all the bounds and rows; quick, since each resample asks for it."""


class Intervals:
    def __init__(self, splits: Sequence[Split]) -> None:
        self.nonconformity = np.abs(np.concatenate([split.residuals for split in splits]))

    def sizes(self, bound: float, rows: Rows) -> Array:
        return np.full(len(rows), 2 * bound)

    def mean_size(self, bounds: Array, rows: Rows) -> float:
        return float(2 * bounds.mean())


class ClassSets:
    """−log p orders classes as 1 − p does, but does not round to a tie where softmax saturates."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self._scores = -np.concatenate([split.log_probabilities for split in splits])
        targets = np.concatenate([split.targets for split in splits])
        self.nonconformity = self._scores[np.arange(len(targets)), targets]
        order = np.argsort(self._scores, axis=None)
        self._sorted, self._batch_index = (
            self._scores.ravel()[order],
            order // self._scores.shape[1],
        )

    def sizes(self, bound: float, rows: Rows) -> Array:
        return (self._scores[rows] <= bound).sum(axis=1)

    def mean_size(self, bounds: Array, rows: Rows) -> float:
        within = np.searchsorted(self._sorted, bounds, side="right")
        repeats = np.bincount(rows, minlength=len(self._scores))
        members = np.cumsum(repeats[self._batch_index[: within.max()]])
        return float(members[within - 1].mean() / len(rows))
