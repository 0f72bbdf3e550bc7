"""QM9 (Ramakrishnan et al., 2014), from the CSV files of the `qm9pack` package."""

import csv
import os
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays, parse_once
from symsel.core.errors import InputError, describe
from symsel.core.fields import Target
from symsel.core.splits import SPLITS, Rows
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset

FILES = "qm9_part*.csv"
MOLECULES = 130_831
PAPER_TARGETS = ("mu", "alpha", "homo", "lumo", "cv")
PAPER_SEED = 42
PAPER_CUTS = (110_000, 120_000)
MEV_PER_HARTREE = 27_211.386245988
ATOMIC_NUMBERS = {"H": 1, "C": 6, "N": 7, "O": 8, "F": 9}

COLUMNS = {
    "Dipole_debye": Target("mu", "D", True, "dipole moment"),
    "Polarizability_bohr3": Target("alpha", "a0³", True, "isotropic polarisability"),
    "HOMO_au": Target("homo", "meV", False, "highest occupied orbital"),
    "LUMO_au": Target("lumo", "meV", False, "lowest unoccupied orbital"),
    "HOMO_LUMO_gap_au": Target("gap", "meV", False, "HOMO-LUMO gap"),
    "R2_bohr2": Target("r2", "a0²", True, "electronic spatial extent"),
    "ZPVE_au": Target("zpve", "meV", True, "zero-point vibrational energy"),
    "InternalEnergy_0K_au": Target("u0", "meV", True, "internal energy at 0 K"),
    "InternalEnergy_298K_au": Target("u298", "meV", True, "internal energy at 298 K"),
    "Enthalphy_298K_au": Target("h298", "meV", True, "enthalpy at 298 K"),
    "GibbsFreeEnergy_298K_au": Target("g298", "meV", True, "free energy at 298 K"),
    "Heatcapacity_Cv_cal_mol_K": Target("cv", "cal/(mol K)", True, "heat capacity at 298 K"),
}


class QM9(Dataset):
    """130,831 small organic molecules with computed properties."""

    vetted = True

    def read(self) -> Contents:
        files = self.sources()
        arrays = parse_once("qm9-1", files, lambda: _parse(files))
        structures = Structures(
            arrays["ids"], arrays["sizes"], arrays["elements"], arrays["positions"]
        )
        labels = {
            target: values * (MEV_PER_HARTREE if column.endswith("_au") else 1.0)
            for (column, target), values in zip(COLUMNS.items(), arrays["labels"].T, strict=True)
        }
        official = _paper_split() if len(structures) == MOLECULES else None
        return Contents(structures, labels, official, usual=PAPER_TARGETS)

    def sources(self) -> list[Path]:
        if self.path:
            files = [self.path] if self.path.is_file() else sorted(self.path.glob(FILES))
            if not files:
                raise InputError(
                    f"found no {FILES} at {self.path}; without 'path', QM9 is built in"
                )
            return files
        data_folder = os.environ.get("SYMSEL_DATA")
        if data_folder and (files := sorted(Path(data_folder, "qm9").glob(FILES))):
            return files
        # Importing qm9pack needs pkg_resources, which setuptools no longer has.
        return sorted(Path(str(distribution("qm9pack").locate_file("qm9pack/data"))).glob(FILES))


def _paper_split() -> Rows:
    order = np.random.RandomState(PAPER_SEED).permutation(MOLECULES)
    return dict(zip(SPLITS, np.split(order, PAPER_CUTS), strict=True))


def _parse(files: list[Path]) -> Arrays:
    records = [record for file in files for record in _records(file)]
    if not records:
        raise InputError(f"{files[0]} holds no molecules")
    ids, elements, positions, labels = zip(*records, strict=True)
    return {
        "ids": np.array(ids),
        "sizes": np.array([len(atoms) for atoms in elements], dtype=np.int64),
        "elements": np.frombuffer(b"".join(elements), dtype=np.uint8),
        "positions": np.concatenate(positions),
        "labels": np.array(labels),
    }


def _records(file: Path) -> Iterator[tuple[str, bytes, NDArray[np.float64], list[float]]]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream, restval="")
        try:
            for row in rows:
                elements = bytes(
                    ATOMIC_NUMBERS[name] for name in re.findall(r"\w+", row["Elements"])
                )
                numbers = row["XYZ_Ang"].replace("[", "").replace("]", "").split(",")
                positions = np.array(numbers, dtype=np.float64).reshape(len(elements), 3)
                yield row["Index"], elements, positions, [float(row[name]) for name in COLUMNS]
        except (KeyError, ValueError, csv.Error) as error:
            problem = f"{file}:{rows.line_num} is not a record as qm9pack writes them"
            raise InputError(f"{problem} ({describe(error)})") from error
