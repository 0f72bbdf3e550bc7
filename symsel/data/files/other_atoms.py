"""Whatever else ASE reads: CIF, POSCAR, trajectories, databases, and programs' outputs."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import describe
from symsel.data.files.record import Record, periodic_part
from symsel.data.files.species import with_types

if TYPE_CHECKING:
    from ase import Atoms

OWN_ARRAYS = ("numbers", "positions", "spacegroup_kinds")
FULL = 0.99
PARTLY_OCCUPIED = "it has partly occupied sites; give an ordered structure"
AS_WRITTEN = ("traj", "db", "json", "cif", "vasp", "vasp-xdatcar", "bundletrajectory", "gen", "res")
"""Formats whose numbers ASE does not convert to its own units."""
ASE_UNITS = {"energy": "eV", "free_energy": "eV", "forces": "eV/Å", "stress": "eV/Å³"}


class _UnusableError(ValueError):
    """ASE has read it, and we cannot use it."""


def is_known_to_ase(name: str) -> bool:
    """By its name alone, for choosing among the files of a folder."""
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    try:
        return filetype(name, read=False) in ioformats
    except UnknownFileTypeError:
        return False


def read_with_ase(file: Path) -> Iterator[Record]:
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    try:
        form = filetype(str(file))
    except UnknownFileTypeError:
        form = ""
    if form not in ioformats or not ioformats[form].can_read:
        kind = f"'{file.suffix}' files" if file.suffix else "this kind of file"
        raise ValueError(f"neither symsel nor ASE reads {kind}; convert it to extended XYZ or .npz")
    note = f"ASE reads the {form} format, and converts its numbers to ångströms and eV."
    for record in frames_of(file, form):
        if form not in AS_WRITTEN:
            record.units, record.notes = ASE_UNITS, [note]
        if form == "gromacs":  # ASE would take the atom CA for calcium.
            record.labels = record.point_keys.pop("atomtypes").tolist()
        yield record


def frames_of(file: Path | BinaryIO, form: str) -> Iterator[Record]:
    from ase.io import iread

    try:
        with warnings.catch_warnings(action="ignore"):
            if form in ("db", "json"):
                yield from _rows(file)
            else:
                frames = iread(file, ":", form, parallel=False, do_not_split_by_at_sign=True)
                yield from map(record_of, frames)
    except (_UnusableError, PermissionError):
        raise
    except Exception as error:  # ASE's readers fail in all manner of ways.
        raise ValueError(
            f"ASE cannot read it in the {form} format ({describe(error)}); "
            "if it is in another, convert it to extended XYZ or .npz"
        ) from error


def _rows(file: Path | BinaryIO) -> Iterator[Record]:
    """`iread` would leave out a database's own columns, which is where its targets are."""
    from ase.db import connect

    database = connect(file)
    units = database.metadata.get("_property_unit_dict", {})  # As SchNetPack writes them.
    for row in database.select():
        atoms = row.toatoms()
        atoms.info |= row.data | row.key_value_pairs
        record = record_of(atoms)
        record.units = {key: unit for key, unit in units.items() if isinstance(unit, str)}
        yield record


def record_of(atoms: "Atoms") -> Record:
    """With what `info`, `arrays` and a calculator's results hold."""
    from ase.outputs import all_outputs

    check_ordered(atoms.info.get("occupancy"))
    labels = [number or "X" for number in atoms.numbers.tolist()]
    if "X" in labels and "type" in atoms.arrays:
        labels = with_types(labels, atoms.arrays["type"].tolist())
    record = Record(np.array(atoms.positions), labels)
    record.cell = periodic_part(atoms.cell.array, atoms.pbc)
    arrays = {key: values for key, values in atoms.arrays.items() if key not in OWN_ARRAYS}
    info: dict[str, Any] = {}
    for key, value in getattr(atoms.calc, "results", {}).items():
        per_atom = getattr(all_outputs.get(key), "shapespec", ())[:1] == ("natoms",)
        (arrays if per_atom else info)[key] = value
    for key, value in (info | atoms.info).items():
        if "force" in str(key).lower() and getattr(value, "shape", ()) == (len(atoms), 3):
            arrays.setdefault(key, value)
        elif (array := plain_array(value)) is not None:
            record.keys[str(key)] = array.item() if array.size == 1 else array
    for key, value in arrays.items():
        if (array := plain_array(value)) is not None and array.shape[:1] == (len(atoms),):
            record.point_keys[key] = array[:, 0] if array.shape[1:] == (1,) else array
    return record


def plain_array(value: object) -> NDArray[Any] | None:
    """As an array, if it is numbers or text."""
    if not isinstance(value, str | int | float | list | tuple | np.generic | np.ndarray):
        return None
    try:
        array = np.array(value)
        if array.dtype == object:  # As ASE keeps a column of text.
            array = np.array(array.tolist())
    except ValueError:  # Lists of unequal lengths.
        return None
    return array if array.size and array.dtype.kind in "biufU" else None


def check_ordered(occupancy: object) -> None:
    """`occupancy` is as ASE keeps it: for each site, the share of each element."""
    sites = occupancy.values() if isinstance(occupancy, dict) else ()
    shares = (share for site in sites if isinstance(site, dict) for share in site.values())
    if any(isinstance(share, float) and share < FULL for share in shares):
        raise _UnusableError(PARTLY_OCCUPIED)
