"""The axis of a group, and the frame in which the group stands."""

from typing import Literal

import numpy as np

from symsel.core.irreps import Array

Axis = Literal["x", "y", "z"] | tuple[float, float, float]
"""A coordinate axis, or a vector of any length."""


def direction_of(axis: Axis) -> Array:
    """(3,) The unit vector along it."""
    if isinstance(axis, str):
        return np.eye(3)["xyz".index(axis)]
    scaled = np.array(axis) / np.abs(axis).max()
    return scaled / np.linalg.norm(scaled)


def frame_of(axis: Axis) -> Array:
    """(3, 3) The rotation that takes z to the axis, and x to the secondary axis.

    That is y for x, z for y and x for z. A vector takes the secondary axis of the first of its
    largest components, made perpendicular to it.

    >>> frame_of("x") @ [1, 0, 0]
    array([0., 1., 0.])
    """
    main = direction_of(axis)
    secondary = np.eye(3)[(np.abs(main).argmax() + 1) % 3]
    secondary -= (secondary @ main) * main
    secondary /= np.linalg.norm(secondary)
    return np.column_stack([secondary, np.cross(main, secondary), main])
