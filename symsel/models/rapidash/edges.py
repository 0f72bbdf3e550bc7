"""Edge lists over the points of a batch, padding included, laid end to end.

An edge that should not count keeps its place with a weight of zero. Picking out the others would
make a GPU stop and report how many there are.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from symsel.data.batches import Batch
from symsel.data.links import Links
from symsel.data.wiring import Search


@dataclass(frozen=True, eq=False)
class EdgeList:
    senders: Tensor
    receivers: Tensor
    """Both `(ways, edges)`: an edge whose kernel is the same in both directions runs two ways."""
    displacements: Tensor
    """(edges, 3) The sender's position less the receiver's."""
    weights: Tensor
    """(edges,)"""
    heard: Tensor
    """(structures, receiving points) False for padding."""


def complete_graph(batch: Batch, *, symmetric: bool) -> EdgeList:
    """Every ordered pair within a structure, self-edges included."""
    structures, points = batch.real.shape
    atoms = torch.arange(points, device=batch.real.device)
    if symmetric:
        pairs = torch.triu_indices(points, points, device=atoms.device)
    else:
        pairs = torch.cartesian_prod(atoms, atoms).T
    firsts = torch.arange(structures, device=atoms.device)[:, None] * points
    ends = (pairs[:, None] + firsts).flatten(1)
    receivers, senders = batch.positions.flatten(0, 1)[ends]
    weights = batch.real.flatten()[ends].all(0).to(senders.dtype)
    if not symmetric:
        return EdgeList(ends[1:], ends[:1], senders - receivers, weights, batch.real)
    # A self-edge that runs both ways would count twice.
    weights = weights / (1 + (ends[0] == ends[1]))
    return EdgeList(ends.flip(0), ends, senders - receivers, weights, batch.real)


def within_cutoff(batch: Batch, links: Links) -> EdgeList:
    """The batch's pairs, and a self-edge for each atom."""
    atoms = torch.arange(batch.real.numel(), device=batch.real.device)
    senders, receivers = (
        torch.cat([links.structures * batch.real.shape[1] + ends, atoms])[None]
        for ends in (links.senders, links.receivers)
    )
    displacements = torch.cat(
        [batch.displacements(links), batch.positions.new_zeros(len(atoms), 3)]
    )
    weights = displacements.new_ones(len(displacements))
    return EdgeList(senders, receivers, displacements, weights, batch.real)


def to_nearest(batch: Batch, search: Search, table: Tensor) -> EdgeList:
    """Each point sends to its nearest, so the edges that a point receives show the density."""
    nearest, structures = table[..., :-1], len(table)
    heard_at = batch.positions.take_along_dim(nearest.flatten(1)[..., None], 1)
    displacements = batch.positions[:, : search.queries, None] - heard_at.view(*nearest.shape, 3)
    senders = torch.arange(structures * search.queries, device=table.device)
    firsts = torch.arange(structures, device=table.device)[:, None, None] * search.among
    return EdgeList(
        senders=senders[:, None].expand(-1, search.neighbours).reshape(1, -1),
        receivers=(nearest + firsts).reshape(1, -1),
        displacements=displacements.flatten(0, 2),
        weights=(nearest != table[..., -1:]).flatten().to(displacements.dtype),
        heard=batch.real[:, : search.among],
    )
