"""Rapidash as its description reads: one edge list a batch, and a message for every edge."""

import copy

import torch
from torch.nn.functional import gelu

from symsel.models.network import Network


def basis_of(module, attributes):
    powers = [attributes]
    for _ in range(2):
        powers.append((powers[-1][..., None] * attributes[..., None, :]).flatten(-2))
    return gelu(module.second(gelu(module.first(torch.cat(powers, dim=-1)))))


class DirectRapidash(Network):
    def __init__(self, network):
        super().__init__()
        self.weights = copy.deepcopy(network)
        self.head, self.wiring = self.weights.head, network.wiring

    def features(self, batch):
        weights, grid = self.weights, torch.from_numpy(self.weights.orientations)
        if weights.sphere_basis:
            sphere = basis_of(weights.sphere_basis, (grid @ grid.T)[..., None])
        state = weights.embedding.weight.T[batch.species[batch.real], None].expand(
            -1, len(grid), -1
        )
        for block, graph in zip(weights.blocks, self.graphs(batch), strict=True):
            senders, receivers, basis, batch_index = graph
            messages = block.spatial(basis) * state.index_select(0, senders)
            summed = state.new_zeros(len(batch_index), *state.shape[1:]).index_add_(
                0, receivers, messages
            )
            if block.spherical:
                summed = torch.einsum("lkc,ikc->ilc", block.spherical(sphere) / len(grid), summed)
            update = block.mlp(summed + block.bias)
            state = state + update if block.residual else update
        return state.new_zeros(len(batch.real), state.shape[2]).index_add_(
            0, batch_index, state.mean(1)
        )

    def graphs(self, batch):
        if not batch.tables:
            places = batch.real.flatten().cumsum(0).view_as(batch.real) - 1
            at, i, j = (batch.real[:, :, None] & batch.real[:, None]).nonzero().T
            basis = self.basis(batch.positions[at, j] - batch.positions[at, i])
            graph = places[at, j], places[at, i], basis, batch.real.nonzero()[:, 0]
            yield from [graph] * len(self.weights.blocks)
            return
        for search, table in zip(self.wiring.searches, batch.tables, strict=True):
            at, j, rank = (table[..., :-1] != table[..., -1:]).nonzero().T
            i = table[at, j, rank]
            basis = self.basis(batch.positions[at, j] - batch.positions[at, i])
            batch_index = torch.arange(len(table)).repeat_interleave(search.among)
            yield at * search.queries + j, at * search.among + i, basis, batch_index

    def basis(self, displacements):
        grid, attributes = torch.from_numpy(self.weights.orientations), displacements[:, None]
        if self.weights.attribute == "length":
            attributes = attributes.norm(dim=2, keepdim=True)
        elif self.weights.attribute == "cylindrical":
            along = displacements @ grid.T
            attributes = torch.stack([along, (attributes - along[..., None] * grid).norm(dim=2)], 2)
        return basis_of(self.weights.basis, attributes)

    def hidden_matrices(self):
        return self.weights.hidden_matrices()
