"""Fields: the inputs and targets of a model, and how rotations and reflections act on them."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from symsel.core.irreps import SCALAR, VECTOR, Array, Irrep, parse_terms, raising

FieldType = Literal["scalar", "class", "vector", "pseudovector", "position", "tensor"]
Matrices = TypeVar("Matrices", bound=Any)
"""A NumPy array or a torch tensor."""

IRREPS_OF_TYPES = {"vector": "1o", "position": "1o", "pseudovector": "1e"}
VOIGT_ORDER = (0, 4, 8, 5, 2, 1)
"""The places of xx, yy, zz, yz, xz and xy among a tensor's nine components."""
PLANAR_SHAPES = {"vector": ((2,),), "position": ((2,),), "tensor": ((2, 2), (4,))}
NO_CLASS = -1


@dataclass(frozen=True)
class Field:
    """A quantity that each structure, or each of its points, has.

    Its values have a row for each structure or point. A lone number or a class index is a row by
    itself, and any other value is `width` numbers. NaN or `NO_CLASS` marks a missing one.

    >>> dipole = Field("dipole", "D", type="vector")
    >>> dipole.transformed(np.array([[1.0, 2.0, 3.0]]), -np.eye(3)[None])
    array([[-1., -2., -3.]])
    """

    name: str
    unit: str = ""
    extensive: bool | None = None
    """Whether it adds up over the parts of a structure, as an energy does; None to find out."""
    description: str = ""
    classes: tuple[str, ...] = ()
    """The names of its classes; none for a quantity."""
    _: KW_ONLY
    type: FieldType | None = None
    """None for a scalar, for classes, where `irreps` says it, or while it is not yet known."""
    irreps: str = ""
    """In e3nn's notation and basis, for a field that has none of the types."""
    per_point: bool = False
    shape: tuple[int, ...] = ()
    """Of one value as the user stores it, such as (3, 3), (9,) or (6,) for a tensor."""
    symmetric: bool = False
    """Whether a tensor equals its transpose."""

    @property
    def planar(self) -> bool:
        """Whether it is a vector or tensor of 2D data, with components along x and y only."""
        shape = tuple(size for size in self.shape if size != 1)
        return shape in PLANAR_SHAPES.get(self.type or "", ())

    @property
    def blocks(self) -> dict[Irrep, Array]:
        """For each irrep in sorted order, `(width, copies, components)` orthonormal directions.

        A planar field has only the part of each irrep that lies in the plane.
        """
        if self.type == "tensor":
            return (_planar_tensor_blocks if self.planar else _tensor_blocks)(self.symmetric)
        if self.planar:
            return {VECTOR: np.eye(3)[:2, None]}
        usual = IRREPS_OF_TYPES.get(self.type or "", f"{len(self.classes) or 1}x0e")
        return _irreps_blocks(self.irreps or usual)

    @property
    def width(self) -> int:
        """How many numbers a model gives for one value: its components, or its classes."""
        return len(next(iter(self.blocks.values())))

    @property
    def basis(self) -> Array:
        """(width, degrees of freedom) All of `blocks`: six directions for a symmetric tensor."""
        blocks = (block @ self.components(irrep) for irrep, block in self.blocks.items())
        return np.hstack([block.reshape(len(block), -1) for block in blocks])

    def components(self, irrep: Irrep) -> Array:
        """(components, used) The directions of an irrep that it has: all, unless it is planar."""
        if not self.planar:
            return np.eye(irrep.dim)
        _, lengths, directions = np.linalg.svd(self.blocks[irrep][:, 0], full_matrices=False)
        return directions[lengths > 0.5].T

    @property
    def is_invariant(self) -> bool:
        return list(self.blocks) == [SCALAR]

    @property
    def kind(self) -> str:
        """What it is, in words."""
        name = "class" if self.classes else self.type or self.irreps or "scalar"
        return f"{name} for each {'point' if self.per_point else 'structure'}"

    def is_missing(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """(rows,) A value that lacks one component cannot be rotated, so all of it is missing."""
        if self.classes:
            return values == NO_CLASS
        return ~np.isfinite(values.reshape(len(values), self.width)).all(axis=1)

    def flattened(self, stored: Array) -> Array:
        """From values in the user's shape to `(rows, width)`."""
        rows = stored.reshape(len(stored), math.prod(stored.shape[1:]))
        if self.type == "tensor" and rows.shape[1] == len(VOIGT_ORDER):
            return rows[:, [0, 5, 4, 5, 1, 3, 4, 3, 2]]
        return rows

    def as_stored(self, rows: Array) -> Array:
        """Undo `flattened`."""
        if self.type == "tensor" and self.shape == (len(VOIGT_ORDER),):
            return (rows + rows.reshape(-1, 3, 3).mT.reshape(-1, 9))[:, VOIGT_ORDER] / 2
        return rows.reshape(len(rows), *(self.shape or ((self.width,) if self.width > 1 else ())))

    def action(self, matrices: Matrices, convert: Callable[[Array], Any] = np.asarray) -> Matrices:
        """(n, width, width) What each of `(n, 3, 3)` orthogonal matrices does to a value.

        For torch tensors, `convert` makes a constant a tensor of the same kind.
        """
        if self.type == "tensor":
            within = matrices[:, :2, :2] if self.planar else matrices
            return _kronecker(within, within)
        return sum(
            convert(directions) @ _wigner(irrep, matrices, convert) @ convert(directions.T)
            for irrep, block in self.blocks.items()
            for directions in block.swapaxes(0, 1)
        )  # type: ignore[return-value]

    def transformed(self, values: NDArray[Any], matrices: Array) -> NDArray[Any]:
        """Apply one of `(rows, 3, 3)` matrices to each value."""
        if self.is_invariant:
            return values
        columns = values.reshape(len(values), self.width, 1)
        return (self.action(matrices) @ columns).reshape(values.shape)


Target = Field
"""The name by which data set plugins know it."""


def _wigner(irrep: Irrep, matrices: Matrices, convert: Callable[[Array], Any]) -> Matrices:
    result = matrices[:, :1, :1] * 0 + 1
    for degree in range(1, irrep.degree + 1):
        coupling = convert(raising(degree))
        result = matrices if degree == 1 else coupling @ _kronecker(result, matrices) @ coupling.T
    if irrep.is_harmonic:
        return result
    x, y, z = (matrices[:, row] for row in range(3))
    determinants = sum(
        x[:, i] * (y[:, i - 2] * z[:, i - 1] - y[:, i - 1] * z[:, i - 2]) for i in range(3)
    )
    return result * determinants[:, None, None]  # type: ignore[index]


def _kronecker(left: Matrices, right: Matrices) -> Matrices:
    size = left.shape[1] * right.shape[1]
    return (left[:, :, None, :, None] * right[:, None, :, None, :]).reshape(-1, size, size)


@cache
def _irreps_blocks(text: str) -> dict[Irrep, Array]:
    places, width = defaultdict(list), 0
    for count, irrep in parse_terms(text):
        for _ in range(count):
            places[irrep].append(range(width, width := width + irrep.dim))
    return {irrep: np.eye(width)[:, np.array(places[irrep])] for irrep in sorted(places)}


@cache
def _tensor_blocks(symmetric: bool) -> dict[Irrep, Array]:
    """The trace, the antisymmetric part, and the symmetric part with no trace."""
    axes = np.eye(3)
    parts = {
        SCALAR: axes.reshape(9, 1) / math.sqrt(3),
        Irrep(1): np.cross(axes[:, None], axes).reshape(9, 3) / math.sqrt(2),
        Irrep(2): raising(2).T,
    }
    return {
        irrep: part[:, None]
        for irrep, part in parts.items()
        if not (symmetric and irrep.degree == 1)
    }


@cache
def _planar_tensor_blocks(symmetric: bool) -> dict[Irrep, Array]:
    trace = np.eye(2).ravel() / math.sqrt(2)
    traceless = np.eye(4) - np.outer(trace, trace)
    blocks = {
        irrep: np.tensordot(traceless, block[[0, 1, 3, 4]], 1)
        for irrep, block in _tensor_blocks(symmetric).items()
    }
    return blocks | {SCALAR: trace[:, None, None]}
