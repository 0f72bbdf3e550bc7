"""Whatever else ASE reads: CIF, POSCAR, trajectories, databases, and programs' outputs."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import describe
from symsel.data.files.record import Record, periodic_part
from symsel.data.files.species import with_types

if TYPE_CHECKING:
    from ase import Atoms

OWN_ARRAYS = ("numbers", "positions", "spacegroup_kinds")
FULL = 0.99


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
    from ase.io import iread
    from ase.io.formats import UnknownFileTypeError, filetype

    try:
        form = filetype(str(file))
        with warnings.catch_warnings(action="ignore"):
            frames = (
                _rows(file)
                if form in ("db", "json")
                else iread(file, ":", form, parallel=False, do_not_split_by_at_sign=True)
            )
            for atoms in frames:
                yield record_of(atoms)
    except UnknownFileTypeError as error:
        raise ValueError("neither symsel nor ASE knows this kind of file") from error
    except (_UnusableError, OSError):
        raise
    except Exception as error:  # ASE's readers fail in all manner of ways.
        raise ValueError(f"ASE cannot read it ({describe(error)}); is it whole?") from error


def _rows(file: Path) -> Iterator["Atoms"]:
    """`iread` would leave out a database's own columns, which is where its targets are."""
    from ase.db import connect

    for row in connect(file).select():
        atoms = row.toatoms()
        atoms.info |= row.data | row.key_value_pairs
        yield atoms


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
    if "momenta" in arrays:
        arrays.setdefault("velocities", atoms.get_velocities())
    info: dict[str, Any] = {}
    for key, value in getattr(atoms.calc, "results", {}).items():
        per_atom = getattr(all_outputs.get(key), "shapespec", ())[:1] == ("natoms",)
        (arrays if per_atom else info)[key] = value
    for key, value in (info | atoms.info).items():
        if (array := _plain(value)) is not None:
            record.keys[str(key)] = array.item() if array.size == 1 else array
    for key, value in arrays.items():
        if (array := _plain(value)) is not None and array.shape[:1] == (len(atoms),):
            record.point_keys[key] = array[:, 0] if array.shape[1:] == (1,) else array
    return record


def _plain(value: object) -> NDArray[Any] | None:
    """As an array, if it is numbers or text."""
    if not isinstance(value, str | int | float | list | tuple | np.generic | np.ndarray):
        return None
    try:
        array = np.array(value)
    except ValueError:  # Lists of unequal lengths.
        return None
    return array if array.size and array.dtype.kind in "biufU" else None


def check_ordered(occupancy: object) -> None:
    """`occupancy` is as ASE keeps it: for each site, the share of each element."""
    sites = occupancy.values() if isinstance(occupancy, dict) else ()
    shares = (share for site in sites if isinstance(site, dict) for share in site.values())
    if any(isinstance(share, float) and share < FULL for share in shares):
        raise _UnusableError("it has partly occupied sites; give an ordered structure")
