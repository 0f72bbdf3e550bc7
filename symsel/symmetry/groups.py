"""Symmetry groups that act on positions, and through them on any field."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from symsel.core.errors import suggest
from symsel.core.irreps import Array
from symsel.symmetry import finite
from symsel.symmetry.axes import Axis, direction_of, frame_of

Matrix = tuple[tuple[float, ...], ...]
AXIAL_ELEMENTS = 6
LARGEST_SUBGROUP = 24
NAMES = "O3, SO3, O2, SO2, Cn, Cnv, Cnh, S2n, Dn, Dnh, Dnd, Cs, Ci, T, Td, Th, O, Oh, I and Ih"
OTHER_NAMES = {"e3": "O3", "se3": "SO3", "e2": "O2", "se2": "SO2", "cinfv": "O2", "cinf": "SO2"}


@dataclass(frozen=True)
class Group:
    """A group of orthogonal 3 × 3 matrices.

    >>> square = Group.named("C4v").about((1, 1, 0))
    >>> len(square.elements), Group.named("O2").about((1, 1, 0)).contains(square)
    (8, True)
    """

    name: str
    reflections: bool
    """Whether any element has a determinant of -1."""
    axis: Axis | None = None
    """O3, SO3 and a group from the user's own generators have none."""
    generators: tuple[Matrix, ...] = ()
    """As they were typed, if its name does not say what its elements are."""

    @classmethod
    def named(cls, name: str) -> "Group":
        """O3, SO3, O2, SO2 or a Schoenflies name, in any letter case, about z."""
        if name.upper() in GROUPS:
            return GROUPS[name.upper()]
        if generators := finite.schoenflies(name.capitalize()):
            return cls(name.capitalize(), bool(np.linalg.det(generators).min() < 0), "z")
        advice = suggest(name, [*GROUPS, *finite.NAMED])
        if name.lower() == "none":
            advice = "the group with no symmetry is C1"
        elif usual := OTHER_NAMES.get(re.sub(r"[()_ ]", "", name.lower()).replace("∞", "inf")):
            advice = f"that group is called {usual} here"
        elif not advice.endswith("?"):
            advice = f"choose from {NAMES}, with a number for n, or give a name and generators"
        raise ValueError(f"'{name}' is not valid; {advice}")

    @classmethod
    def generated(cls, name: str, generators: ArrayLike) -> "Group":
        """From 3 × 3 matrices in the data's own frame, which may be rounded to three decimals.

        >>> len(Group.generated("swap", [[[0, 1, 0], [1, 0, 0], [0, 0, 1]]]).elements)
        2
        """
        matrices = np.asarray(generators, dtype=float)
        typed = tuple(tuple(map(tuple, matrix)) for matrix in matrices.tolist())
        return cls(name, bool(np.linalg.det(_elements(name, None, typed)).min() < 0), None, typed)

    @property
    def is_finite(self) -> bool:
        return self.name not in GROUPS

    @property
    def elements(self) -> Array | None:
        """(order, 3, 3) With the identity first; None for a continuous group."""
        return _elements(self.name, self.axis, self.generators) if self.is_finite else None

    @property
    def direction(self) -> Array | None:
        """(3,) The unit vector along its axis."""
        return None if self.axis is None else direction_of(self.axis)

    @property
    def fixed_axis(self) -> Axis | None:
        """The axis of O2 or SO2, which alone says what the group is."""
        return None if self.is_finite else self.axis

    def about(self, axis: Axis) -> "Group":
        return self if self.axis is None or self.generators else replace(self, axis=axis)

    def in_plane(self) -> "Group":
        """What its name means for 2D data: Dn has n mirror lines, and O3 comes to O2.

        >>> Group.named("D4").in_plane().contains(Group.named("C4v"))
        True
        """
        if not self.generators and re.fullmatch(r"D[0-9]+", self.name):
            generators = np.round(finite.schoenflies(f"C{self.name[1:]}v") or [], 12) + 0.0
            return replace(self.generated(self.name, generators), axis="z")
        if self.name != "O3" and not GROUPS["O2"].contains(self):
            raise ValueError(
                f"the positions are 2D, and {self.name} is no group of the plane; choose O2, SO2, "
                "Cn or Dn (D1 is one mirror line), or give 2 × 2 generators"
            )
        return GROUPS["O2"] if self.name == "O3" else self

    @property
    def with_reflections(self) -> "Group":
        """The largest group with the same invariants of a single displacement."""
        if self.is_finite:
            return self
        return replace(self, name=self.name.removeprefix("S"), reflections=True)

    def contains(self, other: "Group") -> bool:
        """Whether it has all the other's elements, as each stands about its own axis."""
        ours, theirs, direction = self.elements, other.elements, self.direction
        if other.reflections and not self.reflections:
            return False
        if ours is not None:
            return theirs is not None and finite.includes(ours, theirs)
        if direction is None:
            return True
        moved = (other.subgroup() if theirs is None else theirs) @ direction
        return bool(np.abs(moved - direction).max() < finite.TYPING_ERROR)

    def exceeds(self, other: "Group | None") -> bool:
        """Whether it has all the other's elements, and more. None stands for no symmetry."""
        if other is None:
            return self.elements is None or len(self.elements) > 1
        return self.contains(other) and not other.contains(self)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `(count, 3, 3)` matrices from the uniform (Haar) distribution."""
        if (elements := self.elements) is not None:
            return elements[rng.integers(len(elements), size=count)]
        size = 2 if self.axis else 3
        factors, triangles = np.linalg.qr(rng.standard_normal((count, size, size)))
        # QR is uniform only once its own choice of signs is undone.
        factors = factors * np.sign(np.diagonal(triangles, axis1=1, axis2=2))[:, None, :]
        if not self.reflections:
            factors[:, :, 0] *= np.sign(np.linalg.det(factors))[:, None]
        matrices = np.tile(np.eye(3), (count, 1, 1))
        matrices[:, :size, :size] = factors
        return _about(self.axis, matrices)

    def subgroup(self) -> Array:
        """Up to 24 elements, over which irreps up to degree 2 average as over the whole group.

        A group such as C13v has no small subgroup that does so, and gives its nearest.

        >>> [len(Group.named(name).subgroup()) for name in ("O3", "SO3", "O2", "C3v", "Ih")]
        [24, 12, 6, 6, 24]
        """
        return _subgroup(self)


GROUPS = {
    group.name: group
    for group in (
        Group("O3", reflections=True),
        Group("SO3", reflections=False),
        Group("O2", reflections=True, axis="z"),
        Group("SO2", reflections=False, axis="z"),
    )
}
"""The continuous ones."""


def largest_group(groups: Iterable[Group]) -> Group:
    """The one with the most continuous rotations, then the most elements, then reflections.

    >>> largest_group(map(Group.named, ["O2", "Oh", "SO3"])).name
    'SO3'
    """

    def size(group: Group) -> tuple[float, bool, bool]:
        order = math.inf if group.elements is None else len(group.elements)
        return order, not (group.is_finite or group.axis), group.reflections

    return max(groups, key=size)


@cache
def _elements(name: str, axis: Axis | None, generators: tuple[Matrix, ...]) -> Array:
    if generators:
        elements = finite.generated(np.array(generators))
    else:
        elements = _about(axis, finite.closure(finite.schoenflies(name) or []))
    elements.flags.writeable = False
    return elements


@cache
def _subgroup(group: Group) -> Array:
    if group.elements is not None:
        return finite.small_subgroup(group.elements, LARGEST_SUBGROUP)
    if group.axis is None:
        # With inversion, everything of odd parity cancels too.
        return _elements("Th" if group.reflections else "T", None, ())
    name = f"C{AXIAL_ELEMENTS // 2}v" if group.reflections else f"C{AXIAL_ELEMENTS}"
    return _elements(name, group.axis, ())


def _about(axis: Axis | None, matrices: Array) -> Array:
    if axis in (None, "z"):
        return matrices
    frame = frame_of(axis)
    return frame @ matrices @ frame.T
