"""Finding near-duplicates, whatever their pose and the order of their points.

A fingerprint sums smooth functions of each point's distances, and divides by the root of their
number. Shaking every point by so much then moves it equally far in small and large structures.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays, remembered
from symsel.core.structures import Structures
from symsel.data.neighbours import find_edges
from symsel.data.spacing import Spacing

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

BINS = 32
BINS_IN_A_CUTOFF = 40
WIDE, FINE = 1.5, 3.5
"""Frequencies at which over half the copies shaken by 0.015 and by 0.007 Å are found."""
CROWDED = 200
"""With more structures of one composition, the wide measure would find pairs by chance."""
BINS_IN_A_RADIUS = 24
NEAR = 0.4
"""Between fingerprints; those of unrelated structures are about 1.4 apart."""
OF_A_USUAL_GAP = 0.25
"""Where all structures are much alike, as in a cold crystal, duplicates must be nearer still."""
MOST_LINKS = 8
"""For each structure. Larger families still join up, and the work stays linear."""
SEARCH_SLACK = 3.0
"""The search is sure of pairs within a quarter of its reach, and finds most of the rest."""


@dataclass(frozen=True, eq=False)
class NearDuplicates:
    kinds: Indices
    """(structures,) Exact copies share a number."""
    links: Indices
    """(2, links) Kinds that are nearly the same."""
    prints: Array
    """Each kind's fingerprint."""
    reach: float
    digest: str

    @classmethod
    def find(cls, structures: Structures) -> "NearDuplicates":
        found = remembered("duplicates-1", structures.digest, lambda: _search(structures))
        return cls(
            found["kinds"],
            found["links"],
            found["prints"],
            found["reach"].item(),
            structures.digest,
        )

    @property
    def exist(self) -> bool:
        return self.links.size > 0 or len(self.prints) < len(self.kinds)

    def gaps(self, rows: Indices, others: Indices) -> Array:
        """From each of `rows` to its nearest near-duplicate among `others`, or infinity."""

        def search() -> Arrays:
            targets = self.prints[np.unique(self.kinds[others])]
            return {
                "gaps": _nearest(
                    self.prints[self.kinds[rows]], targets, [1], self.reach, slack=0.5
                )[0][:, 0]
            }

        key = self.digest + rows.tobytes().hex() + "/" + others.tobytes().hex()
        return remembered("duplicate-gaps-1", key, search)["gaps"]

    def join(self, groups: Indices) -> Indices:
        """Merge the groups that near-duplicates connect."""
        from scipy.sparse import coo_array, csgraph

        count = len(groups)
        ends = np.hstack([self.links, [self.kinds, count + groups]])
        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(2 * count, 2 * count))
        return csgraph.connected_components(graph, directed=False)[1][self.kinds]


def _search(structures: Structures) -> Arrays:
    spacing = None if structures.is_cloud else Spacing.of(structures)
    formulas = structures.composition(tuple(sorted(structures.present)))
    frequency = FINE if np.unique(formulas, return_counts=True, axis=0)[1].max() > CROWDED else WIDE
    prints = np.concatenate(
        [
            _of_atoms(chunk, spacing, frequency) if spacing else _of_clouds(chunk)
            for _, chunk in structures.chunks()
        ]
    )
    rounded = np.ascontiguousarray((prints * 1e3).round().astype(np.int64))
    whole_rows = rounded.view(f"V{rounded[0].nbytes}")[:, 0]
    _, firsts, kinds = np.unique(whole_rows, return_index=True, return_inverse=True)
    # A tree prunes far more along the principal axes.
    centred = prints[firsts] - prints.mean(axis=0)
    points = centred @ np.linalg.eigh(centred.T @ centred)[1]
    one, other = np.random.RandomState(0).randint(len(points), size=(2, 1000))
    gaps = np.linalg.norm(points[one] - points[other], axis=1)
    reach = min(NEAR, OF_A_USUAL_GAP * float(np.median(gaps[gaps > 0]))) if gaps.any() else NEAR
    distances, found = _nearest(points, points, range(2, MOST_LINKS + 2), reach, SEARCH_SLACK)
    near = np.isfinite(distances)
    links = np.array([near.nonzero()[0], found[near]])
    return {"kinds": kinds, "links": links, "prints": points, "reach": np.array(reach)}


def _nearest(
    queries: Array, points: Array, ranks: Sequence[int], reach: float, slack: float
) -> tuple[Array, Indices]:
    from scipy.spatial import KDTree

    return KDTree(points, 32).query(queries, ranks, slack, distance_upper_bound=reach)


def _of_atoms(structures: Structures, spacing: Spacing, frequency: float) -> Array:
    edges, batch_index = find_edges(structures, spacing.cutoff), structures.batch_index
    # Each pair of elements starts at a place of its own in the histogram, which wraps round.
    rng = np.random.RandomState(0)
    marks = rng.random(256)[structures.elements]
    places = BINS * (marks[edges.receivers] + marks[edges.senders])
    places += edges.distances * (BINS_IN_A_CUTOFF / spacing.cutoff)
    weights = 1 - np.square(np.square(edges.distances / spacing.cutoff))
    surroundings = _histograms(edges.receivers, places, weights, len(batch_index))
    # A crystal's distances fill few bins, so plain sums of them would often agree by chance.
    phases = (surroundings @ rng.normal(0, frequency, (BINS, BINS))).astype(np.float32)
    waves = np.add.reduceat(np.cos(phases + rng.uniform(0, 7, BINS).astype("f")), structures.starts)
    composition = 1e3 * np.bincount(batch_index, marks)
    return np.column_stack([waves * np.sqrt(2 / BINS / structures.sizes)[:, None], composition])


def _of_clouds(structures: Structures) -> Array:
    """Each point's distance from the centroid, as it is and stretched by the cloud's own shape."""
    clouds = structures.centred().positions.reshape(len(structures), -1, 3)
    radii = np.sqrt(np.square(clouds).sum(axis=2).mean(axis=1)).clip(min=1e-300)
    clouds = clouds / radii[:, None, None]
    stretched = clouds @ (clouds.mT @ clouds / clouds.shape[1])
    plain, weighted = (np.linalg.norm(part, axis=2).ravel() for part in (clouds, stretched))
    places = np.concatenate([plain, 2 * weighted]) * BINS_IN_A_RADIUS
    places[len(plain) :] += BINS / 2
    batch_index = np.tile(structures.batch_index, 2)
    histograms = _histograms(batch_index, places, np.ones(len(batch_index)), len(structures))
    return np.column_stack([histograms, 20 * np.log(radii)])


def _histograms(batch_index: Indices, places: Array, weights: Array, count: int) -> Array:
    lower = places.astype(np.int64)
    above = weights * (places - lower)
    cells = batch_index * BINS + lower % BINS
    left, right = (
        np.bincount(cells, part, count * BINS).reshape(count, BINS)
        for part in (weights - above, above)
    )
    norms = np.sqrt(np.bincount(batch_index, np.square(weights), count)).clip(min=1)
    return (left + np.roll(right, 1, axis=1)) / norms[:, None]
