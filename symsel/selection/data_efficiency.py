"""Is it worth it? The recommended model against each other, in error, time and data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symsel.selection.columns import error_column
from symsel.selection.comparison import TargetComparison
from symsel.selection.estimates import Estimate


@dataclass(frozen=True)
class DataEfficiency:
    """From validation errors, since it advises a choice."""

    model: str
    rival: str
    error_saved: float
    """As a share of the rival's error, at the largest training size."""
    stderr: float
    tied: bool
    time_ratio: float | None
    """The cost of its training over the rival's."""
    data_share: float | None
    """The share of the data with which it matches the rival; None unless it is clearly better."""
    at_most: bool
    """Whether it already does so at the smallest size tried."""


def data_efficiencies(block: TargetComparison) -> Iterator[DataEfficiency]:
    """The closest rival first. There are none with one training size, or no recommendation."""
    advice = block.recommendation
    model, errors = advice.model, error_column(block.columns, "val")
    if not (block.smaller and model and errors and model in errors.cells):
        return
    seconds = {each.name: each.cost for each in block.models}
    ours, curve = errors.cells[model].estimate, error_curve(block, model)
    for rival in (name for name in errors.ranking if name != model):
        theirs = errors.cells[rival].estimate
        if not (goal := _error(block, theirs)):
            continue
        saved = 1 - _error(block, ours) / goal
        # As the table marks it, unless the recommendation rests on another score.
        tied = rival in advice.tied if errors is advice.column else ours.ties(theirs)
        size = _size_to_reach(curve, goal) if saved > 0 and not tied else None
        time, rival_time = seconds[model], seconds[rival]
        yield DataEfficiency(
            model,
            rival,
            saved,
            ours.gap(theirs).stderr / goal,
            tied,
            time / rival_time if time and rival_time else None,
            size / max(curve) if size else None,
            at_most=size == min(curve),
        )


def error_curve(block: TargetComparison, model: str) -> dict[int, float]:
    """Its validation error at each training size."""
    columns = {each.train_size or 0: error_column(each.columns, "val") for each in block.sizes}
    return {
        size: _error(block, column.cells[model].estimate)
        for size, column in columns.items()
        if column and model in column.ranking
    }


def _error(block: TargetComparison, estimate: Estimate) -> float:
    return 1 - estimate.value if block.target.classes else estimate.value


def _size_to_reach(curve: dict[int, float], goal: float) -> float:
    """Where the curve falls below `goal` for good, between sizes as a power law."""
    sizes = list(curve)
    above = [place for place, size in enumerate(sizes) if curve[size] > goal]
    if not above:
        return sizes[0]
    before, after = sizes[above[-1] : above[-1] + 2]
    errors = np.log([max(curve[after], np.finfo(float).tiny), curve[before]])
    return float(np.exp(np.interp(np.log(goal), errors, np.log([after, before]))))
