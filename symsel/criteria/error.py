"""Predictive error."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from symsel import Criterion, Field, Outcome, Score, Split
from symsel.core.splits import SplitName

Array = NDArray[np.float64]


class Error(Criterion):
    """MAE, RMSE and mean distance, or accuracy and mean IoU, on every split."""

    any_target = True

    def score(self, outcome: Outcome) -> Iterator[Score]:
        scores = _errors if outcome.task == "regression" else _accuracies
        for name, split in outcome.splits.items():
            yield from scores(split, name, outcome.target)


def _errors(split: Split, name: SplitName, target: Field) -> Iterator[Score]:
    errors = split.targets - split.outputs
    absolute, squared = np.abs(errors).mean(axis=1), (errors**2).mean(axis=1)
    mean = partial(Score.mean, better="lower", split=name, unit=target.unit)
    if not target.is_invariant:  # The MAE of components changes with the frame, and this does not.
        yield mean("mean_distance", np.linalg.norm(errors, axis=1))
    yield mean("mae", absolute, minor=name == "train" and not target.is_invariant)
    yield Score.root_mean(
        "rmse",
        squared,
        split.group_index,
        better="lower",
        split=name,
        unit=target.unit,
        minor=name == "train" or target.is_invariant,
    )
    if target.extensive and not target.per_point and split.sizes is not None:
        unit = target.unit and f"{target.unit}/atom"
        yield mean("mae_per_atom", absolute / split.sizes, unit=unit, minor=True)


def _accuracies(split: Split, name: SplitName, target: Field) -> Iterator[Score]:
    from scipy.sparse import csr_array, hstack

    predicted, rows = split.outputs.argmax(axis=1), np.arange(len(split))
    right = predicted == split.targets
    marks = [(right, predicted), (np.ones(len(split)), split.targets), (~right, predicted)]
    table = hstack(
        [csr_array((ones, (rows, classes)), split.outputs.shape) for ones, classes in marks]
    )
    from_counts = partial(
        Score.from_sums, table=table, groups=split.group_index, better="higher", split=name
    )
    yield Score.mean("accuracy", right, better="higher", split=name, minor=name == "train")
    yield from_counts("balanced_accuracy", _mean_recall, minor=True)
    if target.per_point:
        yield from_counts("mean_iou", _mean_iou, minor=name == "train")


def _mean_recall(counts: Array) -> float:
    """Over the classes that occur."""
    hits, labelled, _ = counts.reshape(3, -1)
    return float(np.mean(hits[labelled > 0] / labelled[labelled > 0]))


def _mean_iou(counts: Array) -> float:
    """Over the classes that occur or are predicted."""
    hits, labelled, false_positives = counts.reshape(3, -1)
    union = labelled + false_positives
    return float(np.mean(hits[union > 0] / union[union > 0]))
