"""Pairs of atoms within a cut-off, periodic images included, with no cap on their number."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.data.structures import Structures
from symsel.errors import InputError

MOST_IMAGES = 100_000
"""Copies of a cell that a cut-off may span."""

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Pairs:
    """Each pair in both directions, sorted by receiver. Atoms are counted across structures."""

    receivers: Indices
    senders: Indices
    shifts: NDArray[np.int32]
    """(pairs, 3) Which image of the sender it is, in lattice vectors."""
    distances: NDArray[np.float64]

    @property
    def ranks(self) -> Indices:
        """Each pair's place among those of its receiver."""
        counts = np.bincount(self.receivers)
        return np.arange(len(self.receivers)) - (np.cumsum(counts) - counts)[self.receivers]


def find_pairs(structures: Structures, cutoff: float) -> Pairs:
    # vesin imports torch wherever that is installed, so small molecules do without it.
    search = _try_all if structures.are_small_molecules else _search_cells
    return search(structures, cutoff)


def _try_all(structures: Structures, cutoff: float) -> Pairs:
    owners = structures.owners
    partners = structures.sizes[owners]
    receivers = np.repeat(np.arange(len(owners)), partners)
    firsts = np.cumsum(partners) - partners
    senders = np.arange(len(receivers)) + np.repeat(structures.starts[owners] - firsts, partners)
    squares = np.zeros(len(receivers))
    for axis in np.ascontiguousarray(structures.positions.T):
        squares += np.square(axis[senders] - axis[receivers])
    near = np.flatnonzero((squares < cutoff**2) & (senders != receivers))
    shifts = np.zeros((len(near), 3), np.int32)
    return Pairs(receivers[near], senders[near], shifts, np.sqrt(squares[near]))


def _search_cells(structures: Structures, cutoff: float) -> Pairs:
    from vesin import NeighborList

    cells = np.zeros((len(structures), 3, 3)) if structures.cells is None else structures.cells
    images = np.prod(1 + 2 * cutoff * np.linalg.norm(np.linalg.pinv(cells), axis=1), axis=1)
    if images.max() > MOST_IMAGES:
        raise InputError(
            f"a cut-off of {cutoff:.3g} spans over {MOST_IMAGES:,} copies of the cell of "
            f"{structures.ids[images.argmax()]}; check that cell's unit, and model.cutoff"
        )
    search = NeighborList(cutoff=cutoff, full_list=True, sorted=True, n_threads=1)
    each = np.split(structures.centred().positions, structures.starts[1:])
    found = [
        search.compute(positions, cell, cell.any(axis=1), "PSd")
        for positions, cell in zip(each, cells, strict=True)
    ]
    ends, shifts, distances = (np.concatenate(part) for part in zip(*found, strict=True))
    firsts = np.repeat(structures.starts, [len(part[0]) for part in found])
    return Pairs(ends[:, 0] + firsts, ends[:, 1] + firsts, shifts, distances)
