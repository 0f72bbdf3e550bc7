"""What the tables for people say, whatever they are written in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from symsel.core.fields import Field
from symsel.core.prose import duration, shared_format, with_unit
from symsel.core.splits import SPLITS
from symsel.selection.columns import Column, error_columns
from symsel.selection.comparison import Comparison, TargetComparison

ARROWS = {"lower": "↓", "higher": "↑", None: ""}
ABSENT = "-"
TRIVIAL = "trivial"
PLAIN_KIND = Field("").kind


@dataclass(frozen=True)
class Entry:
    text: str
    preferred: bool = False
    tied: bool = False


@dataclass(frozen=True)
class TableColumn:
    group: str
    """A heading that neighbouring columns may share: the split, or the test set."""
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
    times = [Entry(ABSENT if m.cost is None else duration(m.cost)) for m in block.models]
    shown = [
        c for c in block.columns if everything or not c.minor or c is block.recommendation.column
    ]
    test_sets = list(dict.fromkeys(column.test_set for column in shown))
    shown.sort(key=lambda column: (SPLITS.index(column.split), test_sets.index(column.test_set)))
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
            for errors in error_columns(each.columns, split):
                entries = _score_column(each, errors, with_errors=False).entries[: len(each.models)]
                heading = f"{errors.score}{ARROWS[errors.better]}"
                columns.append(TableColumn(errors.where, f"{each.train_size:,}", heading, entries))
    groups = [column.group for column in columns]
    columns.sort(key=lambda column: groups.index(column.group))
    rows = [model.name for model in block.models]
    return Table(f"Is it worth it? {block.target.name} by training size", "model", rows, columns)


def agreement_tables(comparison: Comparison, *, everything: bool) -> Iterator[Table]:
    """One for each test set."""
    shown = [row for row in comparison.agreements if everything or not row.column.minor]
    every_column = [column for block in comparison.blocks for column in block.columns]
    for test_set in dict.fromkeys(row.test_set for row in shown):
        rows = [row for row in shown if row.test_set == test_set]
        rows.sort(key=lambda row: SPLITS.index(row.column.split))
        taus = (row.rank_agreement for row in rows)
        texts = {
            "picks the best": [f"{row.best} of {row.targets}" for row in rows],
            "or one tied with it": [f"{row.best_or_tied} of {row.targets}" for row in rows],
            "rank agreement": [ABSENT if tau is None else f"{tau:z.2f}" for tau in taus],
        }
        named = f" on {test_set}" if test_set else ""
        yield Table(
            f"Does each score pick the model with the lowest test error{named}?",
            "score",
            [f"{row.column.where} {score_name(row.column, every_column)}" for row in rows],
            [TableColumn("", name, "", list(map(Entry, cells))) for name, cells in texts.items()],
        )


def title(block: TargetComparison) -> str:
    target = block.target
    described = f"{target.name}: {target.description}" if target.description else target.name
    kind = "" if target.kind == PLAIN_KIND else f", {target.kind}"
    return with_unit(described, target.unit) + kind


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
        column.where, score_name(column, block.columns) + ARROWS[column.better], unit, entries
    )
