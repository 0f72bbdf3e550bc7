"""All the records of the user's files, gathered into arrays and kept in the cache."""

import json
import lzma
import sys
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays, parse_once
from symsel.core.errors import InputError, describe, find_name
from symsel.core.fields import Field
from symsel.core.io import ZIP_DAMAGE
from symsel.core.numerals import to_text
from symsel.core.prose import first_few
from symsel.core.structures import Structures
from symsel.data.files.checks import check_structures
from symsel.data.files.formats import ReadOptions, companions, records_of
from symsel.data.files.keys import ID_KEYS, LONGEST_VALUE, Keys
from symsel.data.files.record import Record
from symsel.data.files.shapes import chosen_points
from symsel.data.files.sources import note_on_skipped, sources_in
from symsel.data.files.species import Species, Types

NO_STRUCTURE = "it holds no structure in a form that symsel reads; see docs/formats.md"
MOST_KEYS = 1_000
DAMAGE = (OSError, MemoryError, tarfile.TarError, lzma.LZMAError, *ZIP_DAMAGE)

Found = Sequence[tuple[Path, PurePosixPath]]


@dataclass(frozen=True, eq=False)
class Reading:
    structures: Structures
    columns: Mapping[str, NDArray[Any]]
    """Each key's values: numbers, or text with gaps left empty."""
    units: Mapping[str, str]
    misfits: Mapping[str, str]
    labels: NDArray[np.str_]
    paths: NDArray[np.str_]
    files: NDArray[np.int64]
    """These three for each source: its name in messages, its relative path, and its found file."""
    sources: NDArray[np.int64]
    records: NDArray[np.int64]
    names: NDArray[np.str_]
    """These three for each structure: its source, its place there from 1, and any own name."""

    arrays: Mapping[Field, NDArray[Any]] = field(default_factory=dict)
    """The keys that are given for each point, or are several numbers, in their stored shapes."""
    notes: Sequence[str] = ()
    """What was left out or changed."""

    def place(self, row: int) -> str:
        return f"{self.labels[self.sources[row]]}: record {self.records[row]:,}"

    def ids_of(self, rows: NDArray[np.int64]) -> NDArray[np.str_]:
        """The ids that these structures would have if they were read alone."""
        columns = {key: values[rows] for key, values in self.columns.items()}
        paths = self.paths[self.sources[rows]].tolist()
        return _ids(self.names[rows].tolist(), columns, paths, self.records[rows].tolist())


def read_files(found: Found, options: ReadOptions, *, all_points: bool = False) -> Reading:
    """With `all_points`, large clouds keep every point, in the order of their files."""
    files = [file for file, _ in found]
    settings = (
        options.model_dump(include=set(ReadOptions.model_fields)),
        [(str(file), str(name)) for file, name in found],
        all_points,
    )

    def parse() -> Arrays:
        most_points = None if all_points else options.most_points
        notes: list[str] = []
        arrays = gather(_records(found, options, notes), most_points, options.types)
        arrays["skipped"] = np.array(notes, dtype=str)
        reading = unpack(arrays)
        check_structures(reading.structures, reading.place)
        return arrays

    try:
        return unpack(parse_once("files-8", files + companions(files), parse, options=settings))
    except OSError as error:
        raise InputError(f"cannot read {error.filename} ({error.strerror})") from error


Placed = tuple[Record, int, str, PurePosixPath, int]
"""A record with its found file, its source's label and relative path, and its number there."""


def _records(found: Found, options: ReadOptions, notes: list[str]) -> Iterator[Placed]:
    from rich.console import Console

    console = Console(stderr=True)
    with console.status("Reading the data, once") as status:
        if not sys.stderr.isatty():
            status.stop()
        for index, (file, relative) in enumerate(found):
            where, total = str(file), 0
            skipped: list[PurePosixPath] = []
            try:
                for source in sources_in(file, relative, skipped):
                    number, where = 0, source.label
                    try:
                        for number, record in enumerate(records_of(source, options), start=1):
                            yield record, index, source.label, source.plain_name, number
                    except (ValueError, *DAMAGE):
                        where = f"{source.label}: record {number + 1:,}"
                        raise
                    if not number:
                        raise ValueError(NO_STRUCTURE)
                    where, total = str(file), total + number
            except UnicodeDecodeError as error:
                raise InputError(f"{where}: it is not UTF-8 text; save it as that") from error
            except ValueError as error:
                raise InputError(f"{where}: {error}") from error
            except DAMAGE as error:
                problem = f"cannot be read to its end ({describe(error)}); copy it again"
                raise InputError(f"{where}: {problem}") from error
            if not total:
                held = first_few([str(name) for name in skipped], 5) or "nothing"
                raise InputError(f"{file} holds no file of structures, only {held}; unpack it")
            notes += note_on_skipped(file, skipped) if skipped else ()


