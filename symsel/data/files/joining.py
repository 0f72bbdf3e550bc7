"""Joining a table of targets to the structures that its ids name."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, find_name
from symsel.core.numerals import are_numbers, to_numbers, to_text
from symsel.core.prose import first_few, plural
from symsel.data.files.reading import Reading
from symsel.data.files.tables import SUFFIXES, CsvTable

Names = list[str]
SAMPLED_CELLS = 1000
"""Enough to rule out a column of measurements without reading all of it."""
ROW_INDEX = re.compile(r"(?i)|unnamed: ?0(\.\d)?|\.\.\.1")
"""The headings under which pandas and R save the numbers of their own rows."""
ID_HEADING = re.compile(r"(?i)(^|[ _.-])(c?id|ids|idx|index|no|key)\.?$|name|file|path|ident")
DESCRIPTION = re.compile(r"(?i)smiles|inchi|selfies|formula")
"""Text that tells rows apart, but that nobody names structures by."""
IN_ROW_ORDER = "add 'row_order: true' if its rows are in the order of the structures"


@dataclass(frozen=True, eq=False)
class Join:
    table: CsvTable
    id_column: str | None
    """None where the rows are in the order of the structures."""
    rows: NDArray[np.int64]
    """Each structure's row of the table, or −1."""
    has_header: bool = True

    @property
    def keys(self) -> Names:
        names = dict.fromkeys(self.table.header)
        return [name for name in names if name != self.id_column and not ROW_INDEX.fullmatch(name)]

    @property
    def note(self) -> str:
        how = f"joined on its column '{self.id_column}'" if self.id_column else "in row order"
        how = "joined on its column with no heading" if self.id_column == "" else how
        note = f"Targets come from {self.table.file.name}, {how}."
        if not self.has_header:
            note += f" It has no header, so its columns are called {first_few(self.table.header)}."
        if unused := len(self.table.rows) - len(np.unique(self.rows[self.rows >= 0])):
            note += f" {unused:,} of its {len(self.table.rows):,} rows label no structure."
        return note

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

    @cached_property
    def found(self) -> Names:
        known = set(self.ids) - {""}
        return [name for name in self.own if name in known]

    @cached_property
    def by_numbers(self) -> bool:
        """Numbers may agree by chance, which words do not."""
        return are_numbers(np.array(self.found[:99]))

    @property
    def is_row_index(self) -> bool:
        return bool(ROW_INDEX.fullmatch(self.column)) and self.by_numbers


def join(
    table: CsvTable, reading: Reading, id_column: str | None = None, *, row_order: bool = False
) -> Join:
    """Find each structure's row, or refuse a table that can be read in two ways."""
    names = [_normal(kind) for kind in _names(reading)]
    known = set().union(*names) - {""}
    has_header = _has_header(table, known)
    named = table if has_header else table.with_header(_headings(table, known))
    if row_order:
        return Join(named, None, _in_row_order(named, reading), has_header)
    if id_column and not find_name(id_column, named.header):
        raise InputError(
            f"{table.file} has no column '{id_column}', only {first_few(named.header)}"
        )
    unique = [name for name in named.header if named.header.count(name) == 1]
    asked = [name for name in unique if not id_column or name == find_name(id_column, unique)]
    matches = list(_by_name(named, asked, reading, names))
    if not matches and (id_column or len(reading.paths) < len(reading.structures)):
        matches = list(_by_position(named, asked, reading))
    best = _only_reading(named, matches, reading, settled=bool(id_column)) if matches else None
    if best and (id_column or not best.is_row_index):
        return Join(named, best.column, _rows(named, best), has_header)
    # A row's place identifies it only if the table has no ids of its own, which would differ.
    rivals = [name for name in unique if _could_be_ids(named, name)]
    if best and not set(rivals) - {best.column}:
        return Join(named, best.column, _rows(named, best), has_header)
    if not (rivals or id_column) and len(reading.paths) == 1:
        return Join(named, None, _in_row_order(named, reading), has_header)
    example = (
        f" ('{rivals[0]}' starts with {first_few([named.text(rivals[0])[0]])})" if rivals else ""
    )
    fits = len(named.rows) == len(reading.structures)
    raise InputError(
        f"no column of {table.file}{example} names the structures, which are called "
        f"{first_few(reading.structures.ids[:3].tolist())} and so on; add a column of those "
        f"names, or {IN_ROW_ORDER if fits else 'choose other files with a glob'}"
    )


def _has_header(table: CsvTable, names: set[str]) -> bool:
    """It has none if its first line names a structure, or holds measurements and no heading."""
    first, below = np.array(table.header), table.rows[:SAMPLED_CELLS].astype(str).T
    # pandas numbers the columns that have no names.
    numbered = table.header == [str(place) for place in range(len(first))]
    if numbered and not _is_whole(below[-1]):
        return True
    if _normal(table.header)[0] in names and names.intersection(_normal(below[0].tolist())):
        return False
    numeric = np.array([are_numbers(np.strings.replace(cells, ",", ".")) for cells in below])
    numbers = to_numbers(np.strings.replace(first, ",", "."))[numeric]
    measured = (
        len(numbers) and np.isfinite(numbers).all() and (numeric.all() or (numbers % 1).any())
    )
    return not measured or bool(ID_HEADING.search(first[0]))


