"""A finite group's invariant polynomials of a direction, and its equivariant vector fields.

The polynomials generate all the group's invariants, so they tell any two orbits apart, and no
larger group keeps them all. Each is a harmonic, held as Σ weight · P(node · direction) with P a
Legendre polynomial, which stays accurate at degrees where monomials would not.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from symsel.core.irreps import Array
from symsel.symmetry.finite import highest_order
from symsel.symmetry.groups import Group

SEEDS = 8
"""Harmonics of each degree that are averaged; no group has more invariants where they count."""
ROUNDING = 1e-6


class Harmonic(NamedTuple):
    degree: int
    weights: Array
    """(nodes,) They give it a mean square of 1 over the sphere."""


@dataclass(frozen=True, eq=False)
class Invariants:
    """
    >>> [each.degree for each in invariants_of(Group.named("Oh")).scalars]
    [4, 6]
    """

    nodes: Array
    """(nodes, 3)"""
    scalars: Sequence[Harmonic]
    """Their gradients are vector fields."""
    pseudoscalars: Sequence[Harmonic]
    """They change sign under reflections, so direction × gradient is a vector field."""

    @property
    def vector_degrees(self) -> list[int]:
        return [f.degree - 1 for f in self.scalars] + [p.degree for p in self.pseudoscalars]

    def at(self, directions: Any, convert: Callable[[Array], Any] = np.asarray) -> list[list[Any]]:
        """The `(..., 1)` scalars and `(..., 3)` vectors of `(..., 3)` unit or zero directions.

        For torch tensors, `convert` makes a constant a tensor of the same kind.
        """
        used = {each.degree for each in (*self.scalars, *self.pseudoscalars)}
        squares = (directions * directions).sum(-1)[..., None]
        series = _legendre(directions @ convert(self.nodes.T), squares, max(used))
        slopes = {degree: slope for degree, _, slope in series if used & {degree, degree + 1}}

        def gradient(degree: int, weights: Array) -> Any:
            along_nodes = slopes[degree] @ convert(weights[:, None] * self.nodes)
            return along_nodes - directions * (slopes[degree - 1] @ convert(weights[:, None]))

        scalars, vectors = [], []
        for degree, weights in self.scalars:
            field = gradient(degree, weights)
            scalars.append((field * directions).sum(-1)[..., None] / degree)  # Euler's theorem.
            vectors.append(field * math.sqrt(3 / (degree * (2 * degree + 1))))
        for degree, weights in self.pseudoscalars:
            field = _cross(directions, gradient(degree, weights))
            vectors.append(field * math.sqrt(3 / (degree * (degree + 1))))
        return [scalars, vectors]


@cache
def invariants_of(group: Group) -> Invariants:
    """Stored weights rely on this basis, so nothing in it is left to a library's choice of sign."""
    elements = group.elements
    assert elements is not None
    signs = np.linalg.det(elements).round()
    # Axial groups have their last generator by the first bound, and T, O and I at the second.
    highest = max(highest_order(elements) + 1, int((signs > 0).sum()) // 4 + 3)
    points, roots = _quadrature(highest)
    cosines = points @ (elements @ _directions(SEEDS).T)
    found: list[tuple[int, Array]] = []
    pseudo, known = [], [(0, np.ones(len(points)))]
    for degree, values, _ in _legendre(cosines, 1.0, highest, slopes=False):
        if degree == 0:
            continue
        averaged = values.mean(axis=0)
        products = [f * g for m, f in found for n, g in known if m + n <= degree]
        found += [(degree, f) for f in _beyond(averaged, products + [g for _, g in known], roots)]
        known += [(degree, f) for f in _beyond(averaged, [], roots)]
        signed = np.tensordot(signs, values, 1) / len(signs)
        pseudo += [(degree, p) for p in _beyond(signed, [], roots)]

    nodes = _directions(4 * found[-1][0] + 2)
    kernels = [values for _, values, _ in _legendre(points @ nodes.T, 1.0, found[-1][0])]

    def fitted(degree: int, values: Array) -> Harmonic:
        return Harmonic(degree, np.linalg.lstsq(kernels[degree], values, 1e-9)[0])

    scalars = [fitted(*each) for each in found]
    gradients = Invariants(nodes, scalars, [])
    fields = [(1, points), *zip(gradients.vector_degrees, gradients.at(points)[1], strict=True)]
    kept = []
    # Of the further fields, only those that no invariant multiples of the others add up to.
    for each in (fitted(*each) for each in pseudo if each[0] < len(kernels)):
        [field] = Invariants(nodes, [], [each]).at(points)[1]
        multiples = [f[:, None] * v for m, f in known for n, v in fields if m + n <= each.degree]
        if _beyond(field.reshape(-1, 1), [v.ravel() for v in multiples], roots.repeat(3)):
            fields.append((each.degree, field))
            kept.append(each)
    return Invariants(nodes, scalars, kept)


def _legendre(
    cosines: Any, squares: Any, highest: int, *, slopes: bool = True
) -> Iterator[tuple[int, Any, Any]]:
    """Each degree with its polynomial and derivative, made homogeneous by the squared lengths."""
    slope = cosines * 0
    before, value = slope, slope + 1
    yield 0, value, slope
    for n in range(1, highest + 1):
        slope = n * value + cosines * slope if slopes else slope
        before, value = value, (2 - 1 / n) * cosines * value - (1 - 1 / n) * squares * before
        yield n, value, slope


def _beyond(candidates: Array, spanned: list[Array], roots: Array) -> list[Array]:
    """An orthonormal basis of what `(points, candidates)` add to the span of others."""
    left = candidates * roots[:, None]
    if spanned and np.abs(left).max() > ROUNDING**2:
        basis = np.column_stack(spanned) * roots[:, None]
        left = left - basis @ np.linalg.lstsq(basis, left, 1e-9)[0]
    new = []
    while (norms := np.linalg.norm(left, axis=0)).max() > ROUNDING:
        unit = left[:, norms.argmax()] / norms.max()
        left = left - np.outer(unit, unit @ left)
        new.append(unit / roots)
    return new


def _quadrature(degree: int) -> tuple[Array, Array]:
    """Points, and the roots of weights that average any product of two such harmonics exactly."""
    heights, weights = np.polynomial.legendre.leggauss(degree + 1)
    angles = np.linspace(0, 2 * np.pi, 2 * degree + 1, endpoint=False)
    rings = np.outer(np.sqrt(1 - heights**2), np.exp(1j * angles)).ravel()
    points = np.column_stack([rings.real, rings.imag, heights.repeat(len(angles))])
    return points, np.sqrt(weights / 2 / len(angles)).repeat(len(angles))


def _directions(count: int) -> Array:
    vectors = np.random.RandomState(0).normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _cross(left: Any, right: Any) -> Any:
    after, before = [1, 2, 0], [2, 0, 1]
    return left[..., after] * right[..., before] - left[..., before] * right[..., after]
