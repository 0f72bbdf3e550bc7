"""Rapidash. Its state is `(points, orientations, channels)`; one orientation stands for none."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from symsel.data.batches import Batch
from symsel.data.problem import DataShape
from symsel.data.wiring import Wiring
from symsel.models.network import Network
from symsel.models.rapidash.blueprint import ATTRIBUTE_SIZES, Blueprint, monomials
from symsel.models.rapidash.edges import EdgeList, complete_graph, to_nearest, within_cutoff


def fibonacci_sphere(count: int) -> Tensor:
    """(count, 3) Directions spread evenly over the sphere."""
    steps = torch.arange(count, dtype=torch.float64)
    heights, azimuths = 1 - (2 * steps + 1) / count, steps * math.pi * (1 + math.sqrt(5))
    radii = (1 - heights**2).sqrt()
    return torch.stack([radii * azimuths.cos(), radii * azimuths.sin(), heights], dim=1).float()


class KernelBasis(nn.Module):
    """An MLP of the attributes' products up to the third power."""

    def __init__(self, attributes: int, blueprint: Blueprint) -> None:
        super().__init__()
        self.first = nn.Linear(monomials(attributes), blueprint.basis_hidden)
        self.second = nn.Linear(blueprint.basis_hidden, blueprint.basis)

    def forward(self, attributes: Tensor) -> Tensor:
        # With the edges innermost, the products run along memory.
        powers = [attributes.flatten(0, -2).T.contiguous()]
        for _ in range(2):
            powers.append((powers[-1][:, None] * powers[0]).flatten(0, 1))
        hidden = nn.functional.gelu(self.first(torch.cat(powers).T))
        return nn.functional.gelu(self.second(hidden)).unflatten(0, attributes.shape[:-1])


class Block(nn.Module):
    """Channel-wise convolutions in space and on the sphere, then an MLP."""

    def __init__(self, blueprint: Blueprint, *, residual: bool) -> None:
        super().__init__()
        channels = blueprint.channels
        self.residual = residual
        self.spatial = nn.Linear(blueprint.basis, channels, bias=False)
        oriented = blueprint.orientations > 1
        self.spherical = nn.Linear(blueprint.basis, channels, bias=False) if oriented else None
        self.bias = nn.Parameter(torch.zeros(channels))
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, blueprint.mlp_width),
            nn.GELU(),
            nn.Linear(blueprint.mlp_width, channels),
        )

    def forward(
        self, state: Tensor, edges: EdgeList, basis: Tensor, sphere: Tensor | None, *, rescale: bool
    ) -> Tensor:
        messages = self.spatial(basis) * state.index_select(0, edges.senders)
        summed = state.new_zeros(len(edges.owners), *state.shape[1:])
        mixed = summed = summed.index_add_(0, edges.receivers, messages)
        if self.spherical:
            mixed = torch.einsum("lkc,ikc->ilc", self.spherical(sphere) / state.shape[1], summed)
        if rescale:
            _rescale(self.spatial, state, summed)
            if self.spherical:
                _rescale(self.spherical, summed, mixed)
        update = self.mlp(mixed + self.bias)
        return state + update if self.residual else update


class RapidashNetwork(Network):
    directions: Tensor

    @classmethod
    def seeded(cls, blueprint: Blueprint, shape: DataShape, *, seed: int) -> "RapidashNetwork":
        """PyTorch's default initialisation, leaving the global random state as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(blueprint, shape)

    def __init__(self, blueprint: Blueprint, shape: DataShape) -> None:
        super().__init__()
        self.attribute, self.wiring = blueprint.attribute, blueprint.wiring
        self.summed, self.length = blueprint.summed, blueprint.length
        self.register_buffer(
            "directions", fibonacci_sphere(blueprint.orientations), persistent=False
        )
        self.embedding = nn.Linear(len(shape.elements), blueprint.channels, bias=False)
        self.basis = KernelBasis(ATTRIBUTE_SIZES[blueprint.attribute], blueprint)
        self.sphere_basis = KernelBasis(1, blueprint) if blueprint.orientations > 1 else None
        # On a cloud, every second block leads to a coarser scale.
        self.blocks = nn.ModuleList(
            Block(blueprint, residual=not (shape.is_cloud and index % 2))
            for index in range(blueprint.blocks)
        )
        self.head = nn.Linear(blueprint.channels, shape.outputs)

    def features(self, batch: Batch, *, rescale: bool = False) -> Tensor:
        directions = self.directions
        sphere = (
            self.sphere_basis((directions @ directions.T)[..., None]) if self.sphere_basis else None
        )
        embedded = nn.functional.embedding(batch.species[batch.real], self.embedding.weight.T)
        state = embedded[:, None].expand(-1, len(directions), -1)
        for block, (edges, basis) in zip(self.blocks, self._graphs(batch), strict=True):
            state = block(state, edges, basis, sphere, rescale=rescale)
        total = state.new_zeros(len(batch.real), state.shape[2])
        total = total.index_add_(0, edges.owners, state.mean(1))
        return total if self.summed else total / batch.real.sum(1, keepdim=True)

    @torch.no_grad()
    def calibrate(self, batch: Batch) -> None:
        self.features(batch, rescale=True)

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = [*self.blocks.modules(), self.basis.second]
        return [
            weight
            for layer in layers
            for weight in layer.parameters(recurse=False)
            if weight.ndim == 2
        ]

    def _graphs(self, batch: Batch) -> Iterator[tuple[EdgeList, Tensor]]:
        """Each block's edges and their kernel basis."""
        if not isinstance(self.wiring, Wiring):
            edges = within_cutoff(batch, batch.links) if batch.links else complete_graph(batch)
            yield from [(edges, self.basis(self._attributes(edges)))] * len(self.blocks)
            return
        for search, table in zip(self.wiring.searches, batch.tables, strict=True):
            edges = to_nearest(batch, search, table)
            yield edges, self.basis(self._attributes(edges))

    def _attributes(self, edges: EdgeList) -> Tensor:
        """(edges, orientations, attributes)"""
        displacements = edges.displacements[:, None] / self.length
        if self.attribute == "displacement":
            return displacements
        if self.attribute == "length":
            return displacements.norm(dim=2, keepdim=True)
        along = displacements[:, 0] @ self.directions.T
        across = (displacements - along[..., None] * self.directions).norm(dim=2)
        return torch.stack([along, across], dim=2)


def _rescale(layer: nn.Linear, before: Tensor, after: Tensor) -> None:
    """Make a convolution keep the spread of its input, unless it gave nothing at all."""
    ratio = before.std() / after.std()
    layer.weight.mul_(torch.where(ratio.isfinite(), ratio, 1))
