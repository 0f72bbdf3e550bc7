"""How well a model's confidence matches its errors."""

from collections.abc import Iterator

import numpy as np

from symsel import Criterion, CriterionError, Curve, Outcome, Score, Split
from symsel.core.splits import SplitName
from symsel.criteria.coordinates import Array

BINS = 15
FEWEST_IN_A_DRAWN_BIN = 5
LEVELS = np.linspace(0.05, 0.95, 19)


class Calibration(Criterion):
    """NLL, Brier score and ECE; in regression, Gaussian NLL with its scale fitted on `val`."""

    any_target = True

    def score(self, outcome: Outcome) -> Iterator[Score]:
        if outcome.task == "classification":
            for name, split in outcome.held_out.items():
                yield from _class_scores(split, name)
            return
        directions = outcome.target.basis
        errors = {
            name: (split.targets - split.outputs) @ directions
            for name, split in outcome.held_out.items()
        }
        for name, residuals in errors.items():
            yield _gaussian_nll(residuals, name, float(np.mean(errors["val"] ** 2)))


def gaussian_log_density(residuals: Array, variance: float) -> Array:
    """(n,) Of `(n, components)` residuals, under the same variance in every direction."""
    return -0.5 * np.sum(residuals**2 / variance + np.log(2 * np.pi * variance), axis=1)


def _gaussian_nll(residuals: Array, name: SplitName, variance: float) -> Score:
    from scipy.special import chdtri

    if variance == 0:
        raise CriterionError("every validation error is zero, so no scale can be fitted")
    squares = np.sum(residuals**2, axis=1) / variance
    covered = [np.mean(squares <= bound) for bound in chdtri(residuals.shape[1], 1 - LEVELS)]
    curve = Curve(
        LEVELS, covered, x_label="promised coverage", y_label="observed coverage", diagonal=True
    )
    terms = -gaussian_log_density(residuals, variance)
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
    counts = np.bincount(bins)
    drawn = counts >= FEWEST_IN_A_DRAWN_BIN
    x, y = (np.bincount(bins, values)[drawn] / counts[drawn] for values in (confidence, right))
    curve = None if minor else Curve(x, y, x_label="confidence", y_label="accuracy", diagonal=True)
    yield Score.from_sums(
        "ece",
        lambda sums: np.abs(sums[:BINS]).sum() / sums[BINS],
        np.column_stack([np.eye(BINS)[bins] * (confidence - right)[:, None], np.ones(len(split))]),
        split.group_index,
        better="lower",
        split=name,
        minor=minor,
        curve=curve,
    )