def gather(placed: Iterable[Placed], most_points: int | None, types: Types | None = None) -> Arrays:
    """Clouds are cut down to `most_points`, if that is given. `unpack` makes it a `Reading`."""
    positions, names, numbers, source_index = [], [], [], []
    sources: list[tuple[str, str, int]] = []
    cells: dict[int, NDArray[np.float64]] = {}
    keys, species = Keys(), Species(types)
    notes: list[str] = []
    are_clouds, planar = None, True
    for row, (record, file, label, relative, number) in enumerate(placed):
        if number == 1:
            sources.append((label, str(relative), file))
        are_clouds = record.labels is None if are_clouds is None else are_clouds
        if are_clouds != (record.labels is None):
            kinds = ("atoms", "a shape")[:: 1 if are_clouds else -1]
            raise InputError(
                f"{label} holds {kinds[0]}, and {sources[0][0]} {kinds[1]}; "
                "choose one kind with a glob such as *.xyz"
            )
        points, kept, planar = record.positions, slice(None), planar and record.planar
        if record.labels is not None:
            try:
                species.add(record.labels, points)
            except ValueError as error:
                raise InputError(f"{label}: record {number:,}: {error}") from error
        elif most_points and len(points) > most_points and np.isfinite(points).all():
            kept = chosen_points(points, most_points)  # type: ignore[assignment]
        positions.append(points[kept])
        names.append(record.name[:LONGEST_VALUE])
        numbers.append(number)
        source_index.append(len(sources) - 1)
        if record.cell is not None:
            cells[row] = record.cell
        keys.add_units(record.units)
        keys.misfits |= record.misfits
        notes += (note for note in record.notes if note not in notes)
        for key, value in record.keys.items():
            keys.of_structures[key][row] = value
        for key, values in record.point_keys.items():
            keys.of_points[key][row] = values[kept]
        if len(keys.of_structures) + len(keys.of_points) > MOST_KEYS:
            raise InputError(f"{label}: record {number:,}: over {MOST_KEYS:,} keys, the limit")
    sizes = np.array([len(points) for points in positions], dtype=np.int64)
    elements = np.zeros(sizes.sum(), np.uint8) if are_clouds else species.numbers(notes)
    columns, fields = keys.tabulate(sizes, notes)
    fields |= _velocities(fields, elements)
    labels, paths, files = map(np.array, zip(*sources, strict=True))
    arrays = {
        "ids": _ids(names, columns, paths[source_index].tolist(), numbers),
        "sizes": sizes,
        "elements": elements,
        "positions": np.concatenate(positions),
        "about": np.array(json.dumps([[*columns], [*fields], keys.units, keys.misfits, notes])),
        "labels": labels,
        "paths": paths,
        "files": files,
        "sources": np.array(source_index),
        "records": np.array(numbers),
        "names": np.array(names),
        "planar": np.array(planar),
    }
    if cells:
        arrays["cells"] = np.zeros((len(sizes), 3, 3))
        arrays["cells"][list(cells)] = list(cells.values())
    arrays |= {f"column{place}": column for place, column in enumerate(columns.values())}
    return arrays | {f"array{place}": values for place, values in enumerate(fields.values())}


def _velocities(
    fields: Mapping[tuple[str, bool], NDArray[Any]], elements: NDArray[np.uint8]
) -> dict[tuple[str, bool], NDArray[Any]]:
    """ASE keeps momenta in their place, and masses only where they are not the usual ones."""
    momenta = fields.get(("momenta", True))
    if momenta is None or momenta.shape[1:] != (3,) or ("velocities", True) in fields:
        return {}
    from ase.data import atomic_masses

    masses = atomic_masses[np.where(elements < len(atomic_masses), elements, 0)]
    given = fields.get(("masses", True), masses)
    return {("velocities", True): momenta / np.where(np.isnan(given), masses, given)[:, None]}


def unpack(arrays: Arrays) -> Reading:
    keys, names, units, misfits, notes = json.loads(arrays["about"].item())
    ids, sizes, elements, positions = map(
        arrays.__getitem__, ("ids", "sizes", "elements", "positions")
    )
    fields = {}
    for place, (name, per_point) in enumerate(names):
        values = arrays[f"array{place}"]
        unit = units.get(name, "")
        fields[Field(name, unit, per_point=per_point, shape=values.shape[1:])] = values
    return Reading(
        Structures(
            ids, sizes, elements, positions, arrays.get("cells"), {}, bool(arrays["planar"])
        ),
        {key: arrays[f"column{place}"] for place, key in enumerate(keys)},
        units,
        misfits,
        **{key: arrays[key] for key in ("labels", "paths", "files", "sources", "records", "names")},
        arrays=fields,
        notes=[*notes, *map(str, arrays.get("skipped", ()))],
    )


def _ids(
    names: list[str], columns: Mapping[str, NDArray[Any]], paths: list[str], numbers: list[int]
) -> NDArray[np.str_]:
    """The records' own names where those tell them apart, else their files' names."""
    keys = filter(None, (find_name(key, columns) for key in ID_KEYS))
    in_file = Counter(paths)
    stems = {path: PurePosixPath(path).stem for path in in_file}

    def numbered(files: Iterable[str]) -> list[str]:
        each = zip(files, paths, numbers, strict=True)
        return [f"{file}:{number}" if in_file[path] > 1 else file for file, path, number in each]

    def choices() -> Iterator[list[str]]:
        yield names
        yield from (to_text(columns[key]).tolist() for key in keys)
        yield numbered(stems[path] for path in paths)
        yield numbered(paths)
        yield [f"{path}:{row + 1}" for row, path in enumerate(paths)]

    return np.array(next(ids for ids in choices() if all(ids) and len(set(ids)) == len(ids)))
