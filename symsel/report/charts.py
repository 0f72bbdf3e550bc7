"""Which figures a comparison has, and what is in each. Nothing here draws."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from symsel.core.prose import with_unit
from symsel.criteria.interface import Curve
from symsel.report.layout import ARROWS, score_name
from symsel.selection.columns import Column, error_columns, error_score, evidence_column
from symsel.selection.comparison import Comparison, TargetComparison
from symsel.selection.data_efficiency import error_curve


@dataclass(frozen=True)
class Point:
    model: str
    x: float
    y: float
    x_error: float | None
    y_error: float | None


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str
    points: Sequence[Point] = ()
    lines: Sequence[tuple[str, Curve]] = ()
    """Each with its model."""
    models: Sequence[str] = ()
    """All those of the comparison, whose order gives external models their colours."""
    ranked: bool = False
    """Whether y is only each point's place, from the top."""


@dataclass(frozen=True)
class Chart:
    name: str
    """Safe as a file's name, and unlike any other's."""
    title: str
    panels: Sequence[Panel]


def charts(comparison: Comparison, *, everything: bool = False) -> list[Chart]:
    found = [*_against_error(comparison, everything), *_curves(comparison), _learning(comparison)]
    found = [_ranking(comparison), _errors(comparison), _by_size(comparison), *found]
    models = list(dict.fromkeys(run.model for run in comparison.manifest.runs))
    named: dict[str, Chart] = {}
    for chart in (chart for chart in found if chart.panels):
        name = re.sub(r"[^a-z0-9]+", "-", chart.name.lower()).strip("-")[:80]
        while name in named:
            name += "-2"
        several = len(comparison.blocks) > 1
        panels = [replace(p, title=p.title * several, models=models) for p in chart.panels]
        named[name] = Chart(name, chart.title, panels)
    return list(named.values())


def _ranking(comparison: Comparison) -> Chart:
    """A screen has no error to plot against, so each model's gap to the best stands alone."""
    panels = []
    for block in comparison.blocks:
        if block.screened and (column := evidence_column(block.columns)) and column.ranking:
            estimates = {model: column.cells[model].estimate for model in column.ranking}
            best = estimates[column.ranking[0]]
            points = [
                Point(model, each.value - best.value, rank, each.gap(best).stderr, None)
                for rank, (model, each) in enumerate(estimates.items())
            ]
            label = "evidence less the best (nats)"
            panels.append(Panel(block.target.name, label, "", points=points, ranked=True))
    return Chart("screen", "Anchored evidence, per example", panels)


def _errors(comparison: Comparison) -> Chart:
    panels = []
    for block in comparison.blocks:
        for column in (*error_columns(block.columns, "val"), *error_columns(block.columns, "test")):
            # In the table's order, so that a model keeps its row from one panel to the next.
            finite = [(m, cell.estimate) for m, cell in column.cells.items() if m in column.ranking]
            points = [
                Point(model, each.value, row, each.stderr, None)
                for row, (model, each) in enumerate(finite)
            ]
            if points:
                label = _label(block, column)
                panels.append(Panel(block.target.name, label, "", points=points, ranked=True))
    return Chart("errors", "Errors, with their standard errors", panels)


def _by_size(comparison: Comparison) -> Chart:
    panels = []
    for block in (block for block in comparison.blocks if block.smaller):
        x_label, y_label = "training examples", _error_label(block)
        curves = {model.name: error_curve(block, model.name) for model in block.models}
        lines = [
            (
                model,
                Curve([*errors], [*errors.values()], x_label=x_label, y_label=y_label, log_x=True),
            )
            for model, errors in curves.items()
            if errors
        ]
        if lines:
            panels.append(Panel(block.target.name, x_label, y_label, lines=lines))
    return Chart("error-against-data", "Error against training size", panels)


def _against_error(comparison: Comparison, everything: bool) -> Iterator[Chart]:
    """One chart of all scores for a lone target; else one for each score, of all targets."""
    by_score: dict[str, list[Panel]] = defaultdict(list)
    for block in comparison.blocks:
        for column, truth in product(block.columns, error_columns(block.columns, "test")):
            wanted = everything or not (column.minor or column.criterion == "error")
            comparable = column is not truth and column.test_set in ("", truth.test_set)
            if wanted and comparable and (panel := _scatter(block, column, truth)).points:
                by_score[_name(block, column)].append(panel)
    if len(comparison.blocks) == 1:
        panels = [panel for panels in by_score.values() for panel in panels]
        yield Chart("scores-against-error", "Each score against test error", panels)
        return
    for score, panels in by_score.items():
        yield Chart(f"against-error-{score}", f"{score} against test error", panels)


def _scatter(block: TargetComparison, column: Column, truth: Column) -> Panel:
    points = []
    for model in (model for model in column.cells if model in truth.cells):
        x, y = truth.cells[model].estimate, column.cells[model].estimate
        if np.isfinite([x.value, y.value]).all():
            points.append(Point(model, x.value, y.value, x.stderr, y.stderr))
    return Panel(block.target.name, _label(block, truth), _label(block, column), points=points)


def _curves(comparison: Comparison) -> Iterator[Chart]:
    by_score: dict[str, list[Panel]] = defaultdict(list)
    for block in comparison.blocks:
        for column in block.columns:
            if lines := [
                (model, curve) for model, cell in column.cells.items() for curve in cell.curves
            ]:
                first = lines[0][1]
                panel = Panel(block.target.name, first.x_label, first.y_label, lines=lines)
                by_score[_name(block, column)].append(panel)
    for score, panels in by_score.items():
        curve = panels[0].lines[0][1]
        title = f"{score}: " + ("reliability" if curve.diagonal else f"by {curve.x_label}")
        yield Chart(f"curve-{score}", title, panels)


def _learning(comparison: Comparison) -> Chart:
    panels = []
    for block in comparison.blocks:
        target, y_label = block.target, _error_label(block)
        lines = [
            (
                model.name,
                Curve(
                    range(1, len(model.val_errors) + 1),
                    model.val_errors,
                    x_label="epoch",
                    y_label=y_label,
                ),
            )
            for model in block.models
            if model.val_errors
        ]
        if lines:
            panels.append(Panel(target.name, "epoch", y_label, lines=lines))
    return Chart("learning-curves", "Learning curves", panels)


def _error_label(block: TargetComparison) -> str:
    target = block.target
    return (
        "val error rate" if target.classes else with_unit(f"val {error_score(target)}", target.unit)
    )


def _name(block: TargetComparison, column: Column) -> str:
    return f"{column.where} {score_name(column, block.columns)}"


def _label(block: TargetComparison, column: Column) -> str:
    return f"{with_unit(_name(block, column), column.unit)} {ARROWS[column.better]}".strip()
