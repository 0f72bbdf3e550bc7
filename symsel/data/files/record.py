"""One structure, as any reader gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Label = str | int
"""What a file calls an atom: text as it is written, or a number that is surely an atomic number."""


@dataclass(slots=True)
class Record:
    positions: NDArray[np.float64]
    labels: Sequence[Label] | None = None
    """A cloud has none."""
    keys: dict[str, Any] = field(default_factory=dict)
    """Numbers, text and arrays that belong to the whole structure."""
    cell: NDArray[np.float64] | None = None
    name: str = ""
    point_keys: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Each with a row for every point."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Of the keys, where the format or the file gives them."""
    misfits: Mapping[str, str] = field(default_factory=dict)
    """What the arrays that are no keys are, for a user who asks for one."""
    notes: Sequence[str] = ()
    """What the reader left out or changed, as sentences."""
    planar: bool = False
    """Whether its positions were given in 2D."""


def periodic_part(cell: Any, repeats: Any) -> NDArray[np.float64] | None:
    """The lattice vectors along which a structure repeats, with zeros for the others."""
    repeats = np.broadcast_to(np.asarray(repeats, dtype=bool), 3)
    # Programs that must write a cell for a molecule write zeros.
    if not (repeats.any() and np.any(cell)):
        return None
    vectors = np.where(repeats[:, None], np.reshape(cell, (3, 3)), 0.0)
    if not vectors[repeats].any(axis=1).all():
        raise ValueError("it is periodic along a direction with no lattice vector; check its pbc")
    return vectors
