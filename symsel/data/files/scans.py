"""Point clouds as scanners and spreadsheets write them: lists of points, LAS and PCD."""

import csv
import re
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import describe
from symsel.core.numerals import to_array, to_number
from symsel.data.files.record import Record
from symsel.data.files.shapes import further_columns, grouped_columns

MOST_HEADER_LINES = 20
AXIS = re.compile(
    r"(?i)(?:(?:pos|position|coord|point)s?[ _.]?)?([xyz])(?:\s*[\[(].*|_?(m|mm|coord))?"
)
STRUCTURE_COLUMN = re.compile(
    r"(?i)id|(frame|mol|molecule|structure|shape|cloud|sample)(_?(id|name))?"
)
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A).*|^```.*")
"""A spreadsheet's errors start with # too."""
ELEMENT_COLUMNS = ("element", "species", "symbol", "atom")


def read_points(lines: Iterator[str]) -> Iterator[Record]:
    """The columns that a header calls x, y and z, or else the first three."""
    header, rows = _table(lines)
    if not rows:
        return
    width = min(map(len, rows))
    table = [np.array(column) for column in zip(*rows, strict=False)]
    # R and pandas leave the index out of the header, or give it no name.
    names = [""] * (width - len(header)) + header if header else []
    if not (axes := _axes(names)):
        yield _unnamed(table)
        return
    positions = np.column_stack([to_array(table[place].tolist()) for place in axes])
    named = enumerate(zip(names, table, strict=False))
    columns = {name: column for place, (name, column) in named if name and place not in axes}
    element = next((name for name in columns if name.lower() in ELEMENT_COLUMNS), None)
    labels = columns.pop(element) if element else None
    yield from _structures(positions, labels, columns)


def _table(lines: Iterator[str]) -> tuple[list[str], list[list[str]]]:
    header: list[str] = []
    rows: list[list[str]] = []
    skipped = 0
    for number, line in enumerate(lines, start=1):
        if not rows and _axes(cells := _cells(line.lstrip("#/ "))):
            header = cells
            continue
        cells = _cells(COMMENT.sub("", line))
        if header and not rows and not any(map(_is_number, cells)):
            continue  # A row of units.
        if len(cells) >= max(len(header), 3) and (header or _is_number(cells[0])):
            rows.append(cells)
        elif any(cells) and (rows or (skipped := skipped + 1) > MOST_HEADER_LINES):
            raise ValueError(
                f"line {number} should be a point's x, y and z, not '{line.strip()[:40]}'"
            )
    numbered = rows and rows[0] == [str(place) for place in range(len(rows[0]))]
    if numbered and not header and all("." in row[0] for row in rows[1:]):
        del rows[0]  # The header that pandas gives to columns with no names.
    return header, [row for row in rows if any(row)]


def _cells(text: str) -> list[str]:
    text = text.rstrip("\r\n")
    if ";" in text:
        delimiter, text = ";", text.replace(",", ".")  # Those commas are decimal marks.
    elif "," in text and (", " in text or len(text.split()) < 3 or not text[-1].isdigit()):
        delimiter = ","
    else:
        delimiter, text = "\t" if "\t" in text and " " not in text else " ", text.replace(",", ".")
        text = " ".join(text.split()) if delimiter == " " else text
    try:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"it is no list of points ({error})") from error
    return [cell.strip() for cell in cells]


def _is_number(cell: str) -> bool:
    try:
        to_number(cell)
    except ValueError:
        return False
    return True


def _axes(names: list[str]) -> list[int]:
    matches = [AXIS.fullmatch(name) for name in names]
    # Beside x, y and z, a capital Z is an atomic number.
    places = {m[1]: place for place, m in reversed(list(enumerate(matches))) if m}
    found = [places.get(axis, places.get(axis.upper())) for axis in "xyz"]
    return [] if None in found else [place for place in found if place is not None]


def _unnamed(table: list[NDArray[np.str_]]) -> Record:
    table = [column for column in table if (column != "").any()]
    first, notes = to_array(table[0].tolist()), []
    if len(table) > 3 and len(first) > 3 and first[0] in (0, 1) and (np.diff(first) == 1).all():
        table, notes = table[1:], ["A first column that numbers the points is not taken for x."]
    if len(table) < 3:
        raise ValueError("it has fewer than three columns; give each point's x, y and z")
    positions = np.column_stack([to_array(column.tolist()) for column in table[:3]])
    others = grouped_columns({f"column{at}": each for at, each in enumerate(table[3:], start=4)})
    if others and all(column.dtype.kind == "f" for column in others.values()):
        others = further_columns(np.column_stack(list(others.values())))
    return Record(positions, point_keys=others, notes=notes)


def _structures(
    positions: NDArray[np.float64],
    labels: NDArray[np.str_] | None,
    columns: dict[str, NDArray[Any]],
) -> Iterator[Record]:
    """One, unless a column such as `molecule_id` says which structure each point belongs to."""
    repeating = (n for n, column in columns.items() if 2 * len(set(column.tolist())) <= len(column))
    by = next(filter(STRUCTURE_COLUMN.fullmatch, repeating), None)
    names = columns.pop(by) if by else np.full(len(positions), "")
    _, firsts, places = np.unique(names, return_index=True, return_inverse=True)
    values = grouped_columns(columns)
    shared = {n for n, each in values.items() if by and np.array_equal(each, each[firsts[places]])}
    groups = np.split(places.argsort(kind="stable"), np.cumsum(np.bincount(places))[:-1])
    for rows in sorted(groups, key=lambda rows: rows[0]):
        record = Record(positions[rows], None if labels is None else labels[rows].tolist())
        record.name = str(names[rows[0]])
        for name, each in values.items():
            if name in shared:
                record.keys[name] = each[rows[0]] if each.ndim > 1 else each[rows[0]].item()
            else:
                record.point_keys[name] = each[rows]
        yield record


def read_las(stream: BinaryIO) -> Record:
    laspy = _library("laspy", "LAS")
    try:
        scan = laspy.read(stream, closefd=False)
    except Exception as error:  # Its decompressors have errors of their own.
        raise ValueError(f"it is no valid LAS file ({describe(error)})") from error
    if len(scan.points) < scan.header.point_count:
        raise ValueError("it has fewer points than it promises; the file is cut short")
    names = [name for name in scan.point_format.dimension_names if name not in "XYZ"]
    filled = {name: values for name in names if (values := np.array(scan[name])).any()}
    return Record(np.array(scan.xyz), point_keys=filled)


def read_pcd(stream: BinaryIO) -> Record:
    pypcd4 = _library("pypcd4", "PCD")
    try:
        scan = pypcd4.PointCloud.from_fileobj(stream)
        data = np.atleast_1d(scan.pc_data)
        positions = np.column_stack([data[axis] for axis in "xyz"]).astype(np.float64)
    except Exception as error:  # It has no error of its own.
        raise ValueError(f"it is no valid PCD file ({describe(error)})") from error
    if len(data) < scan.metadata.points:
        raise ValueError("it has fewer points than it promises; the file is cut short")
    seen = ~np.isnan(positions).all(axis=1)
    others = {name: data[name][seen] for name in scan.fields if name not in ("x", "y", "z")}
    notes = [] if seen.all() else ["Pixels of a scan that have no position are left out."]
    return Record(positions[seen], point_keys=grouped_columns(others), notes=notes)


def _library(name: str, form: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ValueError(f"{form} files need {name}; run: pip install 'symsel[scans]'") from error
