"""All the records of the user's files, gathered into arrays and kept in the cache."""

import json
import lzma
import sys
import tarfile
from collections import Counter, defaultdict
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
from symsel.core.structures import Structures
from symsel.data.files.checks import check_structures
from symsel.data.files.formats import ReadOptions, class_listings, records_of
from symsel.data.files.record import Record
from symsel.data.files.shapes import with_count
from symsel.data.files.sources import sources_in

ID_KEYS = ("id", "name", "mol_id", "material_id", "structure_id", "identifier", "uid", "comment")
LONGEST_VALUE = 120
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
    has_forces: bool
    labels: NDArray[np.str_]
    paths: NDArray[np.str_]
    files: NDArray[np.int64]
    """These three for each source: its name in messages, its relative path, and its found file."""
    sources: NDArray[np.int64]
    records: NDArray[np.int64]
    """These two for each structure: its source, and its place there, from 1."""

    arrays: Mapping[Field, NDArray[Any]] = field(default_factory=dict)
    """The keys that are given for each point, or are several numbers, in their stored shapes."""

    def place(self, row: int) -> str:
        return f"{self.labels[self.sources[row]]}: record {self.records[row]:,}"


def read_files(found: Found, options: ReadOptions) -> Reading:
    files = [file for file, _ in found]
    settings = (
        options.model_dump(include=set(ReadOptions.model_fields)),
        [(str(file), str(name)) for file, name in found],
    )

    def parse() -> Arrays:
        arrays = gather(_records(found, options), options.most_points)
        reading = unpack(arrays)
        check_structures(reading.structures, reading.place)
        return arrays

    try:
        return unpack(parse_once("files-1", files + class_listings(files), parse, options=settings))
    except OSError as error:
        raise InputError(f"cannot read {error.filename} ({error.strerror})") from error


Placed = tuple[Record, int, str, PurePosixPath, int]
"""A record with its found file, its source's label and relative path, and its number there."""


def _records(found: Found, options: ReadOptions) -> Iterator[Placed]:
    from rich.console import Console

    console = Console(stderr=True)
    with console.status("Reading the data, once") as status:
        if not sys.stderr.isatty():
            status.stop()
        for index, (file, relative) in enumerate(found):
            where, total = str(file), 0
            try:
                for source in sources_in(file, relative):
                    number, where = 0, source.label
                    try:
                        for number, record in enumerate(records_of(source, options), start=1):
                            yield record, index, source.label, source.plain_name, number
                    except (ValueError, *DAMAGE):
                        where = f"{source.label}: record {number + 1:,}"
                        raise
                    if not number:
                        raise ValueError("it holds no structure; remove it, or write it again")
                    where, total = str(file), total + number
            except UnicodeDecodeError as error:
                raise InputError(f"{where}: it is not UTF-8 text; save it as that") from error
            except ValueError as error:
                raise InputError(f"{where}: {error}") from error
            except DAMAGE as error:
                problem = f"cannot be read to its end ({describe(error)}); copy it again"
                raise InputError(f"{where}: {problem}") from error
            if not total:
                raise InputError(f"{file} holds no file of structures")


def gather(placed: Iterable[Placed], most_points: int) -> Arrays:
    positions, elements, names, numbers, batch_index = [], [], [], [], []
    sources: list[tuple[str, str, int]] = []
    cells: dict[int, NDArray[np.float64]] = {}
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    units: dict[str, str] = {}
    misfits: dict[str, str] = {}
    has_forces, of_points = False, None
    for row, (record, file, label, relative, number) in enumerate(placed):
        if number == 1:
            sources.append((label, str(relative), file))
            units |= record.units
            misfits |= record.misfits
        of_points = record.elements is None if of_points is None else of_points
        if of_points != (record.elements is None):
            kinds = ("atoms", "a shape")[:: 1 if of_points else -1]
            raise InputError(
                f"{label} holds {kinds[0]}, and {sources[0][0]} {kinds[1]}; "
                "choose one kind with a glob such as *.xyz"
            )
        points = record.positions
        if of_points and len(points) > most_points and np.isfinite(points).all():
            points = with_count(points, most_points)
        positions.append(points)
        elements.append(record.elements or bytes(len(points)))
        names.append(record.name[:LONGEST_VALUE])
        numbers.append(number)
        batch_index.append(len(sources) - 1)
        has_forces |= record.has_forces
        if record.cell is not None:
            cells[row] = record.cell
        for key, value in record.keys.items():
            columns[key][row] = value
        if len(columns) > MOST_KEYS:
            raise InputError(f"{label}: record {number:,}: over {MOST_KEYS:,} keys, the limit")
    count = len(positions)
    values = {key: _column(column, count) for key, column in columns.items()}
    labels, paths, files = map(np.array, zip(*sources, strict=True))
    arrays = {
        "ids": _ids(names, values, paths[batch_index].tolist(), numbers),
        "sizes": np.array([len(points) for points in positions], dtype=np.int64),
        "elements": np.frombuffer(b"".join(elements), dtype=np.uint8),
        "positions": np.concatenate(positions),
        "about": np.array(json.dumps([list(values), units, misfits, has_forces])),
        "labels": labels,
        "paths": paths,
        "files": files,
        "sources": np.array(batch_index),
        "records": np.array(numbers),
    }
    if cells:
        arrays["cells"] = np.zeros((count, 3, 3))
        arrays["cells"][list(cells)] = list(cells.values())
    return arrays | {f"column{place}": column for place, column in enumerate(values.values())}


def unpack(arrays: Arrays) -> Reading:
    keys, units, misfits, has_forces = json.loads(arrays["about"].item())
    ids, sizes, elements, positions = map(
        arrays.__getitem__, ("ids", "sizes", "elements", "positions")
    )
    return Reading(
        Structures(ids, sizes, elements, positions, arrays.get("cells")),
        {key: arrays[f"column{place}"] for place, key in enumerate(keys)},
        units,
        misfits,
        has_forces,
        **{key: arrays[key] for key in ("labels", "paths", "files", "sources", "records")},  # type: ignore[arg-type]
    )


def _column(values: Mapping[int, Any], count: int) -> NDArray[Any]:
    kinds = set(map(type, values.values()))
    if kinds <= {int, float} and (kinds == {float} or max(map(abs, values.values())) < 2**53):
        numbers = np.full(count, np.nan)
        numbers[list(values)] = list(values.values())
        return numbers
    return np.array([str(values.get(row, ""))[:LONGEST_VALUE].strip() for row in range(count)])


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
