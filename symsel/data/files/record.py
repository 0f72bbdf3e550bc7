"""One structure, as any reader gives it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

HEAVIEST = 118
LABELLED_SYMBOL = re.compile(r"([A-Za-z]{1,2})[-_]?[0-9]*[+-]?")


@dataclass(slots=True)
class Record:
    positions: NDArray[np.float64]
    elements: bytes | None = None
    """Atomic numbers; a cloud has none."""
    keys: dict[str, Any] = field(default_factory=dict)
    cell: NDArray[np.float64] | None = None
    name: str = ""
    has_forces: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    """Of the keys, where the format fixes them."""
    misfits: Mapping[str, str] = field(default_factory=dict)
    """What the arrays that are no keys are, for a user who asks for one as a target."""


@cache
def atomic_number(word: str) -> int:
    """From a symbol in any letter case, a label such as C12, or the number itself."""
    from ase.data import atomic_numbers

    known = atomic_numbers | {"D": 1, "T": 1}
    match = LABELLED_SYMBOL.fullmatch(word)
    number = int(word) if word.isdecimal() else known.get(match[1].capitalize(), 0) if match else 0
    if not 1 <= number <= HEAVIEST:
        raise ValueError(f"'{word[:20]}' is no element; mend or remove that atom")
    return number


def periodic_part(cell: Any, repeats: Any) -> NDArray[np.float64] | None:
    """The lattice vectors along which a structure repeats, with zeros for the others."""
    repeats = np.broadcast_to(np.asarray(repeats, dtype=bool), 3)
    if not repeats.any():
        return None
    vectors = np.where(repeats[:, None], np.reshape(cell, (3, 3)), 0.0)
    if not vectors[repeats].any(axis=1).all():
        raise ValueError("it is periodic along a direction with no lattice vector; check its pbc")
    return vectors
