"""The pairs of atoms within a cut-off: found once a split, and cut into batches on the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symsel.core.structures import Structures
from symsel.data.neighbours import find_edges

INSIDE = 1 - 1e-7
"""A round cut-off often equals a lattice distance, and rounding must not decide such a pair."""


@dataclass(frozen=True, eq=False)
class NeighbourList:
    """A batch's pairs, each in both directions. Atoms are counted within their structure."""

    gather: Callable[[], tuple[Tensor, Tensor]]
    """Each pair's structure and columns. It waits for a reader, since a module may need no edge."""
    widest: int
    """The most pairs that a receiver has."""
    bounds: list[int]
    """Where each structure's pairs begin, and the last one's end."""

    @property
    def structures(self) -> Tensor:
        return self._pairs[0]

    @cached_property
    def receivers(self) -> Tensor:
        return self._pairs[1][:, 0].long()

    @cached_property
    def senders(self) -> Tensor:
        return self._pairs[1][:, 1].long()

    @cached_property
    def ranks(self) -> Tensor:
        """Each pair's place among those of its receiver."""
        return self._pairs[1][:, 2].long()

    @property
    def shifts(self) -> Tensor:
        """(pairs, 3) Which image of the sender it is, in lattice vectors."""
        return self._pairs[1][:, 3:]

    def repeated(self, count: int) -> "NeighbourList":
        structures, edges = len(self.bounds) - 1, self.bounds[-1]

        def gather() -> tuple[Tensor, Tensor]:
            copies = [self.structures + copy * structures for copy in range(count)]
            return torch.cat(copies), self._pairs[1].repeat(count, 1)

        ends = (end + copy * edges for copy in range(count) for end in self.bounds[1:])
        return NeighbourList(gather, self.widest, [0, *ends])

    def part(self, rows: slice) -> "NeighbourList":
        first, *_ = bounds = self.bounds[rows.start : rows.stop + 1]
        chosen = slice(first, bounds[-1])
        return NeighbourList(
            lambda: (self.structures[chosen] - rows.start, self._pairs[1][chosen]),
            self.widest,
            [bound - first for bound in bounds],
        )

    @cached_property
    def _pairs(self) -> tuple[Tensor, Tensor]:
        return self.gather()


@dataclass(frozen=True, eq=False)
class NeighbourTable:
    structures: Structures
    """Wrapped and centred, as the shifts assume."""
    columns: Tensor
    """(pairs, 6) Receiver, sender, rank and shift."""
    counts: NDArray[np.int64]
    widest: NDArray[np.int64]
    """Both for each structure."""

    @classmethod
    def of(cls, structures: Structures, cutoff: float) -> "NeighbourTable":
        """Kept for as long as the structures are, since every variant and seed needs the same."""
        known = _tables.setdefault(structures, {})
        if cutoff not in known:
            known[cutoff] = cls._build(structures.wrapped().centred(), cutoff)
        return known[cutoff]

    @classmethod
    def _build(cls, structures: Structures, cutoff: float) -> "NeighbourTable":
        columns, degrees = [], []
        for _, chunk in structures.chunks():
            pairs = find_edges(chunk, INSIDE * cutoff)
            firsts = np.repeat(chunk.starts, chunk.sizes)[pairs.receivers]
            part = np.column_stack(
                [pairs.receivers - firsts, pairs.senders - firsts, pairs.ranks, pairs.shifts]
            )
            columns.append(part.astype(np.int16 if abs(part).max(initial=0) < 2**15 else np.int32))
            degrees.append(np.bincount(pairs.receivers, minlength=len(chunk.elements)))
        counts, widest = (
            total.reduceat(np.concatenate(degrees), structures.starts)
            for total in (np.add, np.maximum)
        )
        return cls(structures, torch.from_numpy(np.concatenate(columns)), counts, widest)


class NeighbourServer:
    def __init__(self, table: NeighbourTable, device: torch.device | str) -> None:
        self._table, self._columns = table, table.columns.to(device)
        self._counts = torch.tensor(table.counts, device=device)
        self._starts = self._counts.cumsum(0) - self._counts

    def serve(self, rows: Tensor, host_rows: NDArray[np.int64]) -> NeighbourList:
        bounds = [0, *self._table.counts[host_rows].cumsum().tolist()]
        widest = max(int(self._table.widest[host_rows].max()), 1)
        return NeighbourList(partial(self._gather, rows, bounds[-1]), widest, bounds)

    def _gather(self, rows: Tensor, total: int) -> tuple[Tensor, Tensor]:
        counts = self._counts[rows]
        batch_index = torch.repeat_interleave(counts, output_size=total)
        moves = self._starts[rows] - (counts.cumsum(0) - counts)
        chosen = torch.arange(total, device=rows.device) + moves.index_select(0, batch_index)
        return batch_index, self._columns.index_select(0, chosen)


_tables: WeakKeyDictionary[Structures, dict[float, NeighbourTable]] = WeakKeyDictionary()
