"""How well a model's errors are described by one Gaussian noise level."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from symsel import Criterion, CriterionError, Outcome, Score


class Calibration(Criterion):
    """Gaussian negative log-likelihood per example, with its scale fitted on `val`."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        variance = float(np.mean(outcome.val.residuals**2))
        if variance == 0:
            raise CriterionError("every validation error is zero, so no scale can be fitted")
        for name, split in outcome.held_out.items():
            terms = -gaussian_log_density(split.residuals, variance)
            yield Score.mean(
                "nll", terms, better="lower", split=name, unit="nats", minor=name == "val"
            )


def gaussian_log_density(
    residuals: NDArray[np.float64], variance: float | NDArray[np.float64]
) -> NDArray[np.float64]:
    return -0.5 * (residuals**2 / variance + np.log(2 * np.pi * variance))
