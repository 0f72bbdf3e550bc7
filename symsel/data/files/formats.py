"""Choosing the reader for a file."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, BinaryIO

import numpy as np
from pydantic import Field

from symsel.core.io import read_arrays
from symsel.core.options import Count, Options
from symsel.data.files import sources
from symsel.data.files.arrays import ArrayNames, records_in
from symsel.data.files.hdf5 import hdf5_groups
from symsel.data.files.other_atoms import read_with_ase
from symsel.data.files.record import Record
from symsel.data.files.sdf import read_sdf
from symsel.data.files.shapes import MESH_SUFFIXES, read_points, sample_mesh
from symsel.data.files.sources import Source
from symsel.data.files.species import Types
from symsel.data.files.xyz import read_xyz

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
    suffix = source.plain_name.suffix.lower()
    with source.open() as stream:
        if suffix in MESH_SUFFIXES:
            yield Record(sample_mesh(stream.read(), suffix[1:], options.most_points))
        elif suffix in (".npz", ".npy", *sources.HDF5_SUFFIXES):
            seekable = stream if stream.seekable() else io.BytesIO(stream.read())
            yield from _from_arrays(seekable, suffix, options.arrays, _class_names(source))
        elif suffix in sources.SDF_SUFFIXES:
            yield from read_sdf(_lines(stream))
        elif suffix in (*sources.XYZ_SUFFIXES, *sources.POINT_SUFFIXES, *sources.TEXT_SUFFIXES):
            yield from _atoms_or_points(_lines(stream), suffix)
        elif source.file:
            yield from read_with_ase(source.file)
        else:
            with tempfile.TemporaryDirectory() as folder:
                copy = Path(folder, source.plain_name.name)
                with copy.open("wb") as target:
                    shutil.copyfileobj(stream, target)
                yield from read_with_ase(copy)


def _lines(stream: BinaryIO) -> Iterator[str]:
    return iter(io.TextIOWrapper(stream, "utf-8-sig"))


def _atoms_or_points(lines: Iterator[str], suffix: str) -> Iterator[Record]:
    """Scanners call their lists of points `.xyz` too, but start them with no count of atoms."""
    blanks = []
    for line in lines:
        blanks.append(line)
        if line.strip():
            break
    lines = chain(blanks, lines)
    if suffix in sources.XYZ_SUFFIXES and "".join(blanks).strip().isdecimal():
        yield from read_xyz(lines)
    elif len(points := read_points(lines)) or suffix not in sources.XYZ_SUFFIXES:
        yield Record(points)


def _from_arrays(
    stream: BinaryIO, suffix: str, names: ArrayNames, classes: list[str]
) -> Iterator[Record]:
    if suffix == ".npz":
        yield from records_in(read_arrays(stream), names, classes)
    elif suffix == ".npy":
        yield from records_in({"positions": np.lib.format.read_array(stream)}, ArrayNames(), ())
    else:
        for path, arrays in hdf5_groups(stream, names):
            for record in records_in(arrays, names, classes):
                record.keys |= {"group": path} if path else {}
                yield record


def class_listings(files: Sequence[Path]) -> list[Path]:
    listings = (folder / CLASS_NAMES for folder in dict.fromkeys(file.parent for file in files))
    return [listing for listing in listings if listing.is_file()]


def _class_names(source: Source) -> list[str]:
    listings = class_listings([source.file]) if source.file else []
    return listings[0].read_text("utf-8-sig").split() if listings else []
