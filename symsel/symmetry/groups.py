"""Symmetry groups that act on positions, and through them on any field."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Axis = Literal["x", "y", "z"]
AXIAL_ELEMENTS = 6


@dataclass(frozen=True)
class Group:
    """A group of orthogonal 3 × 3 matrices."""

    name: str
    reflections: bool
    axis: Axis | None = None
    """The one that every element leaves where it is, if any."""

    @property
    def axial(self) -> bool:
        return self.axis is not None

    def about(self, axis: Axis) -> "Group":
        return replace(self, axis=axis) if self.axial else self

    @property
    def with_reflections(self) -> "Group":
        """The largest group with the same invariants of a single displacement."""
        return replace(self, name=self.name.removeprefix("S"), reflections=True)

    def exceeds(self, other: "Group | None") -> bool:
        """Whether it has all the other's elements, and more. None stands for no symmetry."""
        if other is None:
            return True
        return (
            self != other
            and self.reflections >= other.reflections
            and self.axis in (None, other.axis)
        )

    def sample(self, count: int, rng: np.random.Generator) -> NDArray[np.float64]:
        """Draw `(count, 3, 3)` matrices from the uniform (Haar) distribution."""
        size = 2 if self.axial else 3
        factors, triangles = np.linalg.qr(rng.standard_normal((count, size, size)))
        # QR is uniform only once its own choice of signs is undone.
        factors = factors * np.sign(np.diagonal(triangles, axis1=1, axis2=2))[:, None, :]
        if not self.reflections:
            factors[:, :, 0] *= np.sign(np.linalg.det(factors))[:, None]
        matrices = np.tile(np.eye(3), (count, 1, 1))
        matrices[:, :size, :size] = factors
        return self._about_axis(matrices)

    def subgroup(self) -> NDArray[np.float64]:
        """A few elements, over which irreps up to degree 2 average as over the whole group.

        >>> [len(group.subgroup()) for group in GROUPS.values()]
        [24, 12, 6, 6]
        """
        if not self.axial:
            # The rotations of a tetrahedron. With inversion, everything of odd parity cancels too.
            flips = [np.diag([x, y, x * y]) for x in (1.0, -1.0) for y in (1.0, -1.0)]
            rotations = np.array([np.roll(flip, by, axis=0) for flip in flips for by in range(3)])
            return np.concatenate([rotations, -rotations]) if self.reflections else rotations
        sides = (1, -1) if self.reflections else (1,)
        angles = np.linspace(0, 2 * np.pi, AXIAL_ELEMENTS // len(sides), endpoint=False)
        elements = [
            [[cos, -side * sin, 0], [sin, side * cos, 0], [0, 0, 1]]
            for side in sides
            for cos, sin in zip(np.cos(angles), np.sin(angles), strict=True)
        ]
        return self._about_axis(np.array(elements))

    def _about_axis(self, matrices: NDArray[np.float64]) -> NDArray[np.float64]:
        """Cycling the coordinates takes z to the axis, and keeps handedness."""
        return np.roll(matrices, "zxy".index(self.axis or "z"), axis=(1, 2))


GROUPS = {
    group.name: group
    for group in (
        Group("O3", reflections=True),
        Group("SO3", reflections=False),
        Group("O2", reflections=True, axis="z"),
        Group("SO2", reflections=False, axis="z"),
    )
}


def largest_group(groups: Iterable[Group]) -> Group:
    """The one with the most rotations, and then with reflections.

    >>> largest_group([GROUPS["O2"], GROUPS["SO3"]]).name
    'SO3'
    """
    return max(groups, key=lambda group: (not group.axial, group.reflections))
