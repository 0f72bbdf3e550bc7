"""How arrays hold the points of many structures: stacked, padded, or end to end."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

OF_POINTS = re.compile(
    r"^[Fvq]$|(?i:force|grad|^vels?$|veloc|moment(a|um)|charges|mass(es)?$|normal|magmoms|born"
    r"|per_?(atom|point)|atomic|seg)"
)
OF_STRUCTURES = re.compile(r"(?i)dipole|^mu$|stress|virial|polari[sz]|^alpha$|field|quadrupole")
TENSOR_SHAPES = ((3,), (6,), (9,), (3, 3))


@dataclass(frozen=True)
class Layout:
    slots: tuple[int, ...]
    """The shape of the positions, less their last axis."""
    sizes: NDArray[np.int64]
    real: NDArray[np.bool_]
    """Which of the slots hold a point."""

    @classmethod
    def of(cls, slots: tuple[int, ...], sizes: NDArray[Any] | None) -> "Layout | None":
        """None if the sizes disagree with the slots."""
        counts = np.array(slots[-1:]) if sizes is None else sizes.astype(np.int64).ravel()
        if len(slots) == 1:
            fits = (counts >= 0).all() and counts.sum() == slots[0]
            return cls(slots, counts, np.ones(slots, bool)) if fits else None
        counts = counts.repeat(slots[0]) if len(counts) == 1 else counts
        if len(counts) != slots[0] or ((counts < 0) | (counts > slots[1])).any():
            return None
        return cls(slots, counts, np.arange(slots[1]) < counts[:, None])

    def without(self, padding: NDArray[np.bool_]) -> "Layout":
        """`padding` has a row for each of the present points."""
        real = self.real.copy()
        real[self.real] = ~padding
        sizes = np.bincount(self.batch_index[~padding], minlength=len(self.sizes))
        return Layout(self.slots, sizes, real)

    @property
    def batch_index(self) -> NDArray[np.int64]:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        ends = np.cumsum(self.sizes).tolist()
        return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def of_points(self, array: NDArray[Any]) -> NDArray[Any] | None:
        """With a row for each point, if its shape allows that."""
        rank = len(self.slots)
        if array.shape[:rank] == self.slots:
            slots = array
        elif rank == 2 and array.shape[:1] == self.slots[1:]:
            slots = np.broadcast_to(array, (self.slots[0], *array.shape))
        elif rank == 2 and array.shape[:1] == (self.real.size,):
            slots = array.reshape(*self.slots, *array.shape[1:])
        elif rank == 1 and len(self.sizes) == 1 and array.shape[:2] == (1, *self.slots):
            slots = array[0]
        else:
            return None
        values = slots[self.real]
        return values[:, 0] if values.shape[1:] == (1,) else values

    def of_structures(self, array: NDArray[Any]) -> NDArray[Any] | None:
        """With a row for each structure, if its shape allows that."""
        count = len(self.sizes)
        if array.size == 1:
            return np.broadcast_to(array.ravel(), count)
        if array.size == count and count in array.shape:
            return array.ravel()
        if array.shape[:1] == (count,):
            return array.reshape(count, *(length for length in array.shape[1:] if length != 1))
        return array[None] if count == 1 else None

    def place(self, name: str, array: NDArray[Any]) -> tuple[bool, NDArray[Any]] | None:
        """Whether it is per point, and its rows. In doubt it is per structure, in full."""
        count, named_for_points = len(self.sizes), OF_POINTS.search(name)
        if named_for_points and array.shape == (count, 3 * self.slots[-1]):
            array = array.reshape(*self.slots, 3)
        points, structures = self.of_points(array), self.of_structures(array)
        if OF_STRUCTURES.search(name) and not named_for_points:
            if structures is None and array.shape in TENSOR_SHAPES:
                structures = np.broadcast_to(array, (count, *array.shape))
            if structures is not None and structures.shape[1:] in ((), *TENSOR_SHAPES):
                return False, structures
        if points is None or structures is None:
            rows = structures if points is None else points
            return None if rows is None else (points is not None, rows)
        whole = array.shape[: len(self.slots)] == self.slots
        shared_or_lone = structures.ndim == 1 or not (whole or count == 1)
        doubtful = shared_or_lone or structures.shape[1:] in TENSOR_SHAPES
        if doubtful and whole and array.dtype.kind == "f" and not self.real.all():
            doubtful = bool(np.nan_to_num(array[~self.real]).any())
        return (False, structures) if doubtful and not named_for_points else (True, points)
