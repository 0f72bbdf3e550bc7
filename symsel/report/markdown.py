"""The comparison as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator

from tabulate import tabulate

from symsel.comparison.study import Block, Comparison
from symsel.report import layout
from symsel.report.layout import Entry

# An underscore between two letters or digits is never emphasis, so `set_size` can stay as it is.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
TIED = "≈"
"""Two tildes in one paragraph would strike through what lies between them."""


def render(comparison: Comparison, *, everything: bool = False) -> str:
    legend = f"**Bold** is preferred, {TIED} is {layout.TIE_LEGEND}; {layout.ARROW_LEGEND}."
    parts = [part for block in comparison.blocks for part in _block(block, everything)]
    return "\n\n".join([f"## {_escape(layout.heading(comparison))}", *parts, legend]) + "\n"


def _block(block: Block, everything: bool) -> Iterator[str]:
    yield f"### {_escape(layout.title(block))}"
    columns = layout.table_columns(block, everything=everything)
    headers = [
        _escape(f"{column.split} {column.name}" + (f" ({column.unit})" if column.unit else ""))
        for column in columns
    ]
    rows = [
        [_escape(name), *(_mark(column.entries[row]) for column in columns)]
        for row, name in enumerate(layout.row_names(block))
    ]
    alignment = ["left", *["right"] * len(columns)]
    yield tabulate(rows, ["model", *headers], "pipe", disable_numparse=True, colalign=alignment)
    yield from (f"Note: {_escape(note)}" for note in layout.notes(block))
    yield _escape(layout.sentence(block))


def _mark(entry: Entry) -> str:
    if entry.preferred:
        return f"**{entry.text}**"
    return f"{TIED} {entry.text}" if entry.tied else entry.text


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
