"""LAMMPS's text dumps and data files.

ASE's reader of dumps takes type 1 for hydrogen, converts velocities as if their units were
known, and drops the columns that it does not know.
"""

import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import describe
from symsel.core.numerals import to_array
from symsel.data.files.record import Label, Record, periodic_part
from symsel.data.files.shapes import grouped_columns
from symsel.data.files.species import type_label

POSITION_ENDINGS = ("", "u", "s", "su")
"""Wrapped, unwrapped, and both again as fractions of the box."""


def read_dump(lines: Iterator[str]) -> Iterator[Record]:
    items: dict[str, list[str]] = {}
    heading = ""
    for line in lines:
        if line.startswith("ITEM: ATOMS"):
            count = int(to_array(items.pop("NUMBER OF ATOMS", []) or ["0"])[0])
            rows = [row.split() for row in islice(lines, count)]
            names = line.split()[2:]
            if len(rows) < count or any(len(row) != len(names) for row in rows):
                raise ValueError(f"it promises {count:,} atoms; the file is cut short")
            table = np.array(rows, dtype=str).reshape(count, len(names))
            yield _frame(dict(zip(names, table.T, strict=True)), items)
            items = {}
        elif line.startswith("ITEM:"):
            items[heading := line[5:].strip()] = []
        elif heading in items:
            items[heading] += line.split()
        elif line.strip():
            raise ValueError("it has more atoms than it promises")
    if items:
        raise ValueError("it ends before its atoms; the file is cut short")


def _frame(columns: dict[str, NDArray[np.str_]], items: dict[str, list[str]]) -> Record:
    if "id" in columns:  # Parallel runs write the atoms in any order.
        order = to_array(columns.pop("id").tolist()).argsort()
        columns = {name: column[order] for name, column in columns.items()}
    ending = next((e for e in POSITION_ENDINGS if all(a + e in columns for a in "xyz")), None)
    box = next((heading for heading in items if heading.startswith("BOX BOUNDS")), None)
    if ending is None or box is None:
        raise ValueError("it lacks a box or positions; dump the columns id, type, x, y and z")
    cell, origin = _box(box.split(), to_array(items[box]).reshape(3, -1))
    positions = np.column_stack([to_array(columns.pop(a + ending).tolist()) for a in "xyz"])
    types = columns.pop("type", np.full(len(positions), "1")).tolist()
    labels = columns.pop("element").tolist() if "element" in columns else None
    return Record(
        positions @ cell + origin if "s" in ending else positions,
        labels or [type_label(word) if word.isdecimal() else word for word in types],
        {name.lower(): words[0] for name, words in items.items() if len(words) == 1},
        periodic_part(cell, [word == "pp" for word in box.split()[-3:]]),
        point_keys=grouped_columns(columns),
    )


def _box(heading: list[str], bounds: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    from ase.io.lammpsrun import construct_cell

    if "abc" in heading:
        return bounds[:, :3], bounds[:, 3]
    tilts = bounds[:, 2] if bounds.shape[1] > 2 else np.zeros(3)
    return construct_cell(bounds[:, :2].ravel(), tilts)


def read_data(text: str) -> Record:
    """A type is an element if it has that element's mass."""
    from ase.calculators.lammps import convert
    from ase.data import atomic_masses
    from ase.io.lammpsdata import read_lammps_data

    try:
        atoms = read_lammps_data(io.StringIO(text))
    except Exception as error:  # ASE's readers fail in all manner of ways.
        raise ValueError(
            f"it cannot be read as a LAMMPS data file ({describe(error)}); "
            "name its atom style, as in 'Atoms # full'"
        ) from error
    masses = atoms.arrays.get("masses", np.zeros(len(atoms)))
    # Reduced units give every type a mass of exactly 1.
    known = np.allclose(masses, atomic_masses[atoms.numbers], rtol=0.005) and masses.min() > 1.001
    labels: list[Label] = [type_label(index) for index in atoms.arrays["type"]]
    record = Record(atoms.positions, atoms.numbers.tolist() if known else labels)
    record.cell = periodic_part(atoms.cell.array, atoms.pbc)
    if atoms.has("initial_charges"):
        record.point_keys["charges"] = atoms.get_initial_charges()
    if atoms.has("momenta"):
        as_written = convert(atoms.get_velocities(), "velocity", "ASE", "metal")
        record.point_keys["velocities"] = as_written
    return record
