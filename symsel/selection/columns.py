"""One score across the models: which is preferred, and which tie with it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from symsel.core.fields import Field
from symsel.core.splits import SplitName
from symsel.criteria.interface import Better, Curve, Score
from symsel.selection.estimates import Estimate
from symsel.selection.ties import tied_with_best
from symsel.store.records import SCREENING_CRITERION, SCREENING_SCORE

ERROR_SCORES = ("mean_distance", "mae", "accuracy")
"""The first that a target has is its measure of error."""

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
    test_set: str = ""

    @property
    def key(self) -> tuple[str, str, SplitName, str]:
        return self.criterion, self.score, self.split, self.test_set

    @property
    def where(self) -> str:
        """Its split, with the name of its test set if that has one."""
        return f"{self.split} {self.test_set}" if self.test_set else self.split

    def loss(self, model: str) -> float:
        """The model's value, signed so that lower is better."""
        return self.cells[model].estimate.value * (-1 if self.better == "higher" else 1)


def error_score(target: Field) -> str:
    """The target's measure of error. A per-component MAE would depend on the frame."""
    return "accuracy" if target.classes else "mae" if target.is_invariant else "mean_distance"


def error_columns(columns: Sequence[Column], split: SplitName) -> list[Column]:
    """The measure of error on a split: one column, or one for each named test set."""
    errors = [c for c in columns if (c.criterion, c.split) == ("error", split)]
    score = next((name for name in ERROR_SCORES if any(c.score == name for c in errors)), None)
    return [column for column in errors if column.score == score]


def error_column(columns: Sequence[Column], split: SplitName) -> Column | None:
    """Of several test sets, the first."""
    return next(iter(error_columns(columns, split)), None)


def evidence_column(columns: Sequence[Column], score: str = SCREENING_SCORE) -> Column | None:
    return next(
        (c for c in columns if (c.criterion, c.score) == (SCREENING_CRITERION, score)), None
    )


def compare_scores(runs: Mapping[str, Sequence[Scored]], *, paired: bool = False) -> list[Column]:
    """Make a column of each score, given each model's runs: one a seed."""
    gathered: dict[tuple[str, ...], dict[str, list[Score]]] = defaultdict(dict)
    independent: dict[tuple[str, ...], float] = defaultdict(lambda: math.inf)
    for model, seeds in runs.items():
        for criterion, scores in (item for scored in seeds for item in scored.items()):
            for score in scores:
                where = score.split, score.test_set
                gathered[criterion, score.name, *where].setdefault(model, []).append(score)
                # A split's terms show how many examples or groups its bootstraps resampled.
                if score.terms is not None and len(score.terms) > 1:
                    independent[where] = min(independent[where], len(score.terms))
    return [
        _column(key[0], by_model, paired, independent[key[2:]])
        for key, by_model in gathered.items()
    ]


def _column(
    criterion: str, by_model: Mapping[str, Sequence[Score]], paired: bool, independent: float
) -> Column:
    first = next(iter(by_model.values()))[0]
    estimates = {
        model: Estimate.over_seeds(scores, paired=paired, independent=independent)
        for model, scores in by_model.items()
    }
    finite = [model for model, estimate in estimates.items() if math.isfinite(estimate.value)]
    sign = -1 if first.better == "higher" else 1
    ranking = (
        sorted(finite, key=lambda model: sign * estimates[model].value) if first.better else []
    )
    tied, cells = tied_with_best({model: estimates[model] for model in ranking}), {}
    for model, estimate in estimates.items():
        note = "; ".join(dict.fromkeys(score.note for score in by_model[model] if score.note))
        cells[model] = Cell(
            estimate,
            preferred=model in ranking[:1],
            tied=model in tied,
            note=note or ("" if model in finite else f"not finite ({estimate.value})"),
            curves=[score.curve for score in by_model[model] if score.curve],
        )
    return Column(
        criterion,
        first.name,
        first.split,
        first.unit,
        first.better,
        first.minor,
        cells,
        ranking,
        first.test_set,
    )
