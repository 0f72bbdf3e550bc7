"""One task: what training found, and how each way of choosing fared against it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

import numpy as np

from symsel.selection.columns import Column, error_column
from symsel.selection.comparison import TargetComparison

CHOOSING_ORDER = ("val", "train", "test")


@dataclass(frozen=True)
class Audit:
    method: str
    picked: str
    best: str
    tied: bool
    """Whether the pick is the best, or its test error cannot be told from the best's."""
    regret: float
    """The pick's test error over the best's, less 1."""
    pairs: int
    pairs_right: float
    clear_pairs: int
    clear_pairs_right: float
    """These two leave out pairs whose test errors are tied. Equal scores count as half right."""
    cost: float
    """Processor time, in trainings of each variant once."""
    place_of_best: int | None = None
    """Where it ranks the model with the lowest test error."""
    best_kept: bool | None = None
    """Whether it picks that model, or says that it cannot tell it from its best."""
    cost_alone: float | None = None
    """Of a screen, had this target been its only one."""


@dataclass(frozen=True)
class Truth:
    block: TargetComparison

    @property
    def column(self) -> Column:
        column = error_column(self.block.columns, "test")
        assert column is not None
        return column

    def error(self, model: str) -> float:
        return self.column.loss(model) + bool(self.block.target.classes)

    def audit_pick(self, method: str, picked: str, cost: float) -> Audit:
        best, cell = self.column.ranking[0], self.column.cells[picked]
        regret = self.error(picked) / self.error(best) - 1
        return Audit(method, picked, best, cell.preferred or cell.tied, regret, 0, 0, 0, 0, cost)

    def audit(self, method: str, scores: Column, cost: float, picked: str | None = None) -> Audit:
        cells, right, clear = self.column.cells, [], []
        ranking, best = sorted(scores.ranking, key=lambda m: m != picked), self.column.ranking[0]
        for better, worse in combinations(self.column.ranking, 2):
            right.append((1 + np.sign(scores.loss(worse) - scores.loss(better))) / 2)
            if not cells[better].estimate.ties(cells[worse].estimate):
                clear.append(right[-1])
        return replace(
            self.audit_pick(method, ranking[0], cost),
            place_of_best=ranking.index(best) + 1,
            best_kept=scores.cells[best].preferred or scores.cells[best].tied,
            pairs=len(right),
            pairs_right=float(sum(right)),
            clear_pairs=len(clear),
            clear_pairs_right=float(sum(clear)),
        )


def choosing_scores(block: TargetComparison) -> Iterator[tuple[str, Column]]:
    """Each main score that ranks every model, on a split that may choose if it has one."""
    splits: dict[tuple[str, str], list[Column]] = defaultdict(list)
    for column in block.columns:
        if len(column.ranking) == len(block.models):
            splits[column.criterion, column.score].append(column)
    for (criterion, score), columns in splits.items():
        if not all(column.minor for column in columns):
            column = min(columns, key=lambda column: CHOOSING_ORDER.index(column.split))
            # One name for values and classes, so that their tasks count together.
            name = re.sub("(mae|accuracy)$", "error", score)
            owner = "" if name == criterion else f"{criterion}."
            yield f"{owner}{name} ({column.split})", column


def one_of_each(seconds: Sequence[tuple[str, float]]) -> float:
    """The sum over models of the mean over their seeds."""
    models = dict.fromkeys(model for model, _ in seconds)
    return sum(fmean(taken for name, taken in seconds if name == model) for model in models)
