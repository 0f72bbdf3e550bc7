"""How well a model's confidence matches its errors."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from symsel import Criterion, CriterionError, Curve, Outcome, Score, Split
from symsel.core.splits import SplitName

BINS = 15
FEWEST_IN_A_DRAWN_BIN = 5
LEVELS = np.linspace(0.05, 0.95, 19)


class Calibration(Criterion):
    """NLL, Brier score and ECE; in regression, Gaussian NLL with its scale fitted on `val`."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        for name, split in outcome.held_out.items():
            if outcome.task == "regression":
                yield _gaussian_nll(split, name, float(np.mean(outcome.val.residuals**2)))
            else:
                yield from _class_scores(split, name)


def gaussian_log_density(
    residuals: NDArray[np.float64], variance: float | NDArray[np.float64]
) -> NDArray[np.float64]:
    return -0.5 * (residuals**2 / variance + np.log(2 * np.pi * variance))


def _gaussian_nll(split: Split, name: SplitName, variance: float) -> Score:
    if variance == 0:
        raise CriterionError("every validation error is zero, so no scale can be fitted")
    noise = NormalDist(0, variance**0.5)
    covered = [np.mean(np.abs(split.residuals) <= noise.inv_cdf((1 + p) / 2)) for p in LEVELS]
    curve = Curve(
        LEVELS, covered, x_label="promised coverage", y_label="observed coverage", diagonal=True
    )
    terms = -gaussian_log_density(split.residuals, variance)
    return Score.mean(
        "nll",
        terms,
        better="lower",
        split=name,
        unit="nats",
        minor=name == "val",
        curve=curve if name == "test" else None,
    )


def _class_scores(split: Split, name: SplitName) -> Iterator[Score]:
    rows, minor = np.arange(len(split)), name == "val"
    logs = split.log_probabilities
    probabilities = np.exp(logs)
    yield Score.mean(
        "nll", -logs[rows, split.targets], better="lower", split=name, unit="nats", minor=minor
    )
    truth = split.targets[:, None] == np.arange(logs.shape[1])
    brier = ((probabilities - truth) ** 2).sum(axis=1)
    yield Score.mean("brier", brier, better="lower", split=name, minor=minor)

    confidence, right = probabilities.max(axis=1), split.outputs.argmax(axis=1) == split.targets
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)  # Confidence 1 joins the last.

    def ece(chosen: NDArray[np.int64]) -> float:
        return float(
            np.abs(np.bincount(bins[chosen], confidence[chosen] - right[chosen])).sum()
            / len(chosen)
        )

    counts = np.bincount(bins)
    drawn = counts >= FEWEST_IN_A_DRAWN_BIN
    x, y = (np.bincount(bins, values)[drawn] / counts[drawn] for values in (confidence, right))
    curve = None if minor else Curve(x, y, x_label="confidence", y_label="accuracy", diagonal=True)
    yield Score.resampled("ece", ece, rows, better="lower", split=name, minor=minor, curve=curve)
