"""CSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError

SUFFIXES = (".csv", ".tsv")
DELIMITERS = "\t;|,"
"""A comma comes last, since beside any other it is probably within a number."""
SAMPLED_LINES = 200
MOST_TITLES = 8
LONGEST_CELL = 2**27
"""A cell may hold a whole CIF file."""
MARKS = re.compile(r"[,\s']")
SIGN = "[-+\N{MINUS SIGN}]?"
NUMBER_START = re.compile(SIGN + r"\.?\d")
DECIMAL_COMMA = re.compile(SIGN + r"(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
COMMA_THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
DOT_THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}(\.\d{3})+")
SPACED_THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?")


@dataclass(frozen=True, eq=False)
class CsvTable:
    file: Path
    header: list[str]
    rows: NDArray[np.object_]
    """(rows, columns) The cells' text."""
    lines: list[int]
    """Where in the file each row is."""
    delimiter: str
    header_line: int = 1
    title_width: int = 0
    """How many cells the row above the header has."""

    @classmethod
    def read(cls, file: Path) -> "CsvTable":
        cells, counts, lines, delimiter = _parse(file)
        row_of = np.repeat(np.arange(len(counts)), counts)
        columns = np.arange(len(cells)) - (np.cumsum(counts) - counts)[row_of]
        filled = cells != ""
        cells, row_of, columns = cells[filled], row_of[filled], columns[filled]
        widths = np.zeros(len(counts), dtype=np.int64)
        np.maximum.at(widths, row_of, columns + 1)
        used = np.flatnonzero(widths)
        if len(used) < 2 or (top := _titles(widths, used, cells)) == len(used) - 1:
            raise InputError(f"{file} holds no table; it needs a header and rows below it")
        title_width = int(widths[used[top - 1]]) if top else 0
        used, width = used[top:], widths[used[top]]
        if len(wide := used[widths[used] > width]):
            raise InputError(
                f"{file}: line {lines[wide[0]]} has {widths[wide[0]]} cells, and the header on "
                f"line {lines[used[0]]} has {width}; put quotes round any cell that holds "
                f"'{delimiter}'"
            )
        grid, below = np.full((len(counts), width), "", dtype=object), row_of >= used[0]
        grid[row_of[below], columns[below]] = cells[below]
        header = [name.lstrip("# ") for name in grid[used[0]]]
        top, *rest = lines[used].tolist()
        return cls(file, header, grid[used[1:]], rest, delimiter, top, title_width)

    def with_header(self, names: list[str]) -> "CsvTable":
        """For a file that has none, so that its first line is a row."""
        if self.title_width > 1:
            raise InputError(
                f"{self.file}: line {self.header_line} has {len(self.header)} cells, and the "
                f"header above it has {self.title_width}; name every column, and put quotes round "
                f"any cell that holds '{self.delimiter}'"
            )
        rows = np.vstack([np.array(self.header, dtype=object), self.rows])
        return replace(self, header=names, rows=rows, lines=[self.header_line, *self.lines])

    def text(self, name: str) -> NDArray[np.str_]:
        if self.header.count(name) > 1:
            raise InputError(f"{self.file} has two columns called '{name}'; rename one")
        return self.rows[:, self.header.index(name)].astype(str)

    def values(self, name: str) -> NDArray[np.str_]:
        """A column, with its numbers written as Python reads them."""
        text = self.text(name)
        marked = MARKS.search("".join(cells := text.tolist()))
        if not marked and (self.delimiter != ";" or not all(map(_may_be_grouped, cells))):
            return text
        cells = [re.sub(r"[\s']", "", c) if SPACED_THOUSANDS.fullmatch(c) else c for c in cells]
        if self._has_decimal_commas(name, cells):
            grouped, plain = (DOT_THOUSANDS, DECIMAL_COMMA), str.maketrans(",", ".", ".")
        else:
            grouped, plain = (COMMA_THOUSANDS, COMMA_THOUSANDS), str.maketrans("", "", ",")
        return np.array(
            [c.translate(plain) if any(form.fullmatch(c) for form in grouped) else c for c in cells]
        )

    def _has_decimal_commas(self, name: str, cells: list[str]) -> bool:
        commas = [cell for cell in cells if "," in cell and DECIMAL_COMMA.fullmatch(cell)]
        dots = [cell for cell in cells if "." in cell and not DECIMAL_COMMA.fullmatch(cell)]
        surely_commas = any(not COMMA_THOUSANDS.fullmatch(cell) for cell in commas)
        surely_dots = any(not DOT_THOUSANDS.fullmatch(cell) for cell in dots)
        if surely_commas and surely_dots:
            # Typed by several hands: 1.234 may mean either, and any other number only one thing.
            doubtful = [cell for cell in dots if DOT_THOUSANDS.fullmatch(cell)]
        elif surely_commas or surely_dots:
            return surely_commas
        elif self.delimiter == ";":
            doubtful = dots if commas or self._others_have_commas() else []
        else:
            doubtful = commas
        if doubtful:
            raise InputError(
                f"{self.file}: line {self.lines[cells.index(doubtful[0])]}: the mark in "
                f"{name} = {doubtful[0]} may be for decimals or for thousands; save the column "
                "with one decimal mark and no thousands separator"
            )
        return bool(commas)

    def _others_have_commas(self) -> bool:
        cells = (cell for row in islice(self.rows, SAMPLED_LINES) for cell in row)
        return any(map(DECIMAL_COMMA.fullmatch, cells))


