"""What a table for people says, whatever it is written in."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from symsel.comparison.columns import Column
from symsel.comparison.study import TRIVIAL_PREDICTOR, Block, Comparison
from symsel.data.splits import SPLITS
from symsel.prose import duration, listing, plural, shared_format

ARROWS = {"lower": " ↓", "higher": " ↑", None: ""}
SPLIT_WORDS = {"train": "training", "val": "validation"}
ABSENT = "-"
TIED = "~"
TIE_LEGEND = "tied with it (within two standard errors)"
ARROW_LEGEND = "↓ lower is better, ↑ higher is better"


@dataclass(frozen=True)
class Entry:
    text: str
    preferred: bool = False
    tied: bool = False


@dataclass(frozen=True)
class TableColumn:
    split: str
    name: str
    unit: str
    entries: Sequence[Entry]


def heading(comparison: Comparison) -> str:
    manifest, spec = comparison.manifest, comparison.manifest.spec
    sizes = " / ".join(f"{manifest.examples[split]:,}" for split in SPLITS)
    return (
        f"{manifest.name}: {listing(spec['group'])} on {sizes} examples (train / val / test), "
        f"{plural(spec['training']['epochs'], 'epoch')}, {plural(len(spec['seeds']), 'seed')}"
    )


def title(block: Block) -> str:
    target = block.target
    described = f"{target.name}: {target.description}" if target.description else target.name
    return f"{described} ({target.unit})" if target.unit else described


def row_names(block: Block) -> list[str]:
    return [model.name for model in block.models] + [TRIVIAL_PREDICTOR] * bool(block.reference)


def table_columns(block: Block, *, everything: bool) -> list[TableColumn]:
    """Size and time, then the scores of each split."""
    blank = [Entry("")] * bool(block.reference)
    sizes = [Entry(f"{model.parameters:,}") for model in block.models]
    times = [Entry(ABSENT if m.seconds is None else duration(m.seconds)) for m in block.models]
    shown = [
        column
        for column in block.columns
        if everything or not column.minor or column is block.recommendation.column
    ]
    shown.sort(key=lambda column: SPLITS.index(column.split))
    return [
        TableColumn("", "size", "", sizes + blank),
        TableColumn("", "time", "", times + blank),
        *(_score_column(block, column, with_errors=everything) for column in shown),
    ]


def sentence(block: Block) -> str:
    """The recommendation, in one plain sentence."""
    recommendation, column = block.recommendation, block.recommendation.column
    caveats = "; ".join(recommendation.caveats)
    if column is None:
        return f"No recommendation for {block.target.name}: {caveats}."
    best, *others = column.ranking
    style = shared_format([cell.estimate.value for cell in column.cells.values()])
    values = {model: f"{cell.estimate.value:{style}}" for model, cell in column.cells.items()}
    measure = f"{SPLIT_WORDS[column.split]} {column.score}"
    value = f"{values[best]} {column.unit}".strip()
    if recommendation.tied:
        verb = "is" if len(recommendation.tied) == 1 else "are"
        tie = f"{listing(recommendation.tied)} {verb} tied with it"
        reason = f"it has the best {measure}, {value}, but {tie}"
    elif others:
        reason = f"its {measure} is {value}, against {values[others[0]]} for {others[0]}"
    else:
        reason = f"it is the only model with a {measure}, {value}"
    provisional = f" (provisional: {caveats})" if caveats else ""
    return f"Use {best} for {block.target.name}: {reason}{provisional}."


def notes(block: Block) -> list[str]:
    """The gaps, then what criteria remarked, even on scores that the table leaves out."""
    remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for column in block.columns:
        for model, cell in column.cells.items():
            if cell.note:
                remarks[f"{column.split} {column.score}", cell.note].append(model)
    lines = list(block.gaps)
    for (score, note), models in remarks.items():
        whose = "every model" if len(models) == len(block.models) else listing(models)
        lines.append(f"{score} of {whose}: {note}")
    return lines


def _score_column(block: Block, column: Column, *, with_errors: bool) -> TableColumn:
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
            other.cells[TRIVIAL_PREDICTOR] for other in block.reference if other.key == column.key
        )
        entries.append(Entry("".join(f"{cell.estimate.value:{style}}" for cell in trivial)))
    namesakes = {other.criterion for other in block.columns if other.score == column.score}
    name = f"{column.criterion}.{column.score}" if len(namesakes) > 1 else column.score
    # The title gives the target's unit, which can be wider than a column's numbers.
    unit = "" if column.unit == block.target.unit else column.unit
    return TableColumn(column.split, name + ARROWS[column.better], unit, entries)
