"""Choosing the reader for a file."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, BinaryIO

import numpy as np
from pydantic import Field

from symsel.core.cache import Arrays
from symsel.core.errors import describe
from symsel.core.io import read_arrays
from symsel.core.options import Count, Options
from symsel.data.files import cp2k, embedded, lammps, potentials, proteins, scans, sources
from symsel.data.files.arrays import ArrayNames, records_in
from symsel.data.files.hdf5 import hdf5_groups
from symsel.data.files.other_atoms import read_with_ase
from symsel.data.files.record import Record
from symsel.data.files.sdf import read_mol2, read_sdf
from symsel.data.files.shapes import MESH_SUFFIXES, read_mesh
from symsel.data.files.sources import Source
from symsel.data.files.species import Types
from symsel.data.files.xyz import read_xyz, starts_with_atoms

HEAD_BYTES = 2**14
LAMMPS_DATA = re.compile(rb"(?m)^\s*\d+\s+atom types")
MMCIF = re.compile(rb"(?i)\n_(atom_site|entry|cell)\.")
UNSUPPORTED = {
    (".pkl", ".pickle", ".pt", ".pth", ".joblib"): "a pickle, which could run code when it is "
    "read; load it yourself, and save its arrays with numpy.savez",
    (".lmdb", ".aselmdb", ".mdb"): "an LMDB database; write its structures with ase.io.write",
    (".parquet", ".feather", ".xlsx", ".xls"): "a table in a binary format; save it as CSV",
    (".xtc", ".trr", ".dcd"): "a trajectory with no elements; convert it to XYZ with MDAnalysis",
    (".smi", ".smiles"): "SMILES, with no geometry; generate 3D conformers and save them as SDF",
    (".e57", ".vtk", ".vtp", ".glb", ".gltf", ".fbx", ".step"): "a 3D format that symsel does "
    "not read; convert it to PLY",
}
USUAL_POINTS = 1024
CLASS_NAMES = "shape_names.txt"


class ReadOptions(Options):
    """The options of `dataset` that say how its files are read."""

    arrays: ArrayNames = ArrayNames()
    points: Annotated[Count, Field(ge=4, le=100_000)] | None = None
    """Drawn from a mesh, and the most that are kept of a cloud."""
    types: Types | None = None
    """The elements of numbered types, in order; or of any labels, by name."""

    @property
    def most_points(self) -> int:
        return self.points or USUAL_POINTS


def records_of(source: Source, options: ReadOptions) -> Iterator[Record]:
    name = source.plain_name
    suffix = name.suffix.lower()
    for suffixes, advice in UNSUPPORTED.items():
        if suffix in suffixes:
            raise ValueError(f"a '{suffix}' file is {advice}")
    if name.name == potentials.DEEPMD_TYPES:
        if not source.file:
            raise ValueError("a DeePMD system cannot be read in an archive; unpack it")
        yield from potentials.read_deepmd(source.file.parent)
        return
    if cp2k.is_not_positions(name):
        raise ValueError("it holds CP2K's forces or velocities; give the -pos- file beside it")
    with source.open() as stream:
        if suffix in MESH_SUFFIXES:
            yield read_mesh(stream.read(), suffix[1:], options.most_points)
        elif suffix in sources.ARRAY_SUFFIXES:
            yield from _from_arrays(_seekable(stream), suffix, options.arrays, _class_names(source))
        elif suffix in sources.SCAN_SUFFIXES:
            yield (scans.read_pcd if suffix == ".pcd" else scans.read_las)(_seekable(stream))
        elif suffix in sources.SDF_SUFFIXES:
            yield from read_sdf(_text(stream))
        elif suffix == ".mol2":
            yield from read_mol2(_text(stream).read())
        elif suffix in sources.PDB_SUFFIXES:
            yield from proteins.read_pdb(_text(stream).read())
        elif source.file and (beside := cp2k.cp2k_files(source.file)):
            yield from cp2k.with_cp2k_files(read_xyz(_text(stream)), beside)
        else:
            yield from _by_content(source, stream, suffix)


def _by_content(source: Source, stream: BinaryIO, suffix: str) -> Iterator[Record]:
    """For the suffixes that several formats share, and the formats that have no settled one."""
    with source.open() as start:
        head = start.read(HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith(b"ITEM:"):
        yield from lammps.read_dump(_text(stream))
    elif head.startswith(b"BEGIN_CFG"):
        yield from potentials.read_cfg(_text(stream))
    elif suffix in sources.TEXT_SUFFIXES and embedded.CIF_MARK.encode() in head:
        with _on_disk(source, stream) as file:
            yield from embedded.read_cif_column(file)
    elif suffix in (*sources.XYZ_SUFFIXES, *sources.POINT_SUFFIXES, *sources.TEXT_SUFFIXES):
        yield from _atoms_or_points(_text(stream), suffix)
    elif suffix in sources.JSON_SUFFIXES and not re.match(
        rb'{\s*"1": {[^{]*("cell"|"ctime")', head
    ):
        yield from embedded.read_json(_text(stream).read(), by_line=suffix == ".jsonl")
    elif suffix in (".cif", ".mmcif") and MMCIF.search(head):
        yield from proteins.read_mmcif(_text(stream).read())
    elif LAMMPS_DATA.search(head):
        yield lammps.read_data(_text(stream).read())
    else:
        with _on_disk(source, stream) as file:
            yield from read_with_ase(file)


@contextmanager
def _on_disk(source: Source, stream: BinaryIO) -> Iterator[Path]:
    """For the readers that take a path, and no stream."""
    if source.file and source.plain_name == source.relative:
        yield source.file
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, source.plain_name.name)
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        yield copy


def _text(stream: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, "utf-8-sig")


def _seekable(stream: BinaryIO) -> BinaryIO:
    return stream if stream.seekable() else io.BytesIO(stream.read())


def _atoms_or_points(lines: Iterator[str], suffix: str) -> Iterator[Record]:
    head = list(islice(lines, scans.MOST_HEADER_LINES))
    start = starts_with_atoms(head) if suffix in sources.XYZ_SUFFIXES else None
    if start is None:
        return scans.read_points(chain(head, lines))
    return read_xyz(chain(head[start:], lines))


def _from_arrays(
    stream: BinaryIO, suffix: str, names: ArrayNames, classes: list[str]
) -> Iterator[Record]:
    if suffix == ".npy":
        yield from records_in({"positions": np.lib.format.read_array(stream)}, ArrayNames())
    elif suffix in (".npz", ".mat"):
        arrays = read_arrays(stream) if suffix == ".npz" else _matlab_arrays(stream)
        yield from records_in(arrays, names, classes)
    else:
        for path, arrays in hdf5_groups(stream, names):
            for record in records_in(arrays, names, classes):
                record.keys |= {"group": path} if path else {}
                yield record


def _matlab_arrays(stream: BinaryIO) -> Arrays:
    from scipy.io import loadmat

    try:
        variables = loadmat(stream)
    except Exception as error:  # SciPy has several errors for a file that it cannot read.
        problem = f"SciPy cannot read it as a MATLAB file ({describe(error)})"
        raise ValueError(f"{problem}; save it with the option -v7") from error
    arrays = {name: np.asarray(value) for name, value in variables.items() if name[0] != "_"}
    # MATLAB has no arrays of one dimension.
    return {name: a[0] if a.ndim == 2 and len(a) == 1 else a for name, a in arrays.items()}


def companions(files: Sequence[Path]) -> list[Path]:
    """The other files that reading these opens."""
    return _class_listings(files) + [part for file in files for part in sources.parts_of(file)]


def _class_listings(files: Sequence[Path]) -> list[Path]:
    listings = (folder / CLASS_NAMES for folder in dict.fromkeys(file.parent for file in files))
    return [listing for listing in listings if listing.is_file()]


def _class_names(source: Source) -> list[str]:
    listings = _class_listings([source.file]) if source.file else []
    return listings[0].read_text("utf-8-sig").split() if listings else []
