"""What the tables for people say, whatever they are written in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from symsel.core.prose import duration, shared_format, with_unit
from symsel.core.splits import SPLITS
from symsel.selection.columns import Column, error_column
from symsel.selection.comparison import Comparison, TargetComparison

ARROWS = {"lower": "↓", "higher": "↑", None: ""}
ABSENT = "-"
TRIVIAL = "trivial"


@dataclass(frozen=True)
class Entry:
    text: str
    preferred: bool = False
    tied: bool = False


@dataclass(frozen=True)
class TableColumn:
    group: str
    """A heading that neighbouring columns may share: the split."""
    name: str
    unit: str
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Table:
    title: str
    corner: str
    rows: Sequence[str]
    columns: Sequence[TableColumn]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each group heading with how many columns it covers; none if no column has one."""
        groups = [column.group for column in self.columns]
        return [(group, len(list(run))) for group, run in groupby(groups)] if any(groups) else []

    def parts(self, width: Callable[["Table"], int], limit: int) -> Iterator["Table"]:
        """Columns that do not fit within `limit` go on in another table with the same rows."""
        shown: list[TableColumn] = []
        for column in self.columns:
            if shown and width(replace(self, columns=[*shown, column])) > limit:
                yield replace(self, columns=shown)
                shown = []
            shown.append(column)
        yield replace(self, columns=shown)


def score_table(block: TargetComparison, *, everything: bool) -> Table:
    """Size and time, then the scores of each split."""
    blank = [Entry("")] * bool(block.reference)
    sizes = [Entry(ABSENT if m.parameters is None else f"{m.parameters:,}") for m in block.models]
    times = [Entry(ABSENT if m.seconds is None else duration(m.seconds)) for m in block.models]
    shown = [
        c for c in block.columns if everything or not c.minor or c is block.recommendation.column
    ]
    shown.sort(key=lambda column: SPLITS.index(column.split))
    columns = [
        *(
            TableColumn("", name, "", entries + blank)
            for name, entries in (("size", sizes), ("time", times))
            if any(entry.text != ABSENT for entry in entries)
        ),
        *(
            _score_column(block, column, with_errors=everything or block.screened)
            for column in shown
        ),
    ]
    rows = [model.name for model in block.models] + [TRIVIAL] * len(blank)
    return Table(title(block), "model", rows, columns)


def size_table(block: TargetComparison) -> Table:
    """The error at each training size."""
    columns = []
    for split in ("val", "test"):
        for each in block.sizes:
            if errors := error_column(each.columns, split):
                entries = _score_column(each, errors, with_errors=False).entries[: len(each.models)]
                heading = f"{errors.score}{ARROWS[errors.better]}"
                columns.append(TableColumn(split, f"{each.train_size:,}", heading, entries))
    rows = [model.name for model in block.models]
    return Table(f"Is it worth it? {block.target.name} by training size", "model", rows, columns)


def agreement_table(comparison: Comparison, *, everything: bool) -> Table | None:
    shown = [row for row in comparison.agreements if everything or not row.column.minor]
    if not shown:
        return None
    shown.sort(key=lambda row: SPLITS.index(row.column.split))
    every_column = [column for block in comparison.blocks for column in block.columns]
    texts = {
        "picks the best": [f"{row.best} of {row.targets}" for row in shown],
        "or one tied with it": [f"{row.best_or_tied} of {row.targets}" for row in shown],
        "rank agreement": [f"{row.rank_agreement:z.2f}" for row in shown],
    }
    return Table(
        "Does each score pick the model with the lowest test error?",
        "score",
        [f"{row.column.split} {score_name(row.column, every_column)}" for row in shown],
        [TableColumn("", name, "", list(map(Entry, cells))) for name, cells in texts.items()],
    )


def title(block: TargetComparison) -> str:
    target = block.target
    described = f"{target.name}: {target.description}" if target.description else target.name
    return with_unit(described, target.unit)


def score_name(column: Column, others: Sequence[Column]) -> str:
    """With its criterion where that is needed to tell it from another."""
    namesakes = {other.criterion for other in others if other.score == column.score}
    return f"{column.criterion}.{column.score}" if len(namesakes) > 1 else column.score


def _score_column(block: TargetComparison, column: Column, *, with_errors: bool) -> TableColumn:
    cells = [column.cells.get(model.name) for model in block.models]
    style = shared_format([cell.estimate.value for cell in cells if cell])
    entries = []
    for cell in cells:
        if cell is None:
            entries.append(Entry(ABSENT))
            continue
        error = cell.estimate.stderr if with_errors else None
        text = f"{cell.estimate.value:{style}}" + ("" if error is None else f" ± {error:{style}}")
        entries.append(Entry(text, cell.preferred, cell.tied))
    if block.reference:
        trivial = (
            other.cells[block.trivial_predictor]
            for other in block.reference
            if other.key == column.key
        )
        entries.append(Entry("".join(f"{cell.estimate.value:{style}}" for cell in trivial)))
    # The title gives the target's unit, which can be wider than a column's numbers.
    unit = "" if column.unit == block.target.unit else column.unit
    return TableColumn(
        column.split, score_name(column, block.columns) + ARROWS[column.better], unit, entries
    )
