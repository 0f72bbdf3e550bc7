"""Joining a table of targets to the structures that its ids name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from symsel.data.files.reading import Reading
from symsel.errors import InputError, find_name
from symsel.numerals import to_text
from symsel.prose import first_few
from symsel.tables import SUFFIXES, Table

Names = list[str]


@dataclass(frozen=True, eq=False)
class Join:
    table: Table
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


def join(table: Table, reading: Reading, id_column: str | None) -> Join:
    """On the column and the kind of name that match the most structures."""
    if id_column and not find_name(id_column, table.header):
        raise InputError(
            f"{table.file} has no column '{id_column}', only {first_few(table.header)}"
        )
    columns = [find_name(id_column, table.header) or ""] if id_column else table.header
    count, best = len(reading.structures), (0, "", list[str](), list[str]())
    names = [_normal(kind) for kind in _names(reading)]
    for column in (name for name in columns if table.header.count(name) == 1):
        ids = _normal(table.text(column).tolist())
        key, known = find_name(column, reading.columns), set(ids) - {""}
        # A column of classes or counts may match by chance, but could not tell its rows apart.
        if 2 * len(known) <= len(ids) and not id_column:
            continue
        shared = [_normal(to_text(reading.columns[key]).tolist())] if key else []
        for own in (*shared, *names):
            if (matched := sum(name in known for name in own)) > best[0]:
                best = matched, column, ids, own
        if best[0] == count:
            break
    if best[0] == 0:
        best = _by_position(table, columns, count) or best
    _, column, ids, own = best
    if not column:
        raise InputError(
            f"no column of {table.file} names the structures, which are called "
            f"{first_few(reading.structures.ids[:3].tolist())} and so on; add a column of those "
            "names, or of the records' numbers"
        )
    if _normal([column])[0] in own:
        raise InputError(f"{table.file} has no header; add a first line that names its columns")
    return Join(table, column, _rows(table, ids, own))


def _rows(table: Table, ids: Names, own: Names) -> NDArray[np.int64]:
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


def _by_position(table: Table, columns: Names, count: int) -> tuple[int, str, Names, Names] | None:
    """Only a column that counts every record shows whether it starts at 0 or at 1."""
    for column in (name for name in columns if table.header.count(name) == 1):
        ids = _normal(table.text(column).tolist())
        for first in (0, 1):
            own = [str(number) for number in range(first, first + count)]
            if set(filter(str.isdecimal, ids)) == set(own):
                return count, column, ids, own
    return None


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