def _headings(table: CsvTable, names: set[str]) -> Names:
    """`id` for a first column that names structures, and `target`, or `target1` and so on."""
    first = _normal([table.header[0], *table.rows[:SAMPLED_CELLS, 0]])
    naming = (
        names.intersection(first) or _is_whole(np.array(first)) or not are_numbers(np.array(first))
    )
    ids = ["id"] if len(table.header) > 1 and naming else []
    count = len(table.header) - len(ids)
    return ids + [f"target{place + 1 if count > 1 else ''}" for place in range(count)]


def _only_reading(
    table: CsvTable, matches: list[_Match], reading: Reading, *, settled: bool
) -> _Match:
    """The match that finds the most structures, unless another is as believable and differs."""
    most = max(len(match.found) for match in matches)
    believable = [m for m in matches if 2 * len(m.found) >= most or ID_HEADING.search(m.column)]
    believable = [match for match in believable if not match.by_numbers] or believable
    believable = [match for match in believable if not match.is_row_index] or believable
    best = max(believable, key=lambda match: len(match.found))
    rows = _rows(table, best)
    for rival in (match for match in believable if match.column != best.column):
        if not (rival.by_numbers or 2 * len(rival.found) >= len(best.found)):
            continue
        other = _rows(table, rival)
        if ((other != rows) & (other >= 0)).any():
            first, second = sorted([best.column, rival.column], key=table.header.index)
            raise InputError(
                f"{table.file}: the columns '{first}' and '{second}' could each name the "
                "structures; say which does in dataset.id"
            )
    incomplete = best.by_numbers and (rows < 0).any() and not settled
    if incomplete and any(_by_position(table, [best.column], reading)):
        raise InputError(
            f"{table.file}: the numbers in its column '{best.column}' could name the structures or "
            f"count them; name the column in dataset.id if they are names, or {IN_ROW_ORDER}"
        )
    return best


def _by_name(
    table: CsvTable, columns: Names, reading: Reading, names: list[Names]
) -> Iterator[_Match]:
    anywhere = set().union(*names)
    sparse = len(table.rows) > SAMPLED_CELLS * len(reading.structures) / 20
    for column in columns:
        cells, key = table.rows[:, table.header.index(column)], find_name(column, reading.columns)
        sample = _normal(cells[:: max(len(cells) // SAMPLED_CELLS, 1)].tolist())
        if not (key or sparse or anywhere.intersection(sample)):
            continue
        ids = _normal(cells.tolist())
        # A column of classes or counts may match by chance, but could not tell its rows apart.
        if 2 * len(set(ids) - {""}) <= len(ids) and len(columns) > 1:
            continue
        shared = [_normal(to_text(reading.columns[key]).tolist())] if key else []
        matches = [_Match(column, ids, own) for own in (*shared, *names)]
        if (best := max(matches, key=lambda match: len(match.found))).found:
            yield best


def _by_position(table: CsvTable, columns: Names, reading: Reading) -> Iterator[_Match]:
    """Only a column that counts every record shows whether it starts at 0 or at 1."""
    count = len(reading.structures)
    for column in columns:
        ids = _normal(table.text(column).tolist())
        for first in (0, 1):
            own = [str(number) for number in range(first, first + count)]
            if set(filter(str.isdecimal, ids)) == set(own):
                yield _Match(column, ids, own)


def _in_row_order(table: CsvTable, reading: Reading) -> NDArray[np.int64]:
    if len(table.rows) != len(reading.structures):
        raise InputError(
            f"{table.file} has {plural(len(table.rows), 'row')} for "
            f"{plural(len(reading.structures), 'structure')}, so it cannot be joined in row order; "
            "give each structure one row, or add a column of their names, such as "
            f"{first_few(reading.structures.ids[:1].tolist())}"
        )
    return np.arange(len(table.rows))


def _could_be_ids(table: CsvTable, column: str) -> bool:
    if ROW_INDEX.fullmatch(column) and _is_whole(table.text(column)):
        numbers = to_numbers(table.text(column))
        # Rows that were sorted or filtered keep their old numbers.
        return bool(np.ptp(numbers) >= len(numbers))
    cells = table.text(column)
    if DESCRIPTION.search(column) or 2 * len(set(cells.tolist())) <= len(cells):
        return False
    numeric = are_numbers(np.strings.replace(cells[:SAMPLED_CELLS], ",", "."))
    return not numeric or (_is_whole(cells) and bool(ID_HEADING.search(column)))


def _is_whole(cells: NDArray[np.str_]) -> bool:
    return bool((to_numbers(cells[:SAMPLED_CELLS]) % 1 == 0).all())


def _rows(table: CsvTable, match: _Match) -> NDArray[np.int64]:
    rows: dict[str, int] = {}
    wanted = set(match.own) - {""}
    # Two rows that repeat each other differ in their row index.
    cells = table.rows[:, [not ROW_INDEX.fullmatch(name) for name in table.header]]
    for row, name in enumerate(match.ids):
        if name not in wanted or (first := rows.setdefault(name, row)) == row:
            continue
        if (cells[first] != cells[row]).any():
            lines = f"lines {table.lines[first]} and {table.lines[row]}"
            raise InputError(f"{table.file}: {lines} both describe '{name}'; keep one")
    return np.array([rows.get(name, -1) for name in match.own])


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
