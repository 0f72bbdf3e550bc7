"""CSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError

SUFFIXES = (".csv", ".tsv")
DELIMITERS = "\t;|,"
"""A comma comes last, since beside any other it is probably within a number."""
SAMPLED_LINES = 200
SIGN = "[-+\N{MINUS SIGN}]?"
DECIMAL_COMMA = re.compile(SIGN + r"(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][-+]?\d+)?")
COMMA_THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
DOT_THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}(\.\d{3})+")
SPACED_THOUSANDS = re.compile(SIGN + r"[1-9]\d{0,2}([\s']\d{3})+([.,]\d*)?")


@dataclass(frozen=True)
class CsvTable:
    file: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """Where in the file each row is."""
    delimiter: str

    @classmethod
    def read(cls, file: Path) -> "CsvTable":
        try:
            with file.open(encoding="utf-8-sig", newline="") as stream:
                text = stream.readlines()
            delimiter = _delimiter(text[:SAMPLED_LINES])
            reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
            numbered = [(reader.line_num, _trimmed(row)) for row in reader]
        except UnicodeDecodeError as error:
            raise InputError(f"{file} is not UTF-8 text; save it as 'CSV UTF-8'") from error
        except csv.Error as error:
            problem = f"{error}; check its quotation marks"
            raise InputError(f"{file}: line {reader.line_num}: {problem}") from error
        except OSError as error:
            raise InputError(f"cannot read {file} ({error.strerror})") from error
        cells = {line: row for line, row in numbered if row}
        width = max(_usual_width(list(cells.values())), 2)
        # A title above the header fills fewer cells than the rows do.
        top = next((line for line, row in cells.items() if len(row) >= width), None)
        lines = [line for line in cells if top and line > top]
        if not (top and lines):
            raise InputError(f"{file} holds no table; it needs a header and two or more columns")
        header = [name.lstrip("# ") for name in cells[top]]
        if wide := next((line for line in lines if len(cells[line]) > len(header)), None):
            raise InputError(
                f"{file}: line {wide} has {len(cells[wide])} cells, and the header on line {top} "
                f"has {len(header)}; put quotes round any cell that holds '{delimiter}'"
            )
        rows = [cells[line] + [""] * (len(header) - len(cells[line])) for line in lines]
        return cls(file, header, rows, lines, delimiter)

    def text(self, name: str) -> NDArray[np.str_]:
        if self.header.count(name) > 1:
            raise InputError(f"{self.file} has two columns called '{name}'; rename one")
        place = self.header.index(name)
        return np.array([row[place] for row in self.rows], dtype=str)

    def values(self, name: str) -> NDArray[np.str_]:
        """A column, with its numbers written as Python reads them."""
        cells = [
            re.sub(r"[\s']", "", cell) if SPACED_THOUSANDS.fullmatch(cell) else cell
            for cell in self.text(name).tolist()
        ]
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


def _delimiter(lines: list[str]) -> str:
    """The first that divides most lines."""
    for delimiter in DELIMITERS:
        rows = [_trimmed(line.split(delimiter)) for line in lines]
        if _usual_width([row for row in rows if row]) > 1:
            return delimiter
    return ","


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
