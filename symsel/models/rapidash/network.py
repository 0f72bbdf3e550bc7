"""Rapidash. Its state is `(points, orientations, channels)`; one orientation stands for none."""

import math

import torch
from torch import Tensor, nn

from symsel.core.irreps import SCALAR, VECTOR
from symsel.data.problem import DataShape
from symsel.data.wiring import NearestNeighbours
from symsel.models.batches import Batch
from symsel.models.constants import constant
from symsel.models.inputs import Features, input_features
from symsel.models.network import EquivariantHead, Network
from symsel.models.rapidash.blueprint import ATTRIBUTE_SIZES, RapidashBlueprint, monomials
from symsel.models.rapidash.edges import Edges, Graph, complete_graph, to_nearest, within_cutoff
from symsel.models.rapidash.ends import VectorReadout, input_channels
from symsel.models.rapidash.messages import sum_by_species, sum_messages
from symsel.symmetry.axes import direction_of, frame_of

NUMBERS_IN_THE_CACHE = 5_000_000
"""In one tensor over the edges."""


def fibonacci_sphere(count: int) -> Tensor:
    """(count, 3) Directions spread evenly over the sphere."""
    steps = torch.arange(count, dtype=torch.float64)
    heights, azimuths = 1 - (2 * steps + 1) / count, steps * math.pi * (1 + math.sqrt(5))
    radii = (1 - heights**2).sqrt()
    return torch.stack([radii * azimuths.cos(), radii * azimuths.sin(), heights], dim=1)


def orientations_of(blueprint: RapidashBlueprint) -> Tensor:
    """(orientations, 3)"""
    count = blueprint.orientations
    if blueprint.axis is None:
        return fibonacci_sphere(count)
    angles = torch.arange(count, dtype=torch.float64) * (2 * math.pi / count)
    circle = torch.stack([angles.cos(), angles.sin(), 0 * angles], dim=1)
    axes = torch.from_numpy(frame_of(blueprint.axis)).T
    return circle @ axes if count > 1 else axes[2:]


class KernelBasis(nn.Module):
    """An MLP of the attributes' products up to the third power."""

    def __init__(self, attributes: int, blueprint: RapidashBlueprint) -> None:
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

    def __init__(self, blueprint: RapidashBlueprint, *, residual: bool) -> None:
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
        self,
        state: Tensor,
        summed: Tensor,
        sphere: Tensor | None,
        real: tuple[Tensor, Tensor] | None,
    ) -> Tensor:
        """`summed` is its convolution in space. Given which points are `real`, it also rescales."""
        mixed = summed
        if self.spherical:
            mixed = _on_sphere(self.spherical(sphere) / state.shape[1], summed)
        if real:
            before, after = (points.flatten() for points in real)
            _rescale(self.spatial, state[before], summed[after])
            if self.spherical:
                _rescale(self.spherical, summed[after], mixed[after])
        update = self.mlp(mixed + self.bias)
        return state + update if self.residual else update


