"""SDF and MOL files, V2000 and V3000, with their property blocks. ASE reads one bare molecule."""

import re
from collections.abc import Iterator

import numpy as np

from symsel.core.numerals import to_number
from symsel.data.files.record import Record

HEADER_LINES = 3
PROPERTY = re.compile(r">.*?<(.+)>")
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
    if program[20:22] == "2D" and len(atoms) > 3 and not positions[:, 2].any():
        raise ValueError("it is a flat drawing (2D), not a geometry; generate 3D conformers first")
    elements = [symbol.strip() for symbol, *_ in atoms]
    return Record(positions, elements, _properties(lines[end + 1 :]), name=title.strip())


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
