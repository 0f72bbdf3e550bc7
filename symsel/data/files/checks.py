"""Structures that no model could make sense of."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.structures import FIRST_TYPE, Structures
from symsel.data.neighbours import find_edges
from symsel.data.spacing import Spacing

COINCIDENT = 0.01
"""In ångströms, or as much in a larger unit."""
FLAT_CELL = 1e-6
FARTHEST = 1e15


def check_structures(structures: Structures, place: Callable[[int], str]) -> None:
    def refuse(rows: NDArray[np.bool_] | np.bool_, problem: str) -> None:
        if rows.any():
            others = f" (and so do {rows.sum() - 1:,} more)" if rows.sum() > 1 else ""
            raise InputError(f"{place(int(rows.argmax()))}: it {problem}{others}; fix or remove it")

    refuse(structures.sizes == 0, "has no atoms or points, or is cut short")
    unsound = ~(np.abs(structures.positions) < FARTHEST).all(axis=1)
    refuse(np.logical_or.reduceat(unsound, structures.starts), "has a position that is not finite")
    if structures.is_cloud:
        refuse(structures.radii() == 0, "has all its points in one place")
        return
    if (cells := structures.cells) is not None:
        refuse(~(np.abs(cells) < FARTHEST).all(axis=(1, 2)), "has a cell that is not finite")
        ranks = np.linalg.matrix_rank(cells, rtol=FLAT_CELL)
        refuse(
            ranks < cells.any(axis=2).sum(axis=1), "has lattice vectors that are not independent"
        )
    if max(structures.present) >= FIRST_TYPE:
        return  # Points that are no atoms, such as the joints of a skeleton, may coincide.
    reach = COINCIDENT * min(Spacing.of(structures).cutoff / Spacing.cutoff, 1)
    for first, chunk in structures.chunks():
        pairs = find_edges(chunk, reach)
        if len(pairs.receivers):
            row = chunk.batch_index[pairs.receivers[0]]
            atoms = np.array([pairs.receivers[0], pairs.senders[0]]) - chunk.starts[row] + 1
            across = " across the cell's boundary" if pairs.shifts[0].any() else ""
            raise InputError(
                f"{place(first + row)}: atoms {atoms[0]} and {atoms[1]} coincide{across}; "
                "remove one of them"
            )
