"""Predictive error."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from symsel import Criterion, Outcome, Score, Split
from symsel.core.splits import SplitName


class Error(Criterion):
    """MAE and RMSE, or accuracy and balanced accuracy, on every split."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        for name, split in outcome.splits.items():
            if outcome.task == "regression":
                yield from _errors(split, name, outcome.unit)
            else:
                yield from _accuracies(split, name)


def _errors(split: Split, name: SplitName, unit: str) -> Iterator[Score]:
    errors = np.abs(split.residuals)
    yield Score.mean("mae", errors, better="lower", split=name, unit=unit)
    yield Score.resampled(
        "rmse", _root_mean, errors**2, better="lower", split=name, unit=unit, minor=True
    )


def _root_mean(squares: NDArray[np.float64]) -> float:
    return float(np.sqrt(squares.mean()))


def _accuracies(split: Split, name: SplitName) -> Iterator[Score]:
    right = split.outputs.argmax(axis=1) == split.targets

    def mean_recall(rows: NDArray[np.int64]) -> float:
        """Over the classes that these rows hold."""
        counts, hits = (
            np.bincount(split.targets[rows]),
            np.bincount(split.targets[rows], right[rows]),
        )
        return float(np.mean(hits[counts > 0] / counts[counts > 0]))

    rows = np.arange(len(split))
    yield Score.mean("accuracy", right, better="higher", split=name, minor=name == "train")
    yield Score.resampled(
        "balanced_accuracy", mean_recall, rows, better="higher", split=name, minor=True
    )
