"""The comparison as plain-text tables, at most 100 columns wide."""

import textwrap
from collections.abc import Iterator

from tabulate import tabulate

from symsel.core.prose import printable
from symsel.report import wording
from symsel.report.document import Section, sections
from symsel.report.layout import Entry, Table
from symsel.selection.comparison import Comparison

WIDTH = 100
PREFERRED, TIED = "*", "~"
BOLD, BOLD_GREEN, GREEN, RESET = "\x1b[1m", "\x1b[1;32m", "\x1b[32m", "\x1b[0m"


def render(comparison: Comparison, *, everything: bool = False, colour: bool = False) -> str:
    more = (
        "± is one standard error."
        if everything
        else "'symsel report --all' adds the lesser scores."
    )
    if comparison.manifest.command == "screen":
        more = "'symsel run SPEC --best 3' trains the best three."
    legend = _wrap(f"{wording.legend(comparison, preferred=PREFERRED, tied=TIED)} {more}")
    parts = (
        "\n".join(_section(part, colour)) for part in sections(comparison, everything=everything)
    )
    return "\n\n".join([_wrap(wording.heading(comparison)), *parts, legend]) + "\n"


def _section(section: Section, colour: bool) -> Iterator[str]:
    table = section.table
    yield _paint(_wrap(table.title), BOLD, colour)
    yield "\n\n".join(_tabulate(part, colour) for part in table.parts(_width, WIDTH))
    yield from map(_wrap, section.paragraphs)


def _width(table: Table) -> int:
    return max(map(len, _tabulate(table, colour=False).splitlines()))


def _tabulate(table: Table, colour: bool) -> str:
    columns = table.columns
    heads = [
        ("", table.corner, ""),
        *((column.group, column.name, column.unit) for column in columns),
    ]
    # The header goes in as rows, because tabulate pads real headers by two columns each.
    header = [list(map(printable, line)) for line in zip(*heads, strict=True) if any(line)]
    body = [
        [printable(name), *(_mark(column.entries[row], colour) for column in columns)]
        for row, name in enumerate(table.rows)
    ]
    alignment = ["left", *["right"] * len(columns)]
    lines = tabulate(
        header + body, tablefmt="plain", disable_numparse=True, colalign=alignment
    ).splitlines()
    lines.insert(len(header), "─" * max(map(len, lines[: len(header)])))
    return "\n".join(lines)


def _mark(entry: Entry, colour: bool) -> str:
    if entry.preferred:
        return _paint(PREFERRED + entry.text, BOLD_GREEN, colour)
    return _paint(TIED + entry.text, GREEN, colour) if entry.tied else entry.text


def _paint(text: str, style: str, colour: bool) -> str:
    return f"{style}{text}{RESET}" if colour else text


def _wrap(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, break_on_hyphens=False)
