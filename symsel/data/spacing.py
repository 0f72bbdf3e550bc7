"""The length scale of a set of atomic structures, from which default cut-offs follow."""

from dataclasses import astuple, dataclass

import numpy as np

from symsel.core.cache import Arrays, remembered
from symsel.core.structures import Structures
from symsel.data.neighbours import find_edges

SAMPLED_ATOMS = 1024
BONDS_IN_A_CUTOFF = 4.6
"""This comes to 5 Å in organic molecules."""
NEIGHBOURS_IN_A_CUTOFF = 48
MOST_WIDENINGS = 64


@dataclass(frozen=True)
class Spacing:
    """In the data's own unit of length."""

    nearest: float = 1.09
    """From a typical atom to its nearest neighbour."""
    cutoff: float = 5.0
    """A few bonds, or less where matter is so dense that this takes in many neighbours."""
    neighbours: float = 16.0
    """Within that cut-off, on average."""

    @classmethod
    def of(cls, structures: Structures) -> "Spacing":
        sample = structures.select(np.flatnonzero(structures.starts < SAMPLED_ATOMS))

        def measure() -> Arrays:
            return {"spacing": np.array(astuple(_measure(sample)))}

        found = (
            measure()
            if sample.are_small_molecules
            else remembered("spacing-1", sample.digest, measure)
        )
        return cls(*found["spacing"].tolist())


def _measure(sample: Structures) -> Spacing:
    extents = sample.radii() / np.cbrt(sample.sizes)
    if sample.cells is not None and sample.is_periodic:
        lengths = np.linalg.norm(sample.cells, axis=2)
        extents = (lengths / np.cbrt(sample.sizes)[:, None])[lengths > 0]
    if not extents.any():
        return Spacing()
    reach, atoms = float(np.median(extents[extents > 0])) / 2, len(sample.elements)
    for _ in range(MOST_WIDENINGS):
        pairs = find_edges(sample, reach)
        # Atoms that coincide are refused later, by a measure that they must not set.
        apart = np.where(pairs.distances > 1e-3 * reach, pairs.distances, np.inf)
        ascending = apart[np.lexsort([apart, pairs.receivers])]
        shells = np.full((atoms, 2), np.inf)
        for shell, rank in enumerate((0, NEIGHBOURS_IN_A_CUTOFF - 1)):
            chosen = pairs.ranks == rank
            shells[pairs.receivers[chosen], shell] = ascending[chosen]
        nearest, crowded = np.quantile(shells, 0.5, axis=0, method="lower").tolist()
        cutoff = float(f"{min(BONDS_IN_A_CUTOFF * nearest, crowded):.2g}")
        if cutoff <= reach:
            return Spacing(nearest, cutoff, np.sum(pairs.distances < cutoff) / atoms)
        reach = min(1.5 * reach, cutoff)
    return Spacing()  # Most of the atoms are alone.