def _may_be_grouped(cell: str) -> bool:
    return "." not in cell or bool(DOT_THOUSANDS.fullmatch(cell))


def _parse(file: Path) -> tuple[NDArray[np.object_], NDArray[np.int64], NDArray[np.int64], str]:
    """All cells end to end, each row's number of cells and its line, and the delimiter."""
    cells: list[str] = []
    counts, lines = [], []
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    try:
        with file.open(encoding="utf-8-sig", newline="") as stream:
            sample = list(islice(stream, SAMPLED_LINES))
            delimiter = _delimiter(sample)
            reader = csv.reader(
                chain(sample, stream), delimiter=delimiter, skipinitialspace=True, strict=True
            )
            for row in reader:
                cells += row
                counts.append(len(row))
                lines.append(reader.line_num)
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        problem = f"{error}; check its quotation marks"
        raise InputError(f"{file}: line {reader.line_num}: {problem}") from error
    except OSError as error:
        raise InputError(f"cannot read {file} ({error.strerror})") from error
    stripped = np.fromiter(map(str.strip, cells), dtype=object, count=len(cells))
    return stripped, np.array(counts, dtype=np.int64), np.array(lines, dtype=np.int64), delimiter


def _titles(widths: NDArray[np.int64], used: NDArray[np.int64], cells: NDArray[np.object_]) -> int:
    """How many of the rows in use lie above the header. A title fills fewer cells than they do."""
    if widths.max() > 1:
        return int(np.argmax(widths[used] >= max(_usual(widths[used].tolist()), 2)))
    # Above a lone column, only an empty row tells a title from a header with a gap below it.
    words = len(list(takewhile(lambda cell: not NUMBER_START.match(cell), cells[:MOST_TITLES])))
    gaps = np.flatnonzero(np.diff(used[:words]) > 1)
    return int(gaps[-1]) + 1 if len(gaps) and words < MOST_TITLES else 0


def _delimiter(sample: list[str]) -> str:
    """The one that cuts through no quoted text, and under which the table starts soonest.

    `csv.Sniffer` takes decimal commas for delimiters, and gives up on a table with a title.
    """
    texts = [text for line in sample if (text := line.strip())]
    numbers = [text for text in texts[1:] if DECIMAL_COMMA.fullmatch(text) or text.isdecimal()]
    if numbers == texts[1:] and not set("".join(texts[:1])) & set(DELIMITERS):
        return "\t"  # One column, in which any commas are within numbers.
    ranks = {}
    for delimiter in DELIMITERS:
        rows = list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))
        widths = [
            max(place + 1 if c.strip() else 0 for place, c in enumerate(row or [""]))
            for row in rows
        ]
        filled = [(place, width) for place, width in enumerate(widths) if width]
        if (usual := _usual([width for _, width in filled])) > 1:
            cut = sum(any(cell.count('"') % 2 for cell in row) for row in rows)
            starts = (
                at for (at, width), (_, below) in pairwise(filled) if width >= usual and below > 1
            )
            ranks[delimiter] = cut, next(starts, len(rows))
    return min(ranks, key=ranks.__getitem__, default=",")


def _usual(widths: list[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)
