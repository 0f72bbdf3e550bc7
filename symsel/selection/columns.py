"""One score across the models: which is preferred, and which tie with it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symsel.core.splits import SplitName
from symsel.criteria.interface import Better, Curve, Score
from symsel.selection.estimates import Estimate
from symsel.store.records import SCREENING_CRITERION, SCREENING_SCORE

ERROR_SCORES = ("mae", "accuracy")

Scored = Mapping[str, Sequence[Score]]
"""One run's scores, by criterion."""


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    preferred: bool
    tied: bool
    """It is not the best, but cannot be told from it."""
    note: str
    curves: Sequence[Curve]
    """One a seed, where the score has any."""


@dataclass(frozen=True)
class Column:
    criterion: str
    score: str
    split: SplitName
    unit: str
    better: Better
    minor: bool
    cells: Mapping[str, Cell]
    """By model."""
    ranking: Sequence[str]
    """The models with a finite value, best first; empty for a diagnostic."""

    @property
    def key(self) -> tuple[str, str, SplitName]:
        return self.criterion, self.score, self.split

    def loss(self, model: str) -> float:
        """The model's value, signed so that lower is better."""
        return self.cells[model].estimate.value * (-1 if self.better == "higher" else 1)


def error_column(columns: Sequence[Column], split: SplitName) -> Column | None:
    """The plain measure of error: `mae`, or `accuracy` for classes."""
    keys = [("error", score, split) for score in ERROR_SCORES]
    return next((column for column in columns if column.key in keys), None)


def evidence_column(columns: Sequence[Column], score: str = SCREENING_SCORE) -> Column | None:
    return next(
        (c for c in columns if (c.criterion, c.score) == (SCREENING_CRITERION, score)), None
    )


def compare_scores(runs: Mapping[str, Sequence[Scored]], *, paired: bool = False) -> list[Column]:
    """Make a column of each score, given each model's runs: one a seed."""
    gathered: dict[tuple[str, str, str], dict[str, list[Score]]] = defaultdict(dict)
    for model, seeds in runs.items():
        for scored in seeds:
            for criterion, scores in scored.items():
                for score in scores:
                    gathered[criterion, score.name, score.split].setdefault(model, []).append(score)
    return [
        _column(criterion, by_model, paired) for (criterion, _, _), by_model in gathered.items()
    ]


def _column(criterion: str, by_model: Mapping[str, Sequence[Score]], paired: bool) -> Column:
    first = next(iter(by_model.values()))[0]
    estimates = {
        model: Estimate.over_seeds(scores, paired=paired) for model, scores in by_model.items()
    }
    finite = [model for model, estimate in estimates.items() if math.isfinite(estimate.value)]
    sign = -1 if first.better == "higher" else 1
    ranking = (
        sorted(finite, key=lambda model: sign * estimates[model].value) if first.better else []
    )
    cells = {}
    for model, estimate in estimates.items():
        note = "; ".join(dict.fromkeys(score.note for score in by_model[model] if score.note))
        cells[model] = Cell(
            estimate,
            preferred=model in ranking[:1],
            tied=model in ranking[1:] and estimate.ties(estimates[ranking[0]]),
            note=note or ("" if model in finite else f"not finite ({estimate.value})"),
            curves=[score.curve for score in by_model[model] if score.curve],
        )
    return Column(
        criterion, first.name, first.split, first.unit, first.better, first.minor, cells, ranking
    )
