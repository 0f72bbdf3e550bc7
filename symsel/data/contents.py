"""A whole data set, as read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, find_name, suggest
from symsel.core.fields import NO_CLASS, Target
from symsel.core.numerals import are_numbers, to_numbers
from symsel.core.prose import first_few, plural
from symsel.core.splits import Rows
from symsel.core.structures import Structures
from symsel.data.targets import FieldOptions, TargetOptions, interpret
from symsel.symmetry.axes import Axis

POINT_NUMBER = "point_number"
"""An input that any data has: each point's place in its structure, as a class."""


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    structures: Structures
    labels: Mapping[Target, NDArray[Any]]
    """A row for each structure or point: numbers, text, or indices into the field's `classes`."""
    official: Rows | None = None
    """The rows of the splits that come with the data: `train`, and any of the others."""
    up: Axis = "z"
    usual: Sequence[str] = ()
    """The targets of a spec that names none."""
    isolated: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """By target and atomic number, the value for a lone atom."""
    misfits: Mapping[str, str] = field(default_factory=dict)
    """Why each of some other names is no key."""
    notes: Sequence[str] = ()
    """What the user should know of how it was read."""
    locate: Callable[[int, str], str] | None = None
    """From a row and a key to the file and record that the value came from."""

    def __repr__(self) -> str:
        return f"<{plural(len(self.structures), 'structure')}, with keys {self.keys}>"

    @property
    def keys(self) -> list[str]:
        return [target.name for target in self.labels]

    @property
    def columns(self) -> dict[Target, NDArray[Any]]:
        """The keys that have one value for each structure."""
        return {
            of: values
            for of, values in self.labels.items()
            if values.ndim == 1 and not of.per_point
        }

    def field(self, asked: FieldOptions) -> tuple[Target, NDArray[Any]]:
        """A key as the spec describes it, with its values as `Field` lays them out."""
        name = asked.name
        if (field := self.target(name)) is not None:
            values = self.labels[field]
            field = replace(field, name=name) if name.lower() != field.name.lower() else field
        elif name == POINT_NUMBER:
            places = (
                np.arange(len(self.structures.elements))
                - self.structures.starts[self.structures.batch_index]
            )
            names = tuple(str(number + 1) for number in range(places.max() + 1))
            field, values = Target(name, classes=names, per_point=True), places
        elif misfit := find_name(name, self.misfits):
            fix = "a field has a value of one shape for each structure, or for each point"
            raise InputError(f"'{misfit}' {self.misfits[misfit]}; {fix}")
        else:
            advice = suggest(name, self.keys) if self.keys else ""
            near = f"{advice} The" if advice.endswith("?") else "the"
            kind = "target" if isinstance(asked, TargetOptions) else "input"
            raise InputError(f"unknown {kind} '{name}'; {near} {self.describe_keys()}")
        try:
            found, values = interpret(field, values, asked, self.structures)
        except InputError as error:
            cause = f"{self.misfits[field.name]}; fix that" if field.name in self.misfits else error
            raise InputError(f"'{name}' {cause}") from error
        named_here = found.classes and not field.classes
        return self._test_classes_last(found, values) if named_here else (found, values)

    def _test_classes_last(
        self, field: Target, values: NDArray[Any]
    ) -> tuple[Target, NDArray[Any]]:
        """So that a class that only a test set has changes no training label."""
        given = [rows for split, rows in (self.official or {}).items() if split in ("train", "val")]
        if not given:
            return field, values
        trained = self.structures.values_of(field, values, np.concatenate(given))
        order = np.argsort(~np.isin(np.arange(len(field.classes)), trained), kind="stable")
        classes = tuple(field.classes[index] for index in order)
        return replace(field, classes=classes), np.append(order.argsort(), NO_CLASS)[values]

    def describe_keys(self) -> str:
        if self.keys:
            return f"data has the keys {first_few(self.keys)}"
        return "data has no keys; name a CSV file of ids and targets in dataset.labels"

    def target(self, name: str) -> Target | None:
        found = find_name(name, self.keys)
        if found is None and name == "charges":  # ASE writes these to XYZ as the column `charge`.
            found = next(
                (of.name for of in self.labels if of.per_point and of.name == "charge"), None
            )
        return next((target for target in self.labels if target.name == found), None)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A key's values: numbers if most are, and else text."""
        if (target := self.target(name)) is None:
            raise KeyError(name)
        values = self.labels[target]
        if target.classes:
            return np.array(target.classes)[values]
        return to_numbers(values) if values.ndim == 1 and are_numbers(values) else values

    def place_of_value(self, of: Target, row: int) -> str:
        """Given a row of a field's values, which may be a point's."""
        if not of.per_point:
            return self.place(row, of.name)
        structure = int(self.structures.batch_index[row])
        number = row - self.structures.starts[structure] + 1
        return f"{self.place(structure, of.name)}, point {number:,}"

    def place(self, row: int, key: str = "") -> str:
        return self.locate(row, key) if self.locate else f"structure {self.structures.ids[row]}"
