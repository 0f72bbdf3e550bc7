"""The one in-memory form of molecules, crystals and point clouds."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Field

if TYPE_CHECKING:
    from ase import Atoms

NO_ELEMENT = 0
"""The atomic number of a point that is no atom."""
FIRST_TYPE = 128
"""Points of unnamed types 0, 1, 2 and so on are kept as atoms whose numbers start here."""
SMALL_MOLECULE = 64
"""Up to so many atoms, looking at every pair costs less than searching for neighbours."""
POINTS_IN_A_CHUNK = 2**15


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
    cells: NDArray[np.float64] | None = None
    """(structures, 3, 3) Lattice vectors as rows, with zeros where it does not repeat."""
    inputs: Mapping[Field, NDArray[Any]] = field(default_factory=dict)
    """Whatever else a model is given, with a row for each structure or for each point."""
    planar: bool = False
    """Whether the positions were given in 2D. Their z is then zero."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """(structures,) Where each one's points begin."""
        return np.cumsum(self.sizes) - self.sizes

    @property
    def batch_index(self) -> NDArray[np.int64]:
        """(points,) Which structure each belongs to."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        content = hashlib.sha256("\0".join(self.ids.tolist()).encode())
        for array in (self.sizes, self.elements, self.positions, self.cells, *self.inputs.values()):
            if array is not None:
                content.update(np.ascontiguousarray(array).data)
        content.update(repr(list(self.inputs)).encode() if self.inputs else b"")
        return content.hexdigest()

    @cached_property
    def present(self) -> set[int]:
        """The atomic numbers that occur."""
        return set(np.flatnonzero(np.bincount(self.elements)).tolist())

    @property
    def is_cloud(self) -> bool:
        return self.present == {NO_ELEMENT}

    @property
    def is_periodic(self) -> bool:
        return self.cells is not None and bool(self.cells.any())

    @property
    def are_small_molecules(self) -> bool:
        return not self.is_periodic and int(self.sizes.max()) <= SMALL_MOLECULE

    def points_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The places of these structures' points."""
        sizes = self.sizes[rows]
        new_starts = np.cumsum(sizes) - sizes
        return np.arange(sizes.sum()) + np.repeat(self.starts[rows] - new_starts, sizes)

    def values_of(self, of: Field, values: NDArray[Any], rows: NDArray[np.int64]) -> NDArray[Any]:
        """Those of a field's values that belong to these structures."""
        return values[self.points_of(rows) if of.per_point else rows]

    def select(self, rows: NDArray[np.int64]) -> "Structures":
        return self.regrouped(rows, self.points_of(rows), self.sizes[rows])

    def regrouped(
        self, rows: NDArray[np.int64], points: NDArray[np.int64], sizes: NDArray[np.int64]
    ) -> "Structures":
        """Structures of `sizes` made of `points`, each with the id and cell of one of `rows`."""
        return Structures(
            self.ids[rows],
            sizes,
            self.elements[points],
            self.positions.take(points, 0),
            None if self.cells is None else self.cells[rows],
            {of: values[points if of.per_point else rows] for of, values in self.inputs.items()},
            self.planar,
        )

    def chunks(self) -> Iterator[tuple[int, "Structures"]]:
        """Consecutive parts small enough to hold all their pairs, each with its first row."""
        firsts = np.flatnonzero(np.diff(self.starts // POINTS_IN_A_CHUNK)) + 1
        for rows in np.split(np.arange(len(self)), firsts):
            yield int(rows[0]), self.select(rows)

    def transformed(self, matrices: NDArray[np.float64]) -> "Structures":
        """Apply one of `(structures, 3, 3)` matrices to each structure."""
        moved = np.empty_like(self.positions)
        for start, size, matrix in zip(
            self.starts.tolist(), self.sizes.tolist(), matrices, strict=True
        ):
            np.matmul(
                self.positions[start : start + size], matrix.T, out=moved[start : start + size]
            )
        cells = None if self.cells is None else self.cells @ matrices.mT
        inputs = {
            each: self.transformed_values(each, values, matrices)
            for each, values in self.inputs.items()
        }
        return replace(self, positions=moved, cells=cells, inputs=inputs)

    def transformed_values(
        self, of: Field, values: NDArray[Any], matrices: NDArray[np.float64]
    ) -> NDArray[Any]:
        """The values of a field on these structures, once they are `transformed`."""
        return of.transformed(values, matrices[self.batch_index] if of.per_point else matrices)

    def origins(self, of: Field) -> NDArray[np.float64]:
        """(rows, width) What a field of positions is measured from: each point, or the centroid."""
        if of.per_point:
            return self.positions[:, : of.width]
        return np.add.reduceat(self.positions[:, : of.width], self.starts) / self.sizes[:, None]

    def centred(self) -> "Structures":
        centroids = np.add.reduceat(self.positions, self.starts) / self.sizes[:, None]
        return replace(self, positions=self.positions - np.repeat(centroids, self.sizes, axis=0))

    def wrapped(self) -> "Structures":
        """With each atom moved into its cell, from wherever a trajectory has taken it."""
        if self.cells is None:
            return self
        batch_index = self.batch_index
        fractions = np.einsum("px,pxv->pv", self.positions, np.linalg.pinv(self.cells)[batch_index])
        strayed = np.einsum("pv,pvx->px", np.floor(fractions), self.cells[batch_index])
        return replace(self, positions=self.positions - strayed)

    def radii(self) -> NDArray[np.float64]:
        """(structures,) How far each reaches from its centroid."""
        return np.maximum.reduceat(np.linalg.norm(self.centred().positions, axis=1), self.starts)

    def to_atoms(self) -> list["Atoms"]:
        """As ASE's objects, with each id in `info`. An unnamed type is X, with the array `type`."""
        from ase import Atoms

        cells = np.zeros((len(self), 3, 3)) if self.cells is None else self.cells
        parts = (np.split(array, self.starts[1:]) for array in (self.elements, self.positions))
        frames = []
        for name, cell, elements, xyz in zip(self.ids.tolist(), cells, *parts, strict=True):
            types = np.maximum(elements.astype(int) - FIRST_TYPE, -1)
            numbers = np.where(types < 0, elements, NO_ELEMENT)
            frames.append(Atoms(numbers, xyz, cell=cell, pbc=cell.any(1), info={"id": name}))
            if (types >= 0).any():
                frames[-1].new_array("type", types)
        return frames

    def species(self, elements: tuple[int, ...]) -> NDArray[np.int64]:
        """(points,) The place of each point's element within the sorted `elements`."""
        if unknown := sorted(self.present - set(elements)):
            raise ValueError(f"atomic numbers {unknown} are not among {list(elements)}")
        return np.searchsorted(elements, np.arange(256))[self.elements]

    def composition(self, elements: tuple[int, ...]) -> NDArray[np.int64]:
        """(structures, elements) How many atoms of each element each structure has."""
        cells = self.batch_index * len(elements) + self.species(elements)
        return np.bincount(cells, minlength=len(self) * len(elements)).reshape(len(self), -1)
