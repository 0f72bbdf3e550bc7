"""The comparison as booktabs tables, ready to paste."""

import re
from collections.abc import Iterator, Sequence

from symsel.core.prose import printable
from symsel.report import wording
from symsel.report.document import Section, sections
from symsel.report.layout import Entry, Table
from symsel.selection.comparison import Comparison

LETTERS_IN_A_LINE = 92
"""What fits the article class's text at the size that the tables use."""
ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    # After a line break, these two would be read as its arguments.
    | {letter: f"{{{letter}}}" for letter in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r'\texttt{"}',
        "↓": r"$\downarrow$",
        "↑": r"$\uparrow$",
        "±": r"$\pm$",
        "≈": r"$\approx$",
    }
)


def render(comparison: Comparison, *, everything: bool = False) -> str:
    parts = sections(comparison, everything=everything)
    preface = (
        f"{wording.heading(comparison)}. {wording.legend(comparison, preferred='Bold', tied='≈')}"
    )
    tables = ("\n".join(_section(part, preface if part is parts[0] else "")) for part in parts)
    return "\n\n".join([r"% Needs \usepackage{booktabs}.", *tables]) + "\n"


def _section(section: Section, preface: str) -> Iterator[str]:
    table = section.table
    title = table.title if table.title.endswith("?") else f"{table.title}."
    remarks = (f"{remark.removesuffix('.')}." for remark in section.paragraphs)
    yield r"\begin{table}[htbp]"
    yield r"\centering\scriptsize\setlength{\tabcolsep}{2pt}"
    yield rf"\caption{{{_escape(' '.join([title, *remarks, preface]).strip())}}}"
    for part in table.parts(_width, LETTERS_IN_A_LINE):
        yield r"\par\smallskip"
        yield from _tabular(part)
    yield r"\end{table}"


def _width(table: Table) -> int:
    widths = (1 + max(len(column.name), *map(_letters, column.entries)) for column in table.columns)
    return max(map(len, table.rows)) + sum(widths)


def _letters(entry: Entry) -> int:
    """Signs and bold type are wider than digits."""
    return len(entry.text) + 2 * entry.tied + 3 * ("±" in entry.text)


def _tabular(table: Table) -> Iterator[str]:
    columns = table.columns
    yield rf"\begin{{tabular}}{{@{{}}l{'r' * len(columns)}@{{}}}}"
    yield r"\toprule"
    spans, rules, start = [""], "", 2
    for group, count in table.spans:
        spans.append(rf"\multicolumn{{{count}}}{{c}}{{{_escape(group)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + count - 1}}}" * bool(group)
        start += count
    if rules:
        yield _row(spans) + rules
    yield _row([table.corner, *(_escape(column.name) for column in columns)])
    if any(column.unit for column in columns):
        yield _row(["", *(_escape(column.unit) for column in columns)])
    yield r"\midrule"
    for row, name in enumerate(table.rows):
        yield _row([_escape(name), *(_mark(column.entries[row]) for column in columns)])
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _mark(entry: Entry) -> str:
    text = re.sub(r"^-(?=\w)", "$-$", _escape(entry.text))
    if entry.preferred:
        return rf"\textbf{{{text}}}"
    return rf"$\approx$\,{text}" if entry.tied else text


def _escape(text: str) -> str:
    # Two hyphens would join into a dash.
    return re.sub("-(?=-)", "-{}", printable(text).translate(ESCAPES))
