"""The comparison as plain-text tables, at most 100 columns wide."""

import textwrap
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from symsel.comparison.study import Block, Comparison
from symsel.report import layout
from symsel.report.layout import Entry, TableColumn

WIDTH = 100
PREFERRED = "*"
BOLD, BOLD_GREEN, GREEN, RESET = "\x1b[1m", "\x1b[1;32m", "\x1b[32m", "\x1b[0m"


def render(comparison: Comparison, *, everything: bool = False, colour: bool = False) -> str:
    legend = f"{PREFERRED} preferred, {layout.TIED} {layout.TIE_LEGEND}; {layout.ARROW_LEGEND}"
    more = "± one standard error" if everything else "'symsel report --all' adds the lesser scores"
    blocks = ("\n".join(_block(block, everything, colour)) for block in comparison.blocks)
    return "\n\n".join([_wrap(layout.heading(comparison)), *blocks, f"{legend}\n{more}"]) + "\n"


def _block(block: Block, everything: bool, colour: bool) -> Iterator[str]:
    yield _paint(_wrap(layout.title(block)), BOLD, colour)
    names = layout.row_names(block)
    shown: list[TableColumn] = []
    # Columns that do not fit go on in another table below.
    for column in layout.table_columns(block, everything=everything):
        wider = _table(names, [*shown, column], colour=False)
        if shown and max(map(len, wider.splitlines())) > WIDTH:
            yield _table(names, shown, colour) + "\n"
            shown = []
        shown.append(column)
    yield _table(names, shown, colour)
    yield from (_wrap(f"Note: {note}") for note in layout.notes(block))
    yield _wrap(layout.sentence(block))


def _table(names: Sequence[str], columns: Sequence[TableColumn], colour: bool) -> str:
    heads = [[column.split, column.name, column.unit] for column in columns]
    rows: list[list[str]] = [
        [first, *line]
        for first, line in zip(("", "model", ""), zip(*heads, strict=True), strict=True)
        if any(line)
    ]
    header_lines = len(rows)
    for row, name in enumerate(names):
        rows.append([name, *(_mark(column.entries[row], colour) for column in columns)])
    # The header goes in as rows, because tabulate pads real headers by two columns each.
    lines = tabulate(
        [
            [_printable(cell) if row < header_lines else cell for cell in cells]
            for row, cells in enumerate(rows)
        ],
        tablefmt="plain",
        disable_numparse=True,
        colalign=["left", *["right"] * len(columns)],
    ).splitlines()
    lines.insert(header_lines, "─" * max(map(len, lines[:header_lines])))
    return "\n".join(lines)


def _mark(entry: Entry, colour: bool) -> str:
    if entry.preferred:
        return _paint(PREFERRED + entry.text, BOLD_GREEN, colour)
    return _paint(layout.TIED + entry.text, GREEN, colour) if entry.tied else entry.text


def _paint(text: str, style: str, colour: bool) -> str:
    return f"{style}{text}{RESET}" if colour else text


def _wrap(text: str) -> str:
    return textwrap.fill(_printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _printable(text: str) -> str:
    """Names come from data and plugins, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