class RapidashNetwork(Network):
    @classmethod
    def seeded(
        cls, blueprint: RapidashBlueprint, shape: DataShape, *, seed: int
    ) -> "RapidashNetwork":
        """PyTorch's default initialisation, leaving the global random state as it was."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(blueprint, shape)

    def __init__(self, blueprint: RapidashBlueprint, shape: DataShape) -> None:
        super().__init__()
        self.blueprint, self.shape = blueprint, shape
        self.attribute, self.wiring = blueprint.attribute, blueprint.wiring
        self.summed, self.length, self.axis = blueprint.summed, blueprint.length, blueprint.axis
        self.orientations = orientations_of(blueprint).numpy()
        self.embedding = nn.Linear(len(shape.elements), blueprint.channels, bias=False)
        self.basis = KernelBasis(ATTRIBUTE_SIZES[blueprint.attribute], blueprint)
        self.sphere_basis = KernelBasis(1, blueprint) if blueprint.orientations > 1 else None
        # On a cloud, every second block leads to a coarser scale.
        self.blocks = nn.ModuleList(
            Block(
                blueprint,
                residual=not (shape.is_cloud and index % 2 and index < blueprint.blocks - 1),
            )
            for index in range(blueprint.blocks)
        )
        channels, read = blueprint.channels, blueprint.input_channels
        self.encoder = nn.Linear(read, channels, bias=False) if read else None
        self.vectors = VectorReadout(blueprint) if blueprint.outputs else None
        self.head = (
            EquivariantHead(shape.output, channels, None)
            if self.vectors
            else nn.Linear(channels, shape.outputs)
        )

    def features(self, batch: Batch, *, rescale: bool = False) -> Tensor:
        directions = constant(self.orientations, batch.positions)
        sphere = (
            self.sphere_basis((directions @ directions.T)[..., None]) if self.sphere_basis else None
        )
        embeddings, real = self.embedding.weight.T, batch.real
        state = nn.functional.embedding(batch.species.flatten(), embeddings)[:, None]
        state = state.expand(-1, len(directions), -1)
        inputs, finer = self._inputs(batch), []
        if self.encoder:
            state = state + self.encoder(input_channels(inputs, directions, self.blueprint))
        for block, (graph, bases) in zip(self.blocks, self._graphs(batch), strict=True):
            assert isinstance(block, Block)
            if not block.residual:
                finer.append((state, graph))
            elif block is self.blocks[-1] and self.shape.output.per_point:
                state, real = _unpooled(state, finer), batch.real
            by_species = block is self.blocks[0] and not self.encoder
            if by_species and len(embeddings) * len(state) < sum(map(len, bases)):
                sums = sum_by_species(bases, batch.species, len(embeddings), graph)
                summed = (block.spatial(sums) * embeddings[:, None]).sum(1)
            else:
                summed = sum_messages(list(map(block.spatial, bases)), state, graph)
            state = block(state, summed, sphere, (real, graph.real) if rescale else None)
            real = graph.real
        parts = [state.mean(1)] * (not self.vectors or SCALAR in self.blueprint.outputs)
        if self.vectors:
            parts.append(self.vectors(state, directions, inputs, graph, bases).flatten(1))
        points = torch.cat(parts, dim=1).unflatten(0, real.shape)
        if self.shape.output.per_point:
            return points
        total = (points * real[..., None]).sum(1)
        return total if self.summed else total / real.sum(1, keepdim=True)

    def _inputs(self, batch: Batch) -> Features:
        inputs = input_features(batch, self.shape.inputs, typed=self.attribute != "displacement")
        if self.axis and VECTOR in self.blueprint.inputs:
            axis = constant(direction_of(self.axis)[:, None], batch.positions)
            axis = axis.expand(*batch.real.shape, 3, 1)
            inputs[VECTOR] = torch.cat([inputs[VECTOR], axis], dim=3) if VECTOR in inputs else axis
        return inputs

    def structures_at_once(self, batch: Batch) -> int:
        if not batch.real.is_cpu:
            return len(batch.rows)
        if batch.tables:
            edges = batch.tables[0][0].numel()
        else:
            edges = (
                batch.links.bounds[-1] // len(batch.rows)
                if batch.links
                else batch.real.shape[1] ** 2
            )
        return NUMBERS_IN_THE_CACHE // max(
            edges * len(self.orientations) * self.basis.second.out_features, 1
        )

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

    def _graphs(self, batch: Batch) -> list[tuple[Graph, list[Tensor]]]:
        """Each block's graph, and the kernel basis of each of its lists of edges."""
        if isinstance(self.wiring, NearestNeighbours):
            pairs = zip(self.wiring.searches, batch.tables, strict=True)
            graphs = [to_nearest(batch, search, table) for search, table in pairs]
        elif batch.links:
            graphs = [within_cutoff(batch, batch.links)]
        else:
            graphs = [
                complete_graph(batch, symmetric=self.attribute == "length" and not self.vectors)
            ]
        each = [
            (graph, [self.basis(self._attributes(edges)) for edges in graph.lists])
            for graph in graphs
        ]
        # Atoms have one graph for all the blocks, and a cloud's further block returns to the first.
        return [each[index % len(each)] for index in range(len(self.blocks))]

    def _attributes(self, edges: Edges) -> Tensor:
        """(edges, orientations, attributes)"""
        displacements = edges.displacements[:, None] / self.length
        if self.attribute == "displacement":
            return displacements
        if self.attribute == "length":
            return displacements.norm(dim=2, keepdim=True)
        directions = constant(self.orientations, displacements)
        along = displacements[:, 0] @ directions.T
        across = (displacements - along[..., None] * directions).norm(dim=2)
        if self.attribute == "axial" and self.axis:
            heights = displacements @ constant(direction_of(self.axis), displacements)
            return torch.stack([along, across, heights.expand_as(along)], dim=2)
        return torch.stack([along, across], dim=2)


def _unpooled(state: Tensor, finer: list[tuple[Tensor, Graph]]) -> Tensor:
    """Scale by scale, each point adds the state of the one that it was pooled into."""
    for own, graph in reversed(finer):
        padded = nn.functional.pad(state, (0, 0, 0, 0, 0, 1))
        state = own + padded.index_select(0, graph.lists[0].receivers[0])
    return state


def _on_sphere(kernels: Tensor, state: Tensor) -> Tensor:
    """Σ_k kernels[l, k] · state[:, k]. `einsum` would move the channels outermost, and back."""
    mixed = kernels[:, 0] * state[:, :1]
    for kernel, part in zip(kernels.unbind(1)[1:], state.split(1, dim=1)[1:], strict=True):
        mixed = mixed.addcmul_(kernel, part)
    return mixed


def _rescale(layer: nn.Linear, before: Tensor, after: Tensor) -> None:
    """Make a convolution keep the spread of its input, unless it gave nothing at all."""
    ratio = before.std() / after.std()
    layer.weight.mul_(torch.where(ratio.isfinite(), ratio, 1))
