"""Edge lists over the points of a batch, laid end to end."""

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
    displacements: Tensor
    """(edges, 3) The sender's position less the receiver's."""
    owners: Tensor
    """(receiving points,) The structure of each."""


def complete_graph(batch: Batch) -> EdgeList:
    """Every ordered pair within a structure, self-edges included."""
    places = batch.real.flatten().cumsum(0).view_as(batch.real) - 1
    structure, receiver, sender = (batch.real[:, :, None] & batch.real[:, None]).nonzero().T
    displacements = batch.positions[structure, sender] - batch.positions[structure, receiver]
    owners = batch.real.nonzero()[:, 0]
    return EdgeList(places[structure, sender], places[structure, receiver], displacements, owners)


def within_cutoff(batch: Batch, links: Links) -> EdgeList:
    """The batch's pairs, and a self-edge for each atom."""
    places = batch.real.flatten().cumsum(0).view_as(batch.real) - 1
    owners = batch.real.nonzero()[:, 0]
    atoms = torch.arange(len(owners), device=owners.device)
    senders, receivers = (
        torch.cat([places[links.structures, ends], atoms])
        for ends in (links.senders, links.receivers)
    )
    displacements = torch.cat(
        [batch.displacements(links), batch.positions.new_zeros(len(atoms), 3)]
    )
    return EdgeList(senders, receivers, displacements, owners)


def to_nearest(batch: Batch, search: Search, table: Tensor) -> EdgeList:
    """Each point sends to its nearest, so the edges that a point receives show the density."""
    structure, sender, rank = (table[..., :-1] != table[..., -1:]).nonzero().T
    receiver = table[structure, sender, rank]
    return EdgeList(
        senders=structure * search.queries + sender,
        receivers=structure * search.among + receiver,
        displacements=batch.positions[structure, sender] - batch.positions[structure, receiver],
        owners=torch.arange(len(table), device=table.device).repeat_interleave(search.among),
    )
