"""The pairs of atoms within a cut-off: found once a split, and cut into batches on the device."""

from dataclasses import dataclass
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

    structures: Tensor
    receivers: Tensor
    senders: Tensor
    ranks: Tensor
    """Each pair's place among those of its receiver."""
    shifts: Tensor
    """(pairs, 3) Which image of the sender it is, in lattice vectors."""
    widest: int
    """The most pairs that a receiver has."""
    bounds: list[int]
    """Where each structure's pairs begin, and the last one's end."""

    def repeated(self, count: int) -> "NeighbourList":
        structures, edges = len(self.bounds) - 1, self.bounds[-1]
        return NeighbourList(
            torch.cat([self.structures + copy * structures for copy in range(count)]),
            self.receivers.repeat(count),
            self.senders.repeat(count),
            self.ranks.repeat(count),
            self.shifts.repeat(count, 1),
            self.widest,
            [0, *(end + copy * edges for copy in range(count) for end in self.bounds[1:])],
        )

    def part(self, rows: slice) -> "NeighbourList":
        first, *_ = bounds = self.bounds[rows.start : rows.stop + 1]
        chosen = slice(first, bounds[-1])
        return NeighbourList(
            self.structures[chosen] - rows.start,
            self.receivers[chosen],
            self.senders[chosen],
            self.ranks[chosen],
            self.shifts[chosen],
            self.widest,
            [bound - first for bound in bounds],
        )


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
        counts, total = self._counts[rows], bounds[-1]
        batch_index = torch.repeat_interleave(counts, output_size=total)
        moves = self._starts[rows] - (counts.cumsum(0) - counts)
        chosen = torch.arange(total, device=rows.device) + moves.index_select(0, batch_index)
        columns = self._columns.index_select(0, chosen)
        receivers, senders, ranks = columns[:, :3].T.long()
        widest = max(int(self._table.widest[host_rows].max()), 1)
        return NeighbourList(batch_index, receivers, senders, ranks, columns[:, 3:], widest, bounds)


_tables: WeakKeyDictionary[Structures, dict[float, NeighbourTable]] = WeakKeyDictionary()
