"""The comparison as JSON and CSV: every score, in full precision."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from symsel.report import wording
from symsel.selection.columns import Column
from symsel.selection.comparison import Comparison, TargetComparison
from symsel.selection.data_efficiency import data_efficiencies

FORMAT_VERSION = 1
CSV_FIELDS = (
    *("target", "model", "criterion", "score", "split", "value", "stderr", "unit", "better"),
    *(
        "preferred",
        "tied",
        "complete",
        "note",
        "reference",
        "parameters",
        "train_seconds",
        "recommended",
    ),
    *("targets_compared", "picks_best", "picks_best_or_tied", "rank_agreement"),
    *("train_size", "test_set", "cost_seconds", "agreement_test_set"),
)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Row = dict[str, Any]


def render_json(comparison: Comparison) -> str:
    blocks = [each for block in comparison.blocks for each in block.sizes]
    report = {
        "format_version": FORMAT_VERSION,
        "name": comparison.manifest.name,
        "summary": comparison.manifest.summary,
        "scores": [row for block in blocks for row in _scores(block, block.columns)],
        "recommended": [_recommendation(block) for block in blocks],
        "reference": [
            row | {"preferred": False}
            for block in blocks
            for row in _scores(block, block.reference)
        ],
        "worth": [
            {
                "target": block.target.name,
                **asdict(efficiency),
                "note": wording.efficiency_sentence(efficiency),
            }
            for block in comparison.blocks
            for efficiency in data_efficiencies(block)
        ],
        "agreement": list(_agreements(comparison)),
        "models": [row for block in blocks for row in _models(block)],
        "notes": comparison.manifest.notes,
        "gaps": [
            {"target": block.target.name, "note": gap} for block in blocks for gap in block.gaps
        ],
    }
    return json.dumps(report, indent=1, allow_nan=False) + "\n"


def render_csv(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, CSV_FIELDS, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for row in flat_rows(comparison):
        writer.writerow({field: csv_cell(value) for field, value in row.items()})
    return text.getvalue()


def flat_rows(comparison: Comparison) -> Iterator[Row]:
    # A row has room for one agreement, which is that with the first test set.
    agreements = {_score_of(row): row for row in reversed(list(_agreements(comparison)))}
    for block in (each for whole in comparison.blocks for each in whole.sizes):
        models = {row["model"]: row for row in _models(block)}
        reference = {_score_of(row): row["value"] for row in _scores(block, block.reference)}
        for row in _scores(block, block.columns):
            row |= models[row["model"]] | agreements.get(_score_of(row), {})
            row["reference"] = reference.get(_score_of(row))
            yield row | {"recommended": row["model"] == block.recommendation.model}
        # A reader of these rows alone must not take an unfinished comparison for a whole one.
        yield from ({"target": block.target.name, "note": gap} for gap in block.gaps)


def _scores(block: TargetComparison, columns: Sequence[Column]) -> Iterator[Row]:
    for column in columns:
        for model, cell in column.cells.items():
            yield {
                "target": block.target.name,
                "model": model,
                "criterion": column.criterion,
                "score": column.score,
                "split": column.split,
                "test_set": column.test_set or None,
                "value": _finite(cell.estimate.value),
                "stderr": _finite(cell.estimate.stderr),
                "unit": column.unit,
                "better": column.better,
                "preferred": cell.preferred,
                "tied": cell.tied,
                "complete": block.is_whole(column),
                "train_size": block.train_size,
            } | ({"note": cell.note} if cell.note else {})


def _agreements(comparison: Comparison) -> Iterator[Row]:
    for agreement in comparison.agreements:
        yield {
            "criterion": agreement.column.criterion,
            "score": agreement.column.score,
            "split": agreement.column.split,
            "test_set": agreement.column.test_set or None,
            "agreement_test_set": agreement.test_set or None,
            "targets_compared": agreement.targets,
            "picks_best": agreement.best,
            "picks_best_or_tied": agreement.best_or_tied,
            "rank_agreement": agreement.rank_agreement,
        }


def _models(block: TargetComparison) -> Iterator[Row]:
    for model in block.models:
        yield {
            "target": block.target.name,
            "model": model.name,
            "parameters": model.parameters,
            "train_seconds": model.seconds,
            "cost_seconds": model.cost,
            "seeds": model.seeds,
            "still_improving": model.improving,
            "train_size": block.train_size,
        }


def _recommendation(block: TargetComparison) -> Row:
    recommendation = block.recommendation
    return {
        "target": block.target.name,
        "model": recommendation.model,
        "by": recommendation.by,
        "split": recommendation.column.split if recommendation.column else None,
        "tied": recommendation.tied,
        "all_tie": recommendation.all_tie,
        "cheapest": recommendation.cheapest,
        "provisional": bool(recommendation.column and recommendation.caveats),
        "note": wording.sentence(block),
        "train_size": block.train_size,
    }


def _score_of(row: Row) -> tuple[str, ...]:
    return row["criterion"], row["score"], row["split"], row["test_set"]


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def csv_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
