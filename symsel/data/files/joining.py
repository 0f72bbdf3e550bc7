"""Joining a table of targets to the structures that its ids name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, find_name
from symsel.core.numerals import are_numbers, to_text
from symsel.core.prose import first_few
from symsel.data.files.reading import Reading
from symsel.data.files.tables import SUFFIXES, CsvTable

Names = list[str]
SAMPLED_CELLS = 1000
"""Enough to rule out a column of measurements without reading all of it."""


@dataclass(frozen=True, eq=False)
class Join:
    table: CsvTable
    id_column: str
    rows: NDArray[np.int64]
    """Each structure's row of the table, or −1."""

    def values(self, name: str) -> NDArray[np.str_]:
        return np.append(self.table.values(name), "")[self.rows]

    def place(self, row: int, reading: Reading) -> str:
        if self.rows[row] < 0:
            missing = f"{reading.structures.ids[row]}, which has no row in {self.table.file}"
            return f"{reading.place(row)} ({missing})"
        return f"{self.table.file}: line {self.table.lines[self.rows[row]]}"


def table_beside(path: Path, files: Sequence[Path]) -> Path | None:
    """`data.sdf.csv` or `data.csv` for `data.sdf`, or the one table at the top of a folder."""
    if path.is_dir():
        tables = {file for suffix in SUFFIXES for file in path.glob(f"[!.]*{suffix}")} - set(files)
        return tables.pop() if len(tables) == 1 else None
    beside = (path.with_name(f"{name}{s}") for name in (path.name, path.stem) for s in SUFFIXES)
    return next((file for file in beside if file.is_file() and file != path), None)


@dataclass(frozen=True, eq=False)
class _Match:
    column: str
    ids: Names
    own: Names
    """The structures' names, of the kind that the column holds."""
    strength: tuple[int, bool]
    """How many structures it finds, and whether by more than numbers, which may agree by chance."""


def join(table: CsvTable, reading: Reading, id_column: str | None) -> Join:
    """On the column and the kind of name that match the most structures."""
    if id_column and not find_name(id_column, table.header):
        columns = first_few(table.header)
        raise InputError(f"{table.file} has no column '{id_column}', only {columns}")
    unique = [name for name in table.header if table.header.count(name) == 1]
    asked = [name for name in unique if not id_column or name == find_name(id_column, unique)]
    matches = list(_by_name(table, asked, reading)) or list(_by_position(table, asked, reading))
    if not matches:
        raise InputError(
            f"no column of {table.file} names the structures, which are called "
            f"{first_few(reading.structures.ids[:3].tolist())} and so on; add a column of those "
            "names or of the records' numbers, or choose other files with a glob"
        )
    best = max(matches, key=lambda match: match.strength)
    if _normal([best.column])[0] in best.own:
        raise InputError(f"{table.file} has no header; add a first line that names its columns")
    rows = _rows(table, best.ids, best.own)
    for rival in (m for m in matches if m.strength == best.strength and m.column != best.column):
        if not np.array_equal(rows, _rows(table, rival.ids, rival.own)):
            both = (
                f"the columns '{best.column}' and '{rival.column}' could each name the structures"
            )
            raise InputError(f"{table.file}: {both}; say which does in dataset.id")
    return Join(table, best.column, rows)


def _by_name(table: CsvTable, columns: Names, reading: Reading) -> Iterator[_Match]:
    names = [_normal(kind) for kind in _names(reading)]
    anywhere = set().union(*names)
    for column in columns:
        cells, key = table.text(column), find_name(column, reading.columns)
        sample = _normal(cells[:: max(len(cells) // SAMPLED_CELLS, 1)].tolist())
        sparse = len(cells) > SAMPLED_CELLS * len(reading.structures) / 20
        if not (key or sparse or anywhere.intersection(sample)):
            continue
        ids = _normal(cells.tolist())
        # A column of classes or counts may match by chance, but could not tell its rows apart.
        if 2 * len(known := set(ids) - {""}) <= len(ids) and len(columns) > 1:
            continue
        shared = [_normal(to_text(reading.columns[key]).tolist())] if key else []
        for own in (*shared, *names):
            if found := [name for name in own if name in known]:
                yield _Match(column, ids, own, (len(found), not are_numbers(np.array(found[:99]))))


def _by_position(table: CsvTable, columns: Names, reading: Reading) -> Iterator[_Match]:
    """Only a column that counts every record shows whether it starts at 0 or at 1."""
    count = len(reading.structures)
    for column in columns:
        ids = _normal(table.text(column).tolist())
        for first in (0, 1):
            own = [str(number) for number in range(first, first + count)]
            if set(filter(str.isdecimal, ids)) == set(own):
                yield _Match(column, ids, own, (count, False))


def _rows(table: CsvTable, ids: Names, own: Names) -> NDArray[np.int64]:
    rows: dict[str, int] = {}
    wanted = set(own) - {""}
    for row, name in enumerate(ids):
        if name in wanted and table.rows[rows.setdefault(name, row)] != table.rows[row]:
            lines = f"lines {table.lines[rows[name]]} and {table.lines[row]}"
            raise InputError(f"{table.file}: {lines} both describe '{name}'; keep one")
    return np.array([rows.get(name, -1) for name in own])


def _names(reading: Reading) -> Iterator[Names]:
    yield reading.structures.ids.tolist()
    paths = [PurePosixPath(path) for path in reading.paths.tolist()]
    for naming in (
        lambda path: str(path.with_suffix("")),
        str,
        lambda path: path.stem,
        lambda path: path.name,
        lambda path: path.parent.name,
    ):
        if len(set(names := list(map(naming, paths)))) == len(paths):
            yield [names[source] for source in reading.sources.tolist()]


def _normal(names: Names) -> Names:
    """A spreadsheet turns 007 into 7 or 7.0, and Windows ignores letter case."""
    plain = (name.lower().replace("\\", "/") for name in names)
    normal = [
        (name.removesuffix(".0").lstrip("0") or "0")
        if name.removesuffix(".0").isdecimal()
        else name
        for name in plain
    ]
    return normal if len(set(normal)) == len(set(names)) else names
