"""Whatever else ASE reads: CIF, POSCAR, trajectories, databases, and programs' outputs."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from symsel.core.errors import describe
from symsel.data.files.record import Record, periodic_part

if TYPE_CHECKING:
    from ase import Atoms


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
    if not atoms.numbers.all():
        raise _UnusableError("it has an atom of no element (X); remove it")
    shares = (share for site in atoms.info.get("occupancy", {}).values() for share in site.values())
    if any(isinstance(share, float) and share < 0.99 for share in shares):
        raise _UnusableError("it has partly occupied sites; give an ordered structure")
    results = getattr(atoms.calc, "results", {})
    keys = {
        str(key): value.item() if isinstance(value, np.generic | np.ndarray) else value
        for key, value in (results | atoms.info).items()
        if isinstance(value, str | int | float)
        or (isinstance(value, np.generic | np.ndarray) and value.size == 1)
    }
    return Record(
        np.array(atoms.positions),
        atoms.numbers.astype(np.uint8).tobytes(),
        keys,
        periodic_part(atoms.cell.array, atoms.pbc),
        has_forces=any("force" in name.lower() for name in (*results, *atoms.arrays)),
    )
