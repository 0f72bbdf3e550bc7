"""XYZ in its three dialects: extended, plain, and QM9's raw records.

ASE reads neither the last nor a bare energy in the comment line, and is several times slower.
"""

import json
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symsel.core.numerals import to_array, to_text
from symsel.data.files.comment_line import keys_in
from symsel.data.files.other_atoms import check_ordered
from symsel.data.files.record import Label, Record, periodic_part
from symsel.data.files.species import HEAVIEST, type_label, with_types

QM9_UNITS = {
    **dict.fromkeys(["A", "B", "C"], "GHz"),
    "mu": "D",
    "alpha": "a0³",
    **dict.fromkeys(["homo", "lumo", "gap"], "hartree"),
    "r2": "a0²",
    **dict.fromkeys(["zpve", "U0", "U", "H", "G"], "hartree"),
    "Cv": "cal/(mol K)",
}
"""In the order of a raw record's second line."""
QM9_TRAILER = 3
"""Lines after the atoms: frequencies, SMILES and InChI."""
SPECIAL_KEYS = ("properties", "lattice", "pbc")
LABEL_COLUMNS = ("species", "z", "numbers", "element", "symbols", "type", "types", "atom_type")
LAMMPS_COMMENT = ("Atoms. Timestep", "Timestep:")
BARE_POINT = re.compile(r"\s*([-+.\d][-+.\deE]*\s+){2}[-+.\d][-+.\deE]*\s*")
MD17_NOTE = "Below a bare energy, the three columns after the position are called forces."
UNDECLARED_NOTE = "Atoms have more columns than Properties declares; the last are not read."
FLAGS = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}


class Column(NamedTuple):
    name: str
    kind: str
    start: int
    width: int


class Columns(NamedTuple):
    """Of an atom's line."""

    label: Column | None = Column("species", "S", 0, 1)
    position: Column = Column("pos", "R", 1, 3)
    others: tuple[Column, ...] = ()
    width: int = 4


def starts_with_atoms(head: list[str]) -> int | None:
    """The line with the first count of atoms. Scanners call their lists of points `.xyz` too."""
    for place, line in enumerate(head):
        if line.strip().isdecimal():
            after = head[place + 1 : place + 3]
            return None if after and all(map(BARE_POINT.fullmatch, after)) else place
        if BARE_POINT.match(line):
            break
    return None


def read_xyz(lines: Iterator[str]) -> Iterator[Record]:
    trailer, record = 0, None
    for line in lines:
        count = line.strip()
        if not count or count.startswith("#"):
            continue
        if not count.isdecimal():
            if not (trailer and record):
                yield from filter(None, [record])
                raise ValueError(
                    f"it starts with '{count[:40]}', not a number of atoms; "
                    "check the count of the record before it"
                )
            trailer -= 1
            if trailer == 1:
                record.keys["smiles"] = count.split()[0]
            continue
        if record:
            yield record
        record = _frame(int(count), lines)
        trailer = QM9_TRAILER if record.units else 0
    if record:
        yield record


def _frame(count: int, lines: Iterator[str]) -> Record:
    comment = next(lines, "").strip()
    block = list(islice(lines, min(count, 2**31)))
    rows = [line.split() for line in block]
    keys = keys_in(comment)
    special = {key.lower(): keys.pop(key) for key in list(keys) if key.lower() in SPECIAL_KEYS}
    if keys.get("occupancy", "").startswith("_JSON {"):
        check_ordered(json.loads(keys.pop("occupancy").removeprefix("_JSON")))
    layout = _columns(special["properties"]) if "properties" in special else Columns()
    if len(rows) < count or (rows and min(map(len, rows)) < layout.width):
        whole = next((at for at, row in enumerate(rows) if len(row) < layout.width), len(rows))
        raise ValueError(
            f"it promises {count:,} atoms of {layout.width} columns, and has {whole:,}; "
            "the file is cut short, or the count is wrong"
        )
    if block and not block[-1].endswith("\n"):
        last = layout.others[-1] if layout.others else layout.position
        if last.kind == "R" and _lost_digits(words := _cells(rows, last)):
            raise ValueError(f"it ends within the number {words[-1]}; the file is cut short")
    record = Record(
        _values(rows, layout.position),
        _labels(rows, layout.label, comment),
        keys,
        _cell(special.get("lattice"), special.get("pbc")),
    )
    if "properties" in special:
        record.point_keys = {column.name: _values(rows, column) for column in layout.others}
        if rows and len(rows[0]) > layout.width:
            record.notes = [UNDECLARED_NOTE]
        if "type" in record.point_keys and record.labels and "X" in record.labels:
            types = to_text(record.point_keys.pop("type")).tolist()
            record.labels = with_types(record.labels, types)
        if record.labels and "occupancy" in record.point_keys and record.cell is not None:
            check_ordered({"": dict(enumerate(record.point_keys["occupancy"].tolist()))})
    elif rows and len(rows[0]) > layout.width:
        lone_name = "charges" if comment.startswith("gdb") else "column5"
        record.point_keys = _unnamed(rows, lone_name, has_energy=keys == {"energy": comment})
        record.notes = [MD17_NOTE] if "forces" in record.point_keys else ()
    if comment.startswith("gdb"):
        _, *fields = comment.split()
        if len(fields) == 1 + len(QM9_UNITS):
            record.name, record.units = f"gdb_{fields[0]}", QM9_UNITS
            record.keys = dict(zip(["index", *QM9_UNITS], fields, strict=True))
    return record


