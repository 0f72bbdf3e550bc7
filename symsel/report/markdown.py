"""The comparison as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterator

from tabulate import tabulate

from symsel.core.prose import printable, with_unit
from symsel.report import wording
from symsel.report.document import Section, sections
from symsel.report.layout import Entry
from symsel.selection.comparison import Comparison

# An underscore between two letters or digits is never emphasis, so `set_size` can stay as it is.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
TIED = "≈"
"""Two tildes in one paragraph would strike through what lies between them."""


def render(comparison: Comparison, *, everything: bool = False) -> str:
    parts = [
        part
        for section in sections(comparison, everything=everything)
        for part in _section(section)
    ]
    legend = wording.legend(comparison, preferred="**Bold**", tied=TIED)
    return "\n\n".join([f"## {_escape(wording.heading(comparison))}", *parts, legend]) + "\n"


def _section(section: Section) -> Iterator[str]:
    table = section.table
    yield f"### {_escape(table.title)}"
    headers = [
        _escape(with_unit(f"{column.group} {column.name}", column.unit)) for column in table.columns
    ]
    rows = [
        [_escape(name), *(_mark(column.entries[row]) for column in table.columns)]
        for row, name in enumerate(table.rows)
    ]
    alignment = ["left", *["right"] * len(headers)]
    yield tabulate(
        rows, [table.corner, *headers], "pipe", disable_numparse=True, colalign=alignment
    )
    yield from map(_escape, section.paragraphs)


def _mark(entry: Entry) -> str:
    if entry.preferred:
        return f"**{entry.text}**"
    return f"{TIED} {entry.text}" if entry.tied else entry.text


def _escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text).strip())
