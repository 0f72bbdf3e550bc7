"""The paper's question: does a score choose the model that is best on test?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from symsel.selection.columns import Column, error_column


@dataclass(frozen=True)
class Agreement:
    column: Column
    """The score, as the first target has it."""
    targets: int
    best: int
    """On how many targets its preferred model has the lowest test error."""
    best_or_tied: int
    rank_agreement: float
    """Kendall's τ with test error, averaged over targets: 1 is the same order, −1 the reverse."""


def agreements(targets: Sequence[Sequence[Column]]) -> list[Agreement]:
    """Given each target's columns. A target counts where two or more models have both scores."""
    audits: dict[tuple[str, ...], list[tuple[Column, Column]]] = defaultdict(list)
    for columns in targets:
        if truth := error_column(columns, "test"):
            for column in columns:
                if column is not truth and len(_shared(column, truth)) > 1:
                    audits[column.key].append((column, truth))
    return [
        Agreement(
            column=pairs[0][0],
            targets=len(pairs),
            best=sum(column.ranking[0] == truth.ranking[0] for column, truth in pairs),
            best_or_tied=sum(_picks_a_leader(column, truth) for column, truth in pairs),
            rank_agreement=fmean(_kendall(column, truth) for column, truth in pairs),
        )
        for pairs in audits.values()
    ]


def _shared(column: Column, truth: Column) -> list[str]:
    return [model for model in column.ranking if model in truth.ranking]


def _picks_a_leader(column: Column, truth: Column) -> bool:
    cell = truth.cells.get(column.ranking[0])
    return cell is not None and (cell.preferred or cell.tied)


def _kendall(column: Column, truth: Column) -> float:
    return fmean(
        np.sign(column.loss(a) - column.loss(b)) * np.sign(truth.loss(a) - truth.loss(b))
        for a, b in combinations(_shared(column, truth), 2)
    )
