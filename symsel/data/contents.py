"""A whole data set, as read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import find_name
from symsel.core.fields import Target
from symsel.core.numerals import are_numbers, to_numbers
from symsel.core.prose import plural
from symsel.core.splits import Rows
from symsel.core.structures import Structures
from symsel.symmetry.groups import Axis


@dataclass(frozen=True, eq=False, repr=False)
class Contents:
    structures: Structures
    labels: Mapping[Target, NDArray[Any]]
    """One for each structure: numbers, text, or indices into the target's `classes`."""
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

    def target(self, name: str) -> Target | None:
        found = find_name(name, self.keys)
        return next((target for target in self.labels if target.name == found), None)

    def __getitem__(self, name: str) -> NDArray[Any]:
        """A key's values: numbers if most are, and else text."""
        if (target := self.target(name)) is None:
            raise KeyError(name)
        values = self.labels[target]
        if target.classes:
            return np.array(target.classes)[values]
        return to_numbers(values) if are_numbers(values) else values

    def place(self, row: int, key: str = "") -> str:
        return self.locate(row, key) if self.locate else f"structure {self.structures.ids[row]}"
