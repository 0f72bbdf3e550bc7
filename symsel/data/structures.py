"""The one in-memory form of molecules and other sets of points."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

NO_ELEMENT = 0
"""The atomic number of a point that is no atom."""


@dataclass(frozen=True, eq=False)
class Structures:
    """Many structures, with their points laid end to end."""

    ids: NDArray[np.str_]
    """(structures,)"""
    sizes: NDArray[np.int64]
    """(structures,) How many points each has."""
    elements: NDArray[np.uint8]
    """(points,) Atomic numbers."""
    positions: NDArray[np.float64]
    """(points, 3)"""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """(structures,) Where each one's points begin."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def owners(self) -> NDArray[np.int64]:
        """(points,) Which structure each belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        content = hashlib.sha256("\0".join(self.ids.tolist()).encode())
        for array in (self.sizes, self.elements, self.positions):
            content.update(np.ascontiguousarray(array).data)
        return content.hexdigest()

    @cached_property
    def present(self) -> set[int]:
        """The atomic numbers that occur."""
        return set(np.flatnonzero(np.bincount(self.elements)).tolist())

    def select(self, rows: NDArray[np.int64]) -> "Structures":
        sizes = self.sizes[rows]
        new_starts = np.cumsum(sizes) - sizes
        points = np.arange(sizes.sum()) + np.repeat(self.starts[rows] - new_starts, sizes)
        return Structures(
            self.ids[rows], sizes, self.elements[points], self.positions.take(points, 0)
        )

    def transformed(self, matrices: NDArray[np.float64]) -> "Structures":
        """Apply one of `(structures, 3, 3)` matrices to each structure."""
        moved = np.empty_like(self.positions)
        for start, size, matrix in zip(
            self.starts.tolist(), self.sizes.tolist(), matrices, strict=True
        ):
            np.matmul(
                self.positions[start : start + size], matrix.T, out=moved[start : start + size]
            )
        return replace(self, positions=moved)

    def centred(self) -> "Structures":
        centroids = np.add.reduceat(self.positions, self.starts) / self.sizes[:, None]
        return replace(self, positions=self.positions - np.repeat(centroids, self.sizes, axis=0))

    def species(self, elements: tuple[int, ...]) -> NDArray[np.int64]:
        """(points,) The place of each point's element within the sorted `elements`."""
        if unknown := sorted(self.present - set(elements)):
            raise ValueError(f"atomic numbers {unknown} are not among {list(elements)}")
        return np.searchsorted(elements, np.arange(256))[self.elements]

    def composition(self, elements: tuple[int, ...]) -> NDArray[np.int64]:
        """(structures, elements) How many atoms of each element each structure has."""
        cells = self.owners * len(elements) + self.species(elements)
        return np.bincount(cells, minlength=len(self) * len(elements)).reshape(len(self), -1)
