"""SDF and MOL files with their property blocks, and MOL2. ASE reads only one bare molecule."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from symsel.core.numerals import to_array, to_number
from symsel.data.files.record import Record

HEADER_LINES = 3
PROPERTY = re.compile(r">.*?<(.+)>")
DRAWING = "it is a flat drawing (2D), not a geometry; generate 3D conformers first"
CUT_SHORT = "it ends before its atoms and 'M  END' do; the file is cut short"


def read_sdf(lines: Iterator[str]) -> Iterator[Record]:
    block: list[str] = []
    closed = False
    for line in lines:
        if line.startswith("$$$$"):
            yield _molecule(block)
            block, closed = [], True
        else:
            block.append(line.rstrip())
    if any(block):
        # A lone molecule needs no end mark, but here a property's value may have lost digits.
        if closed:
            raise ValueError("it does not end in $$$$; the file is cut short")
        yield _molecule(block)


def _molecule(lines: list[str]) -> Record:
    end = next((at for at, line in enumerate(lines) if line.split() == ["M", "END"]), 0)
    # Blank lines between records, and a lost blank title, shift the header.
    top = next((at for at, line in enumerate(lines[:end]) if line.endswith(("V2000", "V3000"))), 3)
    if end <= top:
        raise ValueError(CUT_SHORT)
    counts, *table = lines[top:end]
    atoms = _v3000_atoms(table) if counts.endswith("V3000") else _v2000_atoms(counts, table)
    positions = np.array([[to_number(word) for word in xyz] for _, *xyz in atoms]).reshape(-1, 3)
    title, program, _ = ([""] * HEADER_LINES + lines[:top])[-HEADER_LINES:]
    symbols = [symbol.strip() for symbol, *_ in atoms]
    if len(atoms) > 3 and not positions[:, 2].any():
        stated = program[20:22]
        if stated == "2D" or _is_drawn(positions, symbols, says_3d=stated == "3D"):
            raise ValueError(DRAWING)
    return Record(positions, symbols, _properties(lines[end + 1 :]), name=title.strip())


def _is_drawn(flat: NDArray[np.float64], symbols: list[str], *, says_3d: bool) -> bool:
    """A real flat molecule has short bonds to its hydrogens, and no carbon with four bonds."""
    distances = np.linalg.norm(flat[:, None] - flat, axis=2) + np.diag([np.inf] * len(flat))
    shortest, elements = distances.min(), np.array(symbols)
    is_bond = distances < 1.3 * shortest
    carbon_bonds = is_bond[elements == "C"].sum(axis=1)
    if not len(carbon_bonds):
        return False
    if "H" in symbols:
        heavy = distances[elements != "H"][:, elements != "H"]
        return bool(heavy.min() < 1.02 * distances[elements == "H"].min() or carbon_bonds.max() > 3)
    # Drawings leave hydrogens out, and give all bonds one length.
    one_length = distances[is_bond].max() < 1.01 * shortest
    could_be_real = 1.2 < shortest < 1.45 and (says_3d or (carbon_bonds == 3).all())
    return bool(one_length and not could_be_real)


def _v2000_atoms(counts: str, table: list[str]) -> list[list[str]]:
    count = int(to_number(counts[:3]))
    if len(table) < count:
        raise ValueError(CUT_SHORT)
    # The columns are fixed, and large coordinates run into each other.
    return [[line[31:34], line[:10], line[10:20], line[20:30]] for line in table[:count]]


def _v3000_atoms(table: list[str]) -> list[list[str]]:
    text = "\n".join(table).replace("-\nM  V30 ", "")
    block = text.partition("BEGIN ATOM\n")[2].partition("M  V30 END ATOM")[0]
    return [line.split()[3:7] for line in block.splitlines()]


def _properties(lines: list[str]) -> dict[str, str]:
    keys: dict[str, str] = {}
    name = None
    for line in lines:
        if not line:
            name = None
        elif name:
            keys[name] = f"{keys[name]} {line}".strip()
        elif match := PROPERTY.match(line):
            name = match[1]
            keys[name] = ""
    return keys


def read_mol2(text: str) -> Iterator[Record]:
    for molecule in text.split("@<TRIPOS>MOLECULE")[1:]:
        header, *parts = molecule.split("@<TRIPOS>")
        _, title, counts, *_ = [*header.splitlines(), "", "", ""]
        table = next((part for part in parts if part.startswith("ATOM")), "").splitlines()[1:]
        rows = [row for row in map(str.split, table) if row and not row[0].startswith("#")]
        if [str(len(rows))] != counts.split()[:1] or any(len(row) < 6 for row in rows):
            raise ValueError("it does not have the atoms that it promises; the file is cut short")
        positions = to_array([word for row in rows for word in row[2:5]]).reshape(-1, 3)
        # Force fields put types of their own, such as ca, where Tripos has C.ar.
        symbols = [row[5].partition(".")[0] if row[5][0].isupper() else row[1] for row in rows]
        if (
            len(rows) > 3
            and not positions[:, 2].any()
            and _is_drawn(positions, symbols, says_3d=False)
        ):
            raise ValueError(DRAWING)
        record = Record(positions, symbols, name=title.strip())
        if "NO_CHARGES" not in header and all(len(row) > 8 for row in rows):
            record.point_keys["charges"] = to_array([row[8] for row in rows])
        yield record