def _lost_digits(words: list[str]) -> bool:
    """Whether the last has fewer decimals than all the others, which a program wrote alike."""
    *others, last = (len(word.partition(".")[2]) for word in words)
    return len(set(others)) == 1 and last < others[0] >= 4


def _cells(rows: list[list[str]], column: Column) -> list[str]:
    start, end = column.start, column.start + column.width
    return [word for row in rows for word in row[start:end]]


def _values(rows: list[list[str]], column: Column) -> NDArray[Any]:
    words = _cells(rows, column)
    if column.kind == "L":
        values = np.array([FLAGS.get(word.lower()) for word in words], dtype=np.float64)
    else:
        values = np.array(words, dtype=str) if column.kind == "S" else to_array(words)
    return values.reshape(-1, column.width) if column.width > 1 else values


def _labels(rows: list[list[str]], column: Column | None, comment: str) -> list[Label] | None:
    if column is None:
        return None
    words: list[Any] = [row[column.start] for row in rows]
    name = column.name.lower()
    if name in ("z", "numbers"):
        return [int(w) if w.isdecimal() and 0 < int(w) <= HEAVIEST else w for w in words]
    if "type" in name or comment.startswith(LAMMPS_COMMENT):
        return [type_label(word) if word.isdecimal() else word for word in words]
    return words


def _unnamed(rows: list[list[str]], lone_name: str, has_energy: bool) -> dict[str, NDArray[Any]]:
    """The numbers after the position in plain XYZ. MD17 and its kin put forces there."""
    try:
        values = to_array([word for row in rows for word in row[4:]])
    except ValueError:  # Remarks.
        return {}
    if len(set(map(len, rows))) > 1:
        return {}
    values = values.reshape(len(rows), -1)
    if values.shape[1] == 1:
        return {lone_name: values[:, 0]}
    return {
        "forces" if values.shape[1] == 3 and has_energy else f"columns5to{len(rows[0])}": values
    }


@cache
def _columns(properties: str) -> Columns:
    fields = properties.split(":")
    columns, width = [], 0
    for name, kind, count in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        columns.append(Column(name, kind.upper(), width, int(count) if count.isdecimal() else 0))
        width += columns[-1].width
    if len({column.name for column in columns}) < len(columns):
        raise ValueError(f"its Properties={properties[:60]} repeats a name; rename one")
    named = {column.name.lower(): column for column in columns}
    label = next((named[name] for name in LABEL_COLUMNS if name in named), None)
    position = named.get("pos") or named.get("positions")
    if not (position and position.width == 3 and all(column.width for column in columns)):
        raise ValueError(f"its Properties={properties[:60]} should be like species:S:1:pos:R:3")
    others = tuple(column for column in columns if column not in (label, position))
    return Columns(label, position._replace(kind="R"), others, width)


@lru_cache(maxsize=1)
def _cell(lattice: str | None, pbc: str | None) -> NDArray[np.float64] | None:
    repeats = [FLAGS.get(word) for word in _words(pbc.lower())] if pbc else [lattice is not None]
    if None in repeats or len(repeats) not in (1, 3):
        raise ValueError(f'its pbc="{pbc}" should be three of T and F')
    if not any(repeats):
        return None
    vectors = to_array(_words(lattice or ""))
    if len(vectors) != 9:
        raise ValueError(f"it is periodic, and its Lattice has {len(vectors)} numbers, not 9")
    return periodic_part(vectors, repeats)


def _words(text: str) -> list[str]:
    return re.findall(r"[^][\s,]+", text)
