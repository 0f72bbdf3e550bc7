"""The training sets of interatomic potentials: DeePMD's folders and MLIP's `.cfg` files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from symsel.core.cache import Arrays
from symsel.core.numerals import to_array
from symsel.data.files.arrays import ArrayNames, records_in
from symsel.data.files.record import Record, periodic_part
from symsel.data.files.shapes import grouped_columns
from symsel.data.files.species import type_label

DEEPMD_TYPES = "type.raw"
"""The file by which a folder is known as a DeePMD system."""
DEEPMD_UNITS = {"energy": "eV", "force": "eV/Å", "virial": "eV"}
DEEPMD_PER_ATOM = ("coord", "force", "atom", "aparam", "spin", "real_atom_types")
"""How the names of such arrays start."""
CFG_SECTIONS = ("size", "supercell", "atomdata:", "energy", "plusstress:", "stress:", "feature")
VOIGT = ("xx", "yy", "zz", "yz", "xz", "xy")


def deepmd_files(folder: Path) -> list[Path]:
    return sorted(file for name in ("*.raw", "nopbc", "set.*/*.npy") for file in folder.glob(name))


def read_deepmd(folder: Path) -> Iterator[Record]:
    """Every array is read, where dpdata would keep only those that it knows."""
    types = np.loadtxt(folder / DEEPMD_TYPES, dtype=np.int64, ndmin=1)
    names = folder / "type_map.raw"
    symbols = names.read_text("utf-8-sig").split() if names.is_file() else []
    number = 0
    for arrays in _sets(folder):
        if "coord" not in arrays or arrays["coord"].size % (3 * len(types)):
            raise ValueError(f"its coord should have 3 numbers for each of {len(types):,} atoms")
        count = arrays["coord"].size // (3 * len(types))
        for name, array in arrays.items():
            if name.startswith(DEEPMD_PER_ATOM) and array.size % (count * len(types)) == 0:
                arrays[name] = array.reshape(count, len(types), -1)
        if (folder / "nopbc").exists():
            arrays.pop("box", None)
        indices = arrays.pop("real_atom_types", types).astype(np.int64)
        labels = [*symbols, *map(type_label, range(len(symbols), indices.max() + 1)), ""]
        arrays["elements"] = np.array(labels)[indices]  # Padding is -1, which gets the last.
        for record in records_in(arrays, ArrayNames(positions="coord")):
            number += 1
            record.name, record.units = f"{folder.name}:{number}", DEEPMD_UNITS
            yield record


def _sets(folder: Path) -> Iterator[Arrays]:
    sets = sorted(folder.glob("set.*"))
    for each in sets:
        yield {file.stem: np.load(file) for file in sorted(each.glob("*.npy"))}
    if not sets:
        files = (file for file in sorted(folder.glob("*.raw")) if not file.stem.startswith("type"))
        yield {file.stem: np.loadtxt(file, ndmin=2) for file in files}


def read_cfg(lines: Iterator[str]) -> Iterator[Record]:
    sections: dict[str, list[list[str]]] = {}
    current: list[list[str]] = []
    for words in filter(None, map(str.split, lines)):
        if words[0] == "END_CFG":
            yield _configuration(sections)
            sections = {}
        elif (name := words[0].lower()) in (*CFG_SECTIONS, "begin_cfg"):
            current = sections.setdefault(name, [])
            current.append(words[1:])
        else:
            current.append(words)
    if sections:
        raise ValueError("it does not end in END_CFG; the file is cut short")


def _configuration(sections: dict[str, list[list[str]]]) -> Record:
    def numbers(name: str) -> list[float]:
        return to_array([word for row in sections.get(name, ()) for word in row]).tolist()

    names, *rows = sections.get("atomdata:", [[]])
    if [len(rows)] != numbers("size") or any(len(row) != len(names) for row in rows):
        raise ValueError("its AtomData does not have the Size that it promises")
    columns = dict(zip(names, np.array(rows, dtype=str).T, strict=False))
    columns.pop("id", None)
    kind = "cartes" if "cartes_x" in columns else "direct"
    if not {"type", *(f"{kind}_{axis}" for axis in "xyz")} <= columns.keys():
        raise ValueError("its AtomData needs type, cartes_x, cartes_y and cartes_z")
    positions = np.column_stack([to_array(columns.pop(f"{kind}_{a}").tolist()) for a in "xyz"])
    cell = np.reshape((numbers("supercell") + [0.0] * 9)[:9], (3, 3))
    record = Record(
        positions if kind == "cartes" else positions @ cell,
        [type_label(index) for index in columns.pop("type")],
        {name: " ".join(words) for name, *words in filter(None, sections.get("feature", ()))},
        periodic_part(cell, cell.any(axis=1)),
        point_keys=grouped_columns(columns),
    )
    if energy := numbers("energy"):
        record.keys["energy"] = energy[0]
    for name, key in (("plusstress:", "PlusStress"), ("stress:", "Stress")):
        if name in sections:
            order, *values = sections[name]
            given = dict(zip(order, to_array(values[0] if values else []), strict=False))
            record.keys[key] = np.array([given.get(part, np.nan) for part in VOIGT])
    return record
