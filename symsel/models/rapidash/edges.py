"""Edge lists over the points of a batch, padding included, laid end to end.

Their lengths are known beforehand, so a GPU never has to stop and count them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from symsel.data.wiring import Search
from symsel.models.batches import Batch
from symsel.models.neighbour_lists import NeighbourList

SIGNIFICANT_BITS = 5


@dataclass(frozen=True, eq=False)
class Edges:
    senders: Tensor
    receivers: Tensor
    """Both `(ways, edges)`: an edge whose kernel is the same in both directions runs two ways."""
    displacements: Tensor
    """(edges, 3) The sender's position less the receiver's. Self-edges share one row."""


@dataclass(frozen=True, eq=False)
class Graph:
    lists: list[Edges]
    real: Tensor
    """(structures, receiving points) False for padding."""

    @property
    def nowhere(self) -> int:
        """The receiver of an edge that does not count."""
        return self.real.numel()


def complete_graph(batch: Batch, *, symmetric: bool) -> Graph:
    """Every ordered pair within a structure, self-edges included."""
    real, points = batch.real, batch.real.shape[1]
    linked = (real[:, :, None] & real[:, None]).triu(1)
    count = int((batch.sizes * (batch.sizes - 1)).sum()) // 2
    structure, one, other = linked.nonzero_static(size=count).T
    ends = structure * points + torch.stack([one, other])
    ends = ends if symmetric else torch.cat([ends, ends.flip(0)], dim=1)
    receivers, senders = batch.positions.flatten(0, 1)[ends]
    ways = 1 + symmetric
    pairs = Edges(ends.flip(0)[:ways], ends[:ways], senders - receivers)
    return _with_self_edges(pairs, batch)


def within_cutoff(batch: Batch, links: NeighbourList) -> Graph:
    firsts = links.structures[None] * batch.real.shape[1]
    pairs = Edges(firsts + links.senders, firsts + links.receivers, batch.displacements(links))
    return _with_self_edges(pairs, batch)


def to_nearest(batch: Batch, search: Search, table: Tensor) -> Graph:
    """Each point sends to its nearest, so the edges that a point receives show the density."""
    graph, structures = Graph([], batch.real[:, : search.among]), len(table)
    nearest, rows = table[..., :-1], torch.arange(structures, device=table.device)[:, None, None]
    if search.neighbours == search.among == search.queries:
        # Such a table lists the points in their own order, and not the nearest first.
        nearest = (nearest + nearest[0, 0, :, None]) % search.among
    receivers = torch.where(
        nearest == table[..., -1:], graph.nowhere, nearest + rows * search.among
    )
    senders = torch.arange(structures * search.queries, device=table.device).view(structures, -1, 1)
    senders = senders.expand_as(receivers)
    # Within a scale, a point's nearest is itself or a copy of it.
    own = int(search.queries == search.among)
    if own:
        zero = batch.positions.new_zeros(1, 3)
        graph.lists.append(
            Edges(senders[..., 0].reshape(1, -1), receivers[..., 0].reshape(1, -1), zero)
        )
    destinations = batch.positions[rows, nearest[..., own:]]
    displacements = (batch.positions[:, : search.queries, None] - destinations).flatten(0, 2)
    ends = (part[..., own:].reshape(1, -1) for part in (senders, receivers))
    graph.lists.append(Edges(next(ends), next(ends), displacements))
    return graph


def _with_self_edges(pairs: Edges, batch: Batch) -> Graph:
    # oneDNN compiles a product for each new shape, so lengths are rounded up to a few values.
    count, atoms = len(pairs.displacements), batch.real.numel()
    spare = -count % 2 ** max(count.bit_length() - SIGNIFICANT_BITS, 0)
    rounded = Edges(
        pad(pairs.senders, (0, spare)),
        pad(pairs.receivers, (0, spare), value=atoms),
        pad(pairs.displacements, (0, 0, 0, spare)),
    )
    each = torch.arange(atoms, device=batch.real.device)[None]
    return Graph([rounded, Edges(each, each, batch.positions.new_zeros(1, 3))], batch.real)
