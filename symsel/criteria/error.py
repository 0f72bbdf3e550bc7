"""Predictive error."""

from collections.abc import Iterator

import numpy as np

from symsel import Criterion, Outcome, Score, bootstrap


class Error(Criterion):
    """Mean absolute and root mean square error on every split."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        for name, split in outcome.splits.items():
            errors = np.abs(split.residuals)
            yield Score.mean("mae", errors, better="lower", split=name, unit=outcome.unit)
            yield Score(
                "rmse",
                np.sqrt(np.mean(errors**2)),
                better="lower",
                split=name,
                unit=outcome.unit,
                minor=True,
                replicates=np.sqrt(bootstrap(np.mean, errors**2)),
            )
