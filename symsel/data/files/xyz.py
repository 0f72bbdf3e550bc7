"""XYZ in its three dialects: extended, plain, and QM9's raw records.

ASE reads neither the last nor a bare energy in the comment line, so all three are read here.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symsel.core.numerals import to_number
from symsel.data.files.record import Record, atomic_number, periodic_part

VALUE = r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|\{([^}]*)\}|(\[(?:[^][]|\[[^][]*\])*\])|(\S*))"""
ASSIGNMENT = re.compile(r"""(?<![^\s,;])"?([^\s=",;]+)"?(?:\s+=\s*|=(?:\s+(?!\S+=))?)""" + VALUE)
LABELLED = re.compile(r"(?<!\S)([A-Za-z_]\w*):\s*([-+.\d]\S*)")
BARE_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eEdD][-+]?\d+)?")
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
FLAGS = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}


class Layout(NamedTuple):
    """The columns of an atom's line."""

    element: int = 0
    position: int = 1
    width: int = 4
    has_forces: bool = False


def read_xyz(lines: Iterator[str]) -> Iterator[Record]:
    trailer, record = 0, None
    for line in lines:
        count = line.strip()
        if not count:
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
    keys = _keys(comment)
    special = {key.lower(): keys.pop(key) for key in list(keys) if key.lower() in SPECIAL_KEYS}
    layout = _layout(special["properties"]) if "properties" in special else Layout()
    if len(rows) < count or (rows and min(map(len, rows)) < layout.width):
        whole = next((at for at, row in enumerate(rows) if len(row) < layout.width), len(rows))
        raise ValueError(
            f"it promises {count:,} atoms of {layout.width} columns, and has {whole:,}; "
            "the file is cut short, or the count is wrong"
        )
    words = [word for row in rows for word in row[layout.position : layout.position + 3]]
    if block and not block[-1].endswith("\n") and _lost_digits(words):
        raise ValueError(f"it ends within the number {words[-1]}; the file is cut short")
    record = Record(
        _numbers(words).reshape(-1, 3),
        bytes([atomic_number(row[layout.element]) for row in rows]),
        keys,
        _cell(special.get("lattice"), special.get("pbc")),
        has_forces=layout.has_forces if "properties" in special else _has_seven_columns(rows),
    )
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


def _has_seven_columns(rows: list[list[str]]) -> bool:
    """Three more after the position, which MD17 and its kin fill with forces."""
    return bool(rows) and len(rows[0]) == 7


def _keys(comment: str) -> dict[str, str]:
    if "=" in comment:
        found = ASSIGNMENT.findall(comment)
        return {key: a or b or c or d or bare.rstrip(",;") for key, a, b, c, d, bare in found}
    if BARE_NUMBER.fullmatch(comment):
        return {"energy": comment}
    return dict(LABELLED.findall(comment)) or ({"comment": comment} if comment else {})


@cache
def _layout(properties: str) -> Layout:
    fields = properties.lower().split(":")
    starts, width = {}, 0
    for name, count in zip(fields[::3], fields[2::3], strict=False):
        starts[name], width = width, width + int(to_number(count))
    element = next((starts[n] for n in ("species", "z", "numbers") if n in starts), None)
    position = next((starts[n] for n in ("pos", "positions") if n in starts), None)
    if element is None or position is None:
        raise ValueError(f"its Properties={properties[:60]} should name species and pos")
    return Layout(element, position, width, any("force" in name for name in starts))


def _cell(lattice: str | None, pbc: str | None) -> NDArray[np.float64] | None:
    repeats = [FLAGS.get(word) for word in _words(pbc.lower())] if pbc else [lattice is not None]
    if None in repeats or len(repeats) not in (1, 3):
        raise ValueError(f'its pbc="{pbc}" should be three of T and F')
    if not any(repeats):
        return None
    vectors = _numbers(_words(lattice or ""))
    if len(vectors) != 9:
        raise ValueError(f"it is periodic, and its Lattice has {len(vectors)} numbers, not 9")
    return periodic_part(vectors, repeats)


def _words(text: str) -> list[str]:
    return re.findall(r"[^][\s,]+", text)


def _numbers(words: list[str]) -> NDArray[np.float64]:
    try:
        return np.array(words, dtype=np.float64)
    except ValueError:
        return np.array([to_number(word) for word in words])
