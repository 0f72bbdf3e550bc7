"""Structures with their keys and predictions, as extended XYZ or CSV."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Field
from symsel.core.numerals import to_text
from symsel.core.prose import printable
from symsel.data.contents import Contents
from symsel.report.machine_readable import csv_cell

COMPONENTS = {
    2: list("xy"),
    4: ["xx", "xy", "yx", "yy"],
    3: list("xyz"),
    6: ["xx", "yy", "zz", "yz", "xz", "xy"],
    9: [row + column for row in "xyz" for column in "xyz"],
}
FULL_TENSORS = ("stress", "virial", "predicted_stress", "predicted_virial")
"""Extended XYZ has nine numbers for the first two, and a prediction must match its label."""


def as_extended_xyz(contents: Contents) -> str:
    """Arrays are laid flat, row by row. A key that a structure lacks is left out of its line."""
    from ase.io import write

    structures, text = contents.structures, io.StringIO()
    frames = structures.to_atoms()
    for field in contents.labels:
        values = _flat(contents, field)
        if field.name in FULL_TENSORS and field.type == "tensor" and not field.per_point:
            values = field.flattened(values)
        if field.per_point:
            if values.dtype.kind == "U":  # Columns are parted by spaces.
                values = np.array([re.sub(r"\s", "_", word) or "nan" for word in values.tolist()])
            for atoms, own in zip(frames, np.split(values, structures.starts[1:]), strict=True):
                atoms.arrays[re.sub(r'[\s:="]', "_", printable(field.name))] = own
            continue
        for atoms, value in zip(frames, values, strict=True):
            if isinstance(value, str) and value:
                atoms.info[printable(field.name)] = printable(value)
            elif not (isinstance(value, str) or np.isnan(value).all()):
                atoms.info[printable(field.name)] = value
    write(text, frames, "extxyz")
    return text.getvalue()


def as_csv(contents: Contents, *, per_point: bool) -> str:
    """A row for each structure or, `per_point`, for each point. Each component has a column."""
    from ase.data import chemical_symbols

    structures, text = contents.structures, io.StringIO()
    rows = structures.batch_index if per_point else np.arange(len(structures))
    columns: dict[str, NDArray[Any]] = {"id": structures.ids[rows]}
    if per_point:
        columns["point"] = np.arange(len(rows)) - structures.starts[rows] + 1
        if 0 < structures.elements.max() < len(chemical_symbols):
            columns["element"] = np.array(chemical_symbols)[structures.elements]
        columns |= dict(
            zip("xy" if structures.planar else "xyz", structures.positions.T, strict=False)
        )
    for field in (field for field in contents.labels if per_point or not field.per_point):
        for name, values in _components(field, _flat(contents, field)):
            columns.setdefault(name, values if field.per_point else values[rows])
    cells = (
        ["" if cell != cell else csv_cell(cell) for cell in each.tolist()]
        for each in columns.values()
    )
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(map(csv_cell, columns)), *zip(*cells, strict=True)])
    return text.getvalue()


def _flat(contents: Contents, field: Field) -> NDArray[Any]:
    values = contents[field.name]
    values = values if values.dtype.kind == "f" else to_text(values)
    return values.reshape(len(values), -1) if values.ndim > 1 else values


def _components(field: Field, values: NDArray[Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    if values.ndim == 1:
        yield field.name, values
        return
    width = values.shape[1]
    names = COMPONENTS[width] if field.type and width in COMPONENTS else range(1, width + 1)
    yield from zip((f"{field.name}_{name}" for name in names), values.T, strict=True)
