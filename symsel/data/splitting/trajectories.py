"""Finding runs of consecutive structures that follow from each other, as in molecular dynamics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from symsel.core.structures import Structures

Array = NDArray[np.float64]
Indices = NDArray[np.int64]

FOLLOWED_POINTS = 16
"""Of each structure. So few show how far it has moved, at a cost that ignores its size."""
FEWEST_STRUCTURES, FEWEST_FRAMES = 20, 3
FRAMES_APART = 50
RARE = 1 / 8
"""A system with no more than this share of the data may have no other run to be compared with."""
OF_THE_SPACING = 0.6
"""Unrelated geometries are taken to lie at least this share of their points' spacing apart."""


@dataclass(frozen=True, eq=False)
class Motion:
    """How far the same points lie apart in different structures."""

    structures: Structures

    def runs(self) -> Indices | None:
        """A number that the frames of each run share, or None if the order says nothing."""
        count = len(self.structures)
        if count < FEWEST_STRUCTURES:
            return None
        runs = self._runs_in(np.arange(count))
        shuffled = self._runs_in(self._shuffled())
        found, by_chance = ((np.bincount(r)[r] >= FEWEST_FRAMES).mean() for r in (runs, shuffled))
        if found > 0.5 and found > 2 * by_chance:
            return runs
        if self._drifts():
            return np.zeros(count, dtype=np.int64)
        return runs if found > 0.1 + 2 * by_chance else None

    def _shuffled(self) -> Indices:
        """Each common system keeps its places, since being sorted by system makes no run."""
        kinds = np.where(self._rare, -1, self._systems)
        order = np.empty_like(kinds)
        draws = np.random.RandomState(0).random(len(kinds))
        order[np.argsort(kinds, kind="stable")] = np.lexsort((draws, kinds))
        return order

    def _runs_in(self, order: Indices) -> Indices:
        steps = self._distances(order[:-1], order[1:]) / self._unrelated[order[1:]]
        # One step that is longer than its neighbours does not end a run unless it is a clear jump.
        around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 3, "reflect"), 7)
        usual = np.median(around, axis=1)
        follows = (steps < 0.5) | ((usual < 0.6) & (steps < 1.75 * usual))
        return np.concatenate([[0], np.cumsum(~follows)])

    def _drifts(self) -> bool:
        """Whether most structures are far nearer to the next than to one well after it."""
        far = min(FRAMES_APART, len(self.structures) // 2)
        rows = np.linspace(0, len(self.structures) - far - 1, 100).astype(np.int64)
        steps, leaps = (self._distances(rows, rows + gap) for gap in (1, far))
        return bool(np.mean((steps > 0) & (steps < leaps / 2) & np.isfinite(leaps)) > 0.5)

    @cached_property
    def _unrelated(self) -> Array:
        """For each structure, how far apart two of its system usually are."""
        systems, counts = self._systems, np.bincount(self._systems)
        by_system = np.argsort(systems, kind="stable")
        partners = np.lexsort((np.random.RandomState(0).random(len(systems)), systems))
        distances = self._distances(by_system, partners)
        ranked = distances[np.lexsort((distances, systems[by_system]))]
        usual = ranked[np.cumsum(counts) - counts + 2 * counts // 3][systems]
        spread = self._followed - self._followed.mean(axis=1, keepdims=True)
        spacing = np.sqrt(np.square(spread).sum(axis=2).mean(axis=1))
        spacing /= np.cbrt(self.structures.sizes)
        return np.maximum(usual, self._rare * OF_THE_SPACING * spacing).clip(min=1e-12)

    @cached_property
    def _rare(self) -> NDArray[np.bool_]:
        return np.bincount(self._systems)[self._systems] <= RARE * len(self._systems)

    def _distances(self, ones: Indices, others: Indices) -> Array:
        """The mean over the followed points; infinite between different systems."""
        moves = self._followed[ones] - self._followed[others]
        if self.structures.cells is not None:
            # An atom that is wrapped back into its cell has not crossed it.
            moves -= (moves @ self._inverse_cells[ones]).round() @ self.structures.cells[ones]
        alike = self._systems[ones] == self._systems[others]
        return np.where(alike, np.linalg.norm(moves, axis=2).mean(axis=1), np.inf)

    @cached_property
    def _inverse_cells(self) -> Array:
        assert self.structures.cells is not None
        return np.linalg.pinv(self.structures.cells).astype(np.float64)

    @cached_property
    def _followed(self) -> Array:
        sizes = self.structures.sizes[:, None]
        places = np.arange(FOLLOWED_POINTS) * sizes // FOLLOWED_POINTS
        return self.structures.positions[self.structures.starts[:, None] + places]

    @cached_property
    def _systems(self) -> Indices:
        """Structures with the same elements in the same order share a number."""
        each = np.split(self.structures.elements, self.structures.starts[1:])
        numbers: dict[bytes, int] = {}
        return np.array([numbers.setdefault(elements.tobytes(), len(numbers)) for elements in each])
