"""CP2K's trajectories, whose forces and velocities are XYZ files of their own."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath

import numpy as np

from symsel.data.files.record import Record
from symsel.data.files.xyz import read_xyz

PART = re.compile(r"(.+)-(pos|frc|vel)(-\d[\d_]*)\.xyz")
KEYS = {"frc": "forces", "vel": "velocities"}
UNITS = {"E": "hartree", "forces": "hartree/bohr", "velocities": "bohr/au_t"}


def is_not_positions(name: PurePath) -> bool:
    return bool((match := PART.match(name.name)) and match[2] != "pos")


def cp2k_files(file: Path) -> dict[str, Path]:
    """Those beside a file of positions, by what they hold."""
    if not ((match := PART.fullmatch(file.name)) and match[2] == "pos"):
        return {}
    names = {key: f"{match[1]}-{part}{match[3]}.xyz" for part, key in KEYS.items()}
    names["cell"] = f"{match[1]}{match[3]}.cell"
    return {key: path for key, name in names.items() if (path := file.with_name(name)).is_file()}


def with_cp2k_files(records: Iterator[Record], files: dict[str, Path]) -> Iterator[Record]:
    """Frames are matched by their step, since each file may be written at its own interval."""
    by_step: dict[str, dict[str, np.ndarray]] = {}
    for key, file in files.items():
        with file.open(encoding="utf-8-sig") as lines:
            try:
                if key == "cell":
                    rows = np.loadtxt(lines, usecols=range(11), ndmin=2)
                    by_step[key] = {f"{row[0]:.0f}": row[2:].reshape(3, 3) for row in rows}
                else:
                    frames = enumerate(read_xyz(lines))
                    by_step[key] = {f.keys.get("i", str(at)): f.positions for at, f in frames}
            except ValueError as error:
                raise ValueError(f"{file.name} beside it cannot be read: {error}") from error
    cells = by_step.pop("cell", None)
    for place, record in enumerate(records):
        step = record.keys.get("i", str(place))
        found = {key: frames[step] for key, frames in by_step.items() if step in frames}
        if any(len(values) != len(record.positions) for values in found.values()):
            raise ValueError("its forces or velocities are for another number of atoms")
        if cells is not None and step not in cells:
            raise ValueError(f"{files['cell'].name} has no cell for step {step}")
        record.point_keys |= found
        record.cell = record.cell if cells is None else cells[step]
        record.units = UNITS
        yield record
