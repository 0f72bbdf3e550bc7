"""EdgeList of atoms within a cut-off, periodic images included, with no cap on their number."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.structures import Structures

MOST_IMAGES = 100_000
"""Copies of a cell that a cut-off may span."""
MOST_EDGES = 50_000_000
"""In one structure."""

Indices = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class EdgeList:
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


def find_edges(structures: Structures, cutoff: float) -> EdgeList:
    # vesin imports torch wherever that is installed, so small molecules do without it.
    search = _try_all if structures.are_small_molecules else _search_cells
    return search(structures, cutoff)


def nearest_distances(structures: Structures, reach: float) -> NDArray[np.float64]:
    """(points,) From each atom to the nearest other, or infinity if there is none within reach."""
    nearest = np.full(len(structures.elements), np.inf)
    for first, chunk in structures.chunks():
        edges, own = find_edges(chunk, reach), nearest[structures.starts[first] :]
        apart = edges.distances > 0  # Points of unnamed types may coincide.
        np.minimum.at(own, edges.receivers[apart], edges.distances[apart])
    return nearest


def fragments(
    structures: Structures, reach: float
) -> tuple[Structures, Indices, NDArray[np.bool_]]:
    """The parts that no edge joins, with each one's structure and whether it has no edge at all."""
    from scipy.sparse import coo_array, csgraph

    numbers, joined, count = [], [], 0
    for _, chunk in structures.chunks():
        edges, points = find_edges(chunk, reach), len(chunk.elements)
        graph = coo_array(
            (np.ones(len(edges.senders)), (edges.receivers, edges.senders)), (points,) * 2
        )
        found, own = csgraph.connected_components(graph, directed=False)
        numbers.append(own + count)
        joined.append(np.bincount(own[edges.receivers], minlength=found) > 0)
        count += found
    parts, alone = np.concatenate(numbers), ~np.concatenate(joined)
    if count == len(structures):  # The same object keeps its neighbour tables.
        return structures, np.arange(count), alone
    order, sizes = np.argsort(parts, kind="stable"), np.bincount(parts)
    rows = structures.batch_index[order[np.cumsum(sizes) - sizes]]
    return structures.regrouped(rows, order, sizes), rows, alone


def _try_all(structures: Structures, cutoff: float) -> EdgeList:
    batch_index = structures.batch_index
    partners = structures.sizes[batch_index]
    receivers = np.repeat(np.arange(len(batch_index)), partners)
    firsts = np.cumsum(partners) - partners
    senders = np.arange(len(receivers)) + np.repeat(
        structures.starts[batch_index] - firsts, partners
    )
    squares = np.zeros(len(receivers))
    for axis in np.ascontiguousarray(structures.positions.T):
        squares += np.square(axis[senders] - axis[receivers])
    near = np.flatnonzero((squares < cutoff**2) & (senders != receivers))
    shifts = np.zeros((len(near), 3), np.int32)
    return EdgeList(receivers[near], senders[near], shifts, np.sqrt(squares[near]))


def _search_cells(structures: Structures, cutoff: float) -> EdgeList:
    from vesin import NeighborList

    cells = np.zeros((len(structures), 3, 3)) if structures.cells is None else structures.cells
    _check_size(structures, cells, cutoff)
    search = NeighborList(cutoff=cutoff, full_list=True, sorted=True, n_threads=1)
    each = np.split(structures.centred().positions, structures.starts[1:])
    found = [
        search.compute(positions, cell, cell.any(axis=1), "PSd")
        for positions, cell in zip(each, cells, strict=True)
    ]
    ends, shifts, distances = (np.concatenate(part) for part in zip(*found, strict=True))
    firsts = np.repeat(structures.starts, [len(part[0]) for part in found])
    return EdgeList(ends[:, 0] + firsts, ends[:, 1] + firsts, shifts, distances)


def _check_size(structures: Structures, cells: NDArray[np.float64], cutoff: float) -> None:
    """By an estimate, since the search itself would exhaust the memory."""
    spans = cutoff * np.linalg.norm(np.linalg.pinv(cells), axis=1)
    images = np.prod(1 + 2 * spans, axis=1)
    for row in np.flatnonzero((images > MOST_IMAGES) | (structures.sizes**2 * images > MOST_EDGES)):
        boxes = np.floor(structures.select(np.array([row])).wrapped().positions / cutoff)
        crowding = np.square(np.unique(boxes, axis=0, return_counts=True)[1]).sum()
        if images[row] > MOST_IMAGES or 4 * crowding * spans[row].clip(min=1).prod() > MOST_EDGES:
            raise InputError(
                f"structure {structures.ids[row]} has too many pairs of atoms within {cutoff:.3g}: "
                f"the limit is {MOST_EDGES:,}, in {MOST_IMAGES:,} copies of its cell; check its "
                "unit, and model.cutoff"
            )
