"""New structures for a trained model: from files, ASE's objects or arrays, with its inputs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays
from symsel.core.errors import InputError
from symsel.core.fields import Field, FieldType
from symsel.core.prose import first_few
from symsel.core.structures import Structures
from symsel.data.contents import POINT_NUMBER, Contents
from symsel.data.files.arrays import records_in
from symsel.data.files.checks import check_structures
from symsel.data.files.formats import ReadOptions
from symsel.data.files.other_atoms import record_of
from symsel.data.files.reading import Placed, Reading, gather, read_files, unpack
from symsel.data.files.record import Record
from symsel.data.files.sources import find_files
from symsel.data.posing import refuse_gaps
from symsel.data.targets import FieldOptions


def read_given(given: Any, options: ReadOptions) -> Contents:
    """Every point is kept, in the order in which it is given."""
    if isinstance(given, Contents):
        return given
    if isinstance(given, Structures):
        return Contents(replace(given, inputs={}), given.inputs)
    reading = _reading(given, options)
    columns = {Field(key, reading.units.get(key, "")): v for key, v in reading.columns.items()}
    return Contents(
        reading.structures,
        columns | dict(reading.arrays),
        misfits=reading.misfits,
        notes=reading.notes,
        locate=lambda row, key: reading.place(row),
    )


def with_inputs(contents: Contents, fields: Sequence[Field]) -> Structures:
    """The structures, carrying the inputs that a model was trained with."""
    return replace(contents.structures, inputs={of: _values(contents, of) for of in fields})


def _values(contents: Contents, trained: Field) -> NDArray[Any]:
    usual: FieldType | None = "class" if trained.classes else None if trained.irreps else "scalar"
    name, own = trained.name, contents.target(trained.name)
    if trained.per_point and name == "charge" and not (own and own.per_point):
        name = "charges"  # As ASE calls that column of an XYZ file.
    needs = f"this model needs the input '{trained.name}', a {trained.kind}"
    if not (contents.target(name) or name == POINT_NUMBER or name in contents.misfits):
        keys = f"only {first_few(contents.keys)}" if contents.keys else "no keys"
        raise InputError(f"{needs}, and these structures have {keys}")
    asked = FieldOptions(
        name=name,
        type=trained.type or usual,
        irreps=trained.irreps or None,
        per_point=trained.per_point,
    )
    try:
        found, values = contents.field(asked)
    except InputError as error:
        raise InputError(f"{needs}: {error}") from error
    refuse_gaps(
        contents,
        found,
        np.flatnonzero(found.is_missing(values)),
        "give it, since the model needs it",
    )
    if found.unit and trained.unit and found.unit != trained.unit:
        raise InputError(
            f"'{trained.name}' is in {found.unit}, and this model was trained on {trained.unit}"
        )
    if not trained.classes:
        return values
    used = np.array(found.classes)[np.unique(values)].tolist()
    if unknown := [name for name in used if name not in trained.classes]:
        raise InputError(
            f"this model was trained on nothing whose {trained.name} is {first_few(unknown, 5)}"
        )
    return np.array([trained.classes.index(name) if name in used else 0 for name in found.classes])[
        values
    ]


def _reading(given: Any, options: ReadOptions) -> Reading:
    paths = given if isinstance(given, list | tuple) and given else [given]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        found = [file for path in paths for file in find_files(Path(path).absolute())]
        return read_files(found, options, all_points=True)
    placed: list[Placed] = []
    name = PurePosixPath("structure")
    try:
        for record in _records(given, options):
            placed.append((record, 0, "the input", name, len(placed) + 1))
    except (ValueError, TypeError) as error:
        raise InputError(f"the input: record {len(placed) + 1:,}: {error}") from error
    if not placed:
        raise InputError("the input holds no structure")
    reading = unpack(gather(placed, None, options.types))
    check_structures(reading.structures, reading.place)
    return reading


def _records(given: Any, options: ReadOptions) -> Iterator[Record]:
    if isinstance(given, Mapping):
        yield from records_in(end_to_end(given), options.arrays)
        return
    if isinstance(given, list | tuple) and given and all(isinstance(e, Mapping) for e in given):
        raise InputError(
            "the input is a list of mappings; give one mapping, with a list for each key, as in "
            "{'positions': [...], 'forces': [...]}"
        )
    lone = hasattr(given, "numbers") or getattr(given, "ndim", None) == 2
    for item in [given] if lone else given:
        record = record_of(item) if hasattr(item, "numbers") else Record(np.array(item, float))
        if record.positions.shape[1:] == (2,):
            record = Record(np.pad(record.positions, [(0, 0), (0, 1)]), planar=True)
        if record.positions.shape[1:] != (3,):
            raise ValueError(
                f"it has shape {record.positions.shape}, not (points, 3) or (points, 2)"
            )
        yield record


def end_to_end(data: Mapping[str, Any]) -> Arrays:
    """Lists of arrays of unequal length, one for each structure, are joined."""
    arrays: Arrays = {}
    for name, values in data.items():
        listed = isinstance(values, list | tuple) and len(values) and np.ndim(values[0])
        if listed and len(set(sizes := [len(each) for each in values])) > 1:
            if not np.array_equal(arrays.setdefault("sizes", np.array(sizes)), sizes):
                raise InputError(f"data: the arrays in '{name}' differ in length from the others")
            values = np.concatenate(values)
        arrays[str(name)] = np.asarray(values)
        if arrays[str(name)].dtype == object:
            raise InputError(f"data: '{name}' should hold numbers or text, with NaN for a gap")
    return arrays
