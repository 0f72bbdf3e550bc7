"""The network that a blueprint describes. All four variants are this one class."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from symsel.core.irreps import SCALAR, Irrep
from symsel.data.problem import DataShape
from symsel.data.wiring import NearestNeighbours, Radius
from symsel.models.batches import Batch
from symsel.models.irreps.blueprint import Blueprint, LayerShape
from symsel.models.irreps.convolution import Convolution
from symsel.models.irreps.geometry import Edges, Geometry
from symsel.models.irreps.stages import Stage
from symsel.models.network import Network

Features = dict[Irrep, Tensor]
"""For each irrep, `(structures, points, components, channels)`."""


class Mix(nn.Module):
    """A linear map of channels, stored as N(0, 1) and scaled by fan-in as e3nn's are."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator, *, bias: bool = False
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, generator=generator))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.scale = inputs**-0.5

    def forward(self, channels: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            return functional.linear(channels, self.weight * self.scale, self.bias)
        mixed = (channels * self.scale).flatten(1, -2) @ self.weight.mT
        mixed = mixed if self.bias is None else mixed + self.bias[:, None]
        return mixed.view(*channels.shape[:-1], -1)


class Layer(nn.Module):
    """A convolution, then an MLP on each point's invariants that also gates its tensors."""

    def __init__(self, shape: LayerShape, blueprint: Blueprint, generator: torch.Generator) -> None:
        super().__init__()
        self.shape = shape
        self.convolutions = nn.ModuleList(
            Convolution(path, shape.inputs[path.source], blueprint.radial, generator)
            for path in shape.paths
        )
        self.merges = nn.ModuleList(
            Mix(shape.message_channels(irrep), count, generator)
            for irrep, count in shape.outputs.items()
        )
        self.pairs = nn.ModuleList(Mix(n, 2 * n, generator) for n in shape.tensors.values())
        self.mlp = nn.Sequential(
            Mix(sum(shape.outputs.values()), blueprint.mlp_width, generator, bias=True),
            nn.SiLU(),
            Mix(blueprint.mlp_width, sum(shape.update_sizes), generator, bias=True),
        )

    def forward(self, features: Features, edges: Edges, constants: Features) -> Features:
        """`constants` are added to what the convolution gives."""
        convolved = self._convolve(features, edges)
        convolved |= {irrep: convolved[irrep] + value for irrep, value in constants.items()}
        return self._update(convolved)

    def _convolve(self, features: Features, edges: Edges) -> Features:
        sources = features | {SCALAR: normalise(features[SCALAR])}
        messages: dict[Irrep, list[Tensor]] = {irrep: [] for irrep in self.shape.outputs}
        for path, convolution in zip(self.shape.paths, self.convolutions, strict=True):
            message = convolution(sources[path.source], edges)
            messages[path.target].append(message.view(*message.shape[:2], path.target.dim, -1))
        outputs = {}
        for irrep, merge in zip(self.shape.outputs, self.merges, strict=True):
            merged = merge(_join(messages[irrep]))
            # The points that a layer keeps are the first of those that it reads.
            kept = features[irrep][:, : edges.receivers] if irrep in features else None
            outputs[irrep] = merged if kept is None else kept + merged
        return outputs

    def _update(self, features: Features) -> Features:
        invariants, directions = [features[SCALAR]], {}
        for irrep, pair in zip(self.shape.tensors, self.pairs, strict=True):
            directions[irrep], partner = pair(features[irrep]).chunk(2, dim=-1)
            products = (directions[irrep] * partner).sum(2, keepdim=True)
            invariants.append(products / math.sqrt(irrep.dim))
        change, *gates = self.mlp(normalise(_join(invariants))).split(self.shape.update_sizes, -1)
        outputs = {SCALAR: features[SCALAR] + change}
        # The last layer has no gates, since only its scalars are read.
        for irrep, gate in zip(directions, gates, strict=False):
            outputs[irrep] = torch.addcmul(features[irrep], directions[irrep], gate)
        return outputs


class IrrepsNetwork(Network):
    takes_weight_copies = True

    def __init__(
        self, blueprint: Blueprint, shape: DataShape, *, reach: float | tuple[Stage, ...], seed: int
    ) -> None:
        """`reach` is one cut-off for atoms, or a stage for each layer of a cloud."""
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        scalars = blueprint.irreps[SCALAR]
        self.shape = shape
        self.reach = reach
        if isinstance(reach, tuple):
            self.wiring = NearestNeighbours(shape.largest, tuple(stage.search for stage in reach))
        else:
            self.wiring = Radius(reach, all_pairs_will_do=True)
        self.geometry = Geometry(
            harmonics=blueprint.harmonics,
            radial=blueprint.radial,
            about=blueprint.axis if blueprint.zonal else None,
        )
        self.embedding = nn.Parameter(
            torch.randn(len(shape.elements), scalars, generator=generator)
        )
        self.layers = nn.ModuleList(
            Layer(layer, blueprint, generator) for layer in blueprint.layers
        )
        self.readout = Mix(scalars, blueprint.features, generator, bias=True)
        self.head = nn.utils.skip_init(nn.Linear, blueprint.features, shape.outputs)
        nn.init.normal_(self.head.weight, std=blueprint.features**-0.5, generator=generator)
        nn.init.zeros_(self.head.bias)
        self.blueprint = blueprint
        if blueprint.marker:
            size = len(shape.elements), blueprint.irreps[blueprint.marker]
            self.axis_embedding = nn.Parameter(torch.randn(size, generator=generator))

    def features(self, batch: Batch) -> Tensor:
        if isinstance(self.reach, tuple):
            # A cloud's points all start alike, so one stands for them all.
            species, edges = batch.species[:, :1], self.geometry.staged(batch, self.reach)
        else:
            species, average_neighbours = batch.species, self.shape.average_neighbours(self.reach)
            edges = self.geometry.atomic(
                batch,
                cutoff=self.reach,
                average_neighbours=average_neighbours,
                layers=len(self.layers),
            )
        features, constants = {SCALAR: _embed(species, self.embedding)}, self._axis(species)
        for layer, its_edges in zip(self.layers, edges, strict=True):
            features, constants = layer(features, its_edges, constants), {}
        points = functional.silu(self.readout(normalise(features[SCALAR][:, :, 0])))
        real = batch.real[:, : points.shape[1], None]
        total = (points * real).sum(1)
        # A sum is divided by a constant, so that it starts out as large as a mean would.
        summed = self.shape.extensive and not self.shape.is_cloud
        return total / (self.shape.mean_size if summed else real.sum(1))

    def _axis(self, species: Tensor) -> Features:
        """A network that is told one fixed vector respects just the turns that leave it alone."""
        marker, axis = self.blueprint.marker, self.blueprint.axis
        if not (marker and axis):
            return {}
        place = "xyz".index(axis)
        lengths = _embed(species, self.axis_embedding)
        return {marker: functional.pad(lengths, (0, 0, place, 2 - place))}

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [module.weight for module in self.modules() if isinstance(module, Mix)]


def normalise(scalars: Tensor) -> Tensor:
    return functional.layer_norm(scalars, scalars.shape[-1:])


def _embed(species: Tensor, table: Tensor) -> Tensor:
    """(structures, points, 1, channels)"""
    if table.ndim == 2:
        return functional.embedding(species, table)[:, :, None]
    return table.take_along_dim(species[..., None], dim=1)[:, :, None]


def _join(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
