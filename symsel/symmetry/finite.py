"""The elements of finite point groups, from their Schoenflies names or from generators."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from symsel.core.irreps import Array

HIGHEST_N = 16
"""In Cn, Dn, S2n and so on. A network needs polynomials of up to twice this degree."""
MOST_ELEMENTS = 120
"""As many as Ih has."""
TYPING_ERROR = 3e-3
"""How far a matrix that is typed to three decimals may be from the exact one."""
SAME_ELEMENT = 0.05
"""Well below the distance between rotations by neighbouring multiples of the finest angle."""
AXIAL_NAME = re.compile(r"(C|D|S)([1-9][0-9]{0,5})(v|h|d|)")


def rotation(n: int) -> Array:
    """By 1/n of a revolution about z."""
    cos, sin = math.cos(2 * math.pi / n), math.sin(2 * math.pi / n)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


INVERSION = -np.eye(3)
HORIZONTAL_REFLECTION, VERTICAL_REFLECTION = np.diag([1.0, 1, -1]), np.diag([1.0, -1, 1])
TWOFOLD_ABOUT_X, THREEFOLD_ABOUT_DIAGONAL = np.diag([1.0, -1, -1]), np.roll(np.eye(3), 1, axis=0)
GOLDEN = (1 + math.sqrt(5)) / 2
FIVEFOLD = (
    np.array([[1, -GOLDEN, GOLDEN - 1], [GOLDEN, GOLDEN - 1, -1], [GOLDEN - 1, 1, GOLDEN]]) / 2
)
"""About (1, 0, φ)."""
TETRAHEDRAL = [TWOFOLD_ABOUT_X, THREEFOLD_ABOUT_DIAGONAL]
NAMED = {
    "Cs": [HORIZONTAL_REFLECTION],
    "Ci": [INVERSION],
    "T": TETRAHEDRAL,
    "Td": [*TETRAHEDRAL, -rotation(4)],
    "Th": [*TETRAHEDRAL, INVERSION],
    "O": [*TETRAHEDRAL, rotation(4)],
    "Oh": [*TETRAHEDRAL, rotation(4), INVERSION],
    "I": [*TETRAHEDRAL, FIVEFOLD],
    "Ih": [*TETRAHEDRAL, FIVEFOLD, INVERSION],
}


def schoenflies(name: str) -> list[Array] | None:
    """A point group's generators, with z as its axis and x as its secondary axis.

    >>> [len(closure(schoenflies(name))) for name in ("C3v", "D4h", "S4", "Ih")]
    [6, 16, 4, 120]
    """
    if not (match := AXIAL_NAME.fullmatch(name)):
        return NAMED.get(name)
    kind, n = match[1] + match[3], int(match[2])
    if kind == "S":
        if n % 2:
            raise ValueError(f"{name} is known as C{n}h; write that")
        n //= 2
    if n > HIGHEST_N:
        raise ValueError(
            f"{name} has a {n}-fold axis, and the limit is {HIGHEST_N}; use O2 or SO2 for finer "
            "rotations"
        )
    rotoreflection = HORIZONTAL_REFLECTION @ rotation(2 * n)
    return {
        "C": [rotation(n)],
        "Cv": [rotation(n), VERTICAL_REFLECTION],
        "Ch": [rotation(n), HORIZONTAL_REFLECTION],
        "S": [rotoreflection],
        "D": [rotation(n), TWOFOLD_ABOUT_X],
        "Dh": [rotation(n), TWOFOLD_ABOUT_X, HORIZONTAL_REFLECTION],
        "Dd": [rotoreflection, TWOFOLD_ABOUT_X],
    }.get(kind)


def closure(generators: Sequence[Array]) -> Array:
    """(order, 3, 3) All their products, with the identity first."""
    elements = [np.eye(3)]
    for element in elements:
        for product in element @ np.array(generators):
            if distances(product[None], np.array(elements)).min() > SAME_ELEMENT:
                elements.append(product)
        if len(elements) > MOST_ELEMENTS:
            raise _does_not_close()
    return np.array(elements)


def generated(typed: Array) -> Array:
    """(order, 3, 3) The exact group that is nearest to what these rounded matrices generate."""
    for place, error in enumerate(np.abs(typed @ typed.mT - np.eye(3)).max(axis=(1, 2))):
        if not error <= TYPING_ERROR:
            raise ValueError(
                f"generator {place + 1} is not orthogonal: its product with its transpose is "
                f"{error:.2g} from the identity; give a rotation or reflection, to three decimals "
                "or more"
            )
    # Each is made exact by itself first, so that one along a coordinate axis stays there.
    cycles = [_exact(closure([matrix])) for matrix in _orthogonalised(typed)]
    elements = _exact(closure([cycle[min(1, len(cycle) - 1)] for cycle in cycles]))
    if not includes(elements, typed) or highest_order(elements) > 2 * HIGHEST_N:
        raise _does_not_close()
    return elements


def distances(some: Array, others: Array) -> Array:
    """(some, others) Between orthogonal matrices; for near ones, the angle between them."""
    products = some.reshape(-1, 9) @ others.reshape(-1, 9).T
    squares = np.square(some).sum(axis=(1, 2))[:, None] + 3 - 2 * products
    return np.sqrt(np.maximum(squares, 0) / 2)


def includes(elements: Array, matrices: Array) -> bool:
    return bool((distances(matrices, elements).min(axis=1) < TYPING_ERROR).all())


def multiplication_table(elements: Array) -> NDArray[np.int64]:
    """(order, order) The place of each product."""
    products = (elements[:, None] @ elements).reshape(-1, 3, 3)
    return distances(products, elements).argmin(axis=1).reshape(len(elements), -1)


def highest_order(elements: Array) -> int:
    """The most times that any one element must be applied to give the identity."""
    powers, order = elements, 1
    while (waiting := distances(powers, np.eye(3)[None])[:, 0] > SAME_ELEMENT).any():
        elements, powers, order = elements[waiting], powers[waiting] @ elements[waiting], order + 1
    return order


def small_subgroup(elements: Array, most: int) -> Array:
    """Of up to `most` elements, and with as few invariants of degree 1 and 2 as can be found."""
    if len(elements) <= most:
        return elements
    table, found = multiplication_table(elements), []
    for drawn in np.random.RandomState(0).randint(len(elements), size=(400, 3)):
        members, size = np.union1d(drawn, [0]), 0
        while size < len(members) <= most:
            members, size = np.unique(table[np.ix_(members, members)]), len(members)
        if len(members) <= most:
            found.append(elements[members])

    def invariants(subgroup: Array) -> int:
        traces = np.trace(subgroup, axis1=1, axis2=2)
        return round(np.mean((1 + traces + traces**2) * (1 + np.linalg.det(subgroup))))

    return min(found, key=lambda subgroup: (invariants(subgroup), -len(subgroup)))


def _exact(elements: Array) -> Array:
    """Averaging gh · h⁻¹ over h squares the error of a group that nearly closes."""
    table = multiplication_table(elements)
    for _ in range(4):
        elements = _orthogonalised((elements[table] @ elements.mT).mean(axis=1))
    if np.abs(elements[:, None] @ elements - elements[table]).max() > 1e-12:
        raise _does_not_close()
    return elements


def _orthogonalised(matrices: Array) -> Array:
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def _does_not_close() -> ValueError:
    return ValueError(
        f"the generators do not close into a group of at most {MOST_ELEMENTS} elements, each of "
        f"order {2 * HIGHEST_N} or less; check their angles and axes, or name a continuous group"
    )
