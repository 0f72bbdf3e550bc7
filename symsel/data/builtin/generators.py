"""Random structures, each with quantities of known symmetry from which labels are mixed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.symmetry.groups import GROUPS

Array = NDArray[np.float64]
Elements = NDArray[np.int64]
"""(structures, atoms) Atomic numbers, and 0 for padding. Positions have a further axis of 3."""
X, Y, Z = range(3)
"""Z is up."""
CLUSTER_SIZES = (5, 8)
CANDIDATE_SITES = 6


@dataclass(frozen=True, eq=False)
class Quantities:
    """One number for each structure, and its bonds."""

    shape: Array
    """Unchanged by O3."""
    handedness: Array
    """Unchanged by SO3, and reversed by a reflection."""
    height: Array
    """Unchanged by O2."""
    swirl: Array
    """Unchanged by SO2, and reversed by a reflection in a vertical plane."""
    heading: Array
    """Changed by almost any rotation."""
    directions: Array
    """(structures, bonds, 3)"""
    strengths: Array
    """(structures, bonds) or (bonds,) Unchanged by O3."""

    def over_bonds(self, term: Callable[[Array, Array, Array], Array]) -> Array:
        """A sum of a function of each direction's x, y and z, which has that function's group."""
        return np.vecdot(term(*np.moveaxis(self.directions, -1, 0)), self.strengths)


def grow_tetrads(count: int, rng: np.random.Generator) -> tuple[Elements, Array]:
    """Three different atoms around a carbon."""
    bonds = _directions((count, 3), rng) * rng.uniform(1.0, 1.6, (count, 3, 1))
    return np.tile([6, 1, 7, 8], (count, 1)), np.pad(bonds, [(0, 0), (1, 0), (0, 0)])


def measure_tetrads(elements: Elements, positions: Array) -> Quantities:
    """Polynomials in the three bonds."""
    bonds = positions[:, 1:] - positions[:, :1]
    a, b, c = bonds.swapaxes(0, 1)
    return Quantities(
        shape=np.vecdot(a, b) + np.vecdot(b, c) * np.vecdot(a, c) / 2 + np.vecdot(c, c),
        handedness=np.linalg.det(bonds),
        height=a[:, Z] + b[:, Z] * c[:, Z],
        swirl=np.cross(a, b)[:, Z],
        heading=b[:, X] + a[:, Y] * c[:, X],
        directions=_unit(bonds),
        strengths=np.array([1.0, -0.7, 0.5]),
    )


def grow_chains(count: int, rng: np.random.Generator) -> tuple[Elements, Array]:
    """Five different atoms in a row."""
    bends = rng.uniform(np.radians(40), np.radians(100), (count, 3))
    torsions = rng.uniform(-np.pi, np.pi, (count, 3))
    frames = [GROUPS["SO3"].sample(count, rng)]
    for bend, torsion in zip(bends.T, torsions.T, strict=True):
        frames.append(frames[-1] @ _rotations(torsion, Y, Z) @ _rotations(bend, X, Y))
    bonds = np.stack(frames, axis=1)[..., X] * rng.uniform(1.2, 1.6, (count, 4, 1))
    positions = np.pad(bonds.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])
    return np.tile([6, 7, 8, 15, 16], (count, 1)), positions


def measure_chains(elements: Elements, positions: Array) -> Quantities:
    """Waves in the bends, torsions and slopes."""
    steps = _unit(np.diff(positions, axis=1))
    bends = np.arccos(np.vecdot(steps[:, :-1], steps[:, 1:]))
    normals = _unit(np.cross(steps[:, :-1], steps[:, 1:]))
    before, after = normals[:, :-1], normals[:, 1:]
    sines = np.vecdot(np.cross(before, after), steps[:, 1:-1])
    first, second = np.arctan2(sines, np.vecdot(before, after)).T
    return Quantities(
        shape=np.cos(3 * bends).sum(1) + np.cos(2 * first) / 2 + np.cos(second),
        handedness=np.sin(first) - np.sin(second) / 2,
        height=np.sin(2 * steps[:, 0, Z]) + steps[:, 2, Z] ** 2,
        swirl=np.cross(steps[:, 1], steps[:, 2] + steps[:, 0] / 2)[:, Z],
        heading=np.sin(2 * steps[:, 3, Y]) + np.abs(steps[:, 1, X]),
        directions=steps,
        strengths=np.array([1.0, -0.7, 0.5, 0.8]),
    )


def grow_clusters(count: int, rng: np.random.Generator) -> tuple[Elements, Array]:
    """Five to eight atoms of three elements."""
    fewest, most = CLUSTER_SIZES
    kinds = rng.integers(3, size=(count, most))
    real = np.arange(most) < rng.integers(fewest, most + 1, (count, 1))
    positions, rows = np.zeros((count, most, 3)), np.arange(count)
    for atom in range(1, most):
        anchors = positions[rows, rng.integers(atom, size=count), None]
        sites = anchors + _directions((count, CANDIDATE_SITES), rng) * 1.4
        room = np.linalg.norm(sites[:, :, None] - positions[:, None, :atom], axis=3).min(2)
        positions[:, atom] = sites[rows, room.round(6).argmax(1)]
    positions += rng.normal(0, 0.1, positions.shape)
    return (6 + kinds) * real, positions


def measure_clusters(elements: Elements, positions: Array) -> Quantities:
    """Sums over atoms of the pulls that each one feels from each element."""
    kinds, real = elements % 3, elements > 0
    offsets = positions[:, None] - positions[:, :, None]
    reach = np.exp(-np.vecdot(offsets, offsets) / 3) * (real[:, None] & real[:, :, None])
    pulls = np.einsum("sij,sjk,sijx->ksix", reach, np.eye(3)[kinds], offsets)
    first, second, third = pulls
    charges = np.array([1.0, -0.7, 0.2])[kinds]
    lengths = np.linalg.norm(offsets, axis=-1, keepdims=True)
    return Quantities(
        shape=(np.tanh(np.vecdot(first, second)) + charges * np.vecdot(third, third)).sum(1),
        handedness=np.vecdot(np.cross(first, second), third).sum(1),
        height=(charges * np.tanh(2 * pulls.sum(0)[..., Z])).sum(1),
        swirl=np.cross(first, third)[..., Z].sum(1),
        heading=(charges * second[..., X] + first[..., X] * third[..., Y]).sum(1),
        directions=(offsets / lengths.clip(min=1e-12)).reshape(len(offsets), -1, 3),
        strengths=(reach * charges[..., None] * (lengths[..., 0] > 0)).reshape(len(reach), -1),
    )


GENERATORS = {
    "tetrads": (grow_tetrads, measure_tetrads),
    "chains": (grow_chains, measure_chains),
    "clusters": (grow_clusters, measure_clusters),
}


def _directions(size: tuple[int, ...], rng: np.random.Generator) -> Array:
    return _unit(rng.standard_normal((*size, 3)))


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _rotations(angles: Array, start: int, towards: int) -> Array:
    matrices = np.tile(np.eye(3), (len(angles), 1, 1))
    matrices[:, start, start] = matrices[:, towards, towards] = np.cos(angles)
    matrices[:, towards, start], matrices[:, start, towards] = np.sin(angles), -np.sin(angles)
    return matrices
