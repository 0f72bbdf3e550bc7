"""The paper's question: does a score choose the model that is best on test?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np

from symsel.selection.columns import Column, error_columns


@dataclass(frozen=True)
class Agreement:
    column: Column
    """The score, as the first target has it."""
    test_set: str
    """The named test set whose error it is held against, if there are several."""
    targets: int
    best: int
    """On how many targets its preferred model has the lowest test error."""
    best_or_tied: int
    rank_agreement: float | None
    """Kendall's τ-b with test error, averaged over targets: 1 is the same order, −1 the reverse.

    It is undefined on a target where all models have the same score or the same error.
    """


def agreements(targets: Sequence[Sequence[Column]]) -> list[Agreement]:
    """Given each target's columns. A target counts where two or more models have both scores."""
    audits: dict[tuple[str, ...], list[tuple[Column, Column]]] = defaultdict(list)
    for columns in targets:
        for truth in error_columns(columns, "test"):
            for column in columns:
                comparable = column is not truth and column.test_set in ("", truth.test_set)
                if comparable and len(_shared(column, truth)) > 1:
                    audits[*column.key, truth.test_set].append((column, truth))
    return [_agreement(pairs) for pairs in audits.values()]


def _agreement(pairs: Sequence[tuple[Column, Column]]) -> Agreement:
    taus = [tau for column, truth in pairs if (tau := _kendall(column, truth)) is not None]
    return Agreement(
        column=pairs[0][0],
        test_set=pairs[0][1].test_set,
        targets=len(pairs),
        best=sum(column.ranking[0] == truth.ranking[0] for column, truth in pairs),
        best_or_tied=sum(_picks_a_leader(column, truth) for column, truth in pairs),
        rank_agreement=fmean(taus) if taus else None,
    )


def _shared(column: Column, truth: Column) -> list[str]:
    return [model for model in column.ranking if model in truth.ranking]


def _picks_a_leader(column: Column, truth: Column) -> bool:
    cell = truth.cells.get(column.ranking[0])
    return cell is not None and (cell.preferred or cell.tied)


def _kendall(column: Column, truth: Column) -> float | None:
    """τ-b is the cosine between the pairs' signs. SciPy's takes a second to import."""
    pairs = list(combinations(_shared(column, truth), 2))
    ours, true = (np.sign([c.loss(a) - c.loss(b) for a, b in pairs]) for c in (column, truth))
    norms = np.sqrt((ours @ ours) * (true @ true))
    return float(ours @ true / norms) if norms else None
