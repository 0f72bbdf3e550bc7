"""The network that a blueprint describes. All four variants are this one class."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from symsel.core.irreps import SCALAR, VECTOR, Irrep
from symsel.data.problem import DataShape
from symsel.data.wiring import NearestNeighbours, Radius
from symsel.models.batches import Batch
from symsel.models.constants import constant
from symsel.models.inputs import Features, input_features
from symsel.models.irreps.blueprint import Blueprint, LayerShape
from symsel.models.irreps.convolution import Convolution
from symsel.models.irreps.ends import Encoder, Readout
from symsel.models.irreps.geometry import Edges, Geometry
from symsel.models.irreps.mixing import Mix, join, normalise
from symsel.models.irreps.stages import Stage
from symsel.models.network import EquivariantHead, Network
from symsel.symmetry.axes import direction_of


class Layer(nn.Module):
    """A convolution, then an MLP on each point's invariants that also gates its tensors."""

    def __init__(self, shape: LayerShape, blueprint: Blueprint, generator: torch.Generator) -> None:
        super().__init__()
        self.shape = shape
        self.convolutions = nn.ModuleList(
            Convolution(path, shape.inputs[path.source], blueprint, generator)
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

    def forward(
        self, features: Features, edges: Edges, own: Features, constants: Features
    ) -> Features:
        """The receivers' `own` features and the `constants` are added to the convolution."""
        convolved = self._convolve(features, edges, own)
        convolved |= {
            irrep: convolved[irrep] + value[:, : edges.receivers]
            for irrep, value in constants.items()
        }
        return self._update(convolved)

    def _convolve(self, features: Features, edges: Edges, own: Features) -> Features:
        sources = features | {SCALAR: normalise(features[SCALAR])}
        messages: dict[Irrep, list[Tensor]] = {irrep: [] for irrep in self.shape.outputs}
        for path, convolution in zip(self.shape.paths, self.convolutions, strict=True):
            message = convolution(sources[path.source], edges)
            messages[path.target].append(message.view(*message.shape[:2], path.target.dim, -1))
        outputs = {}
        for irrep, merge in zip(self.shape.outputs, self.merges, strict=True):
            merged = merge(join(messages[irrep]))
            # The points that a layer keeps are the first of those that it reads.
            kept = own[irrep][:, : edges.receivers] if irrep in own else None
            outputs[irrep] = merged if kept is None else kept + merged
        return outputs

    def _update(self, features: Features) -> Features:
        invariants, directions = [features[SCALAR]], {}
        for irrep, pair in zip(self.shape.tensors, self.pairs, strict=True):
            directions[irrep], partner = pair(features[irrep]).chunk(2, dim=-1)
            products = (directions[irrep] * partner).sum(2, keepdim=True)
            invariants.append(products / math.sqrt(irrep.dim))
        change, *gates = self.mlp(normalise(join(invariants))).split(self.shape.update_sizes, -1)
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
        # The ends need whole harmonics, which the layers' geometry has unless it is zonal.
        ends, about = blueprint.end_harmonics, blueprint.axis if blueprint.zonal else None
        degree = blueprint.harmonics if about else max(blueprint.harmonics, ends)
        self.geometry = Geometry(blueprint, harmonics=degree, about=about)
        self.end_geometry = Geometry(blueprint, harmonics=ends) if about and ends else None
        self.embedding = nn.Parameter(
            torch.randn(len(shape.elements), scalars, generator=generator)
        )
        self.layers = nn.ModuleList(
            Layer(layer, blueprint, generator) for layer in blueprint.layers
        )
        self.readout = Mix(scalars, blueprint.features, generator, bias=True)
        self.encoder = Encoder(blueprint, generator) if blueprint.inputs else None
        self.typed_readout = Readout(blueprint, generator) if blueprint.outputs else None
        if blueprint.outputs:
            self.head = EquivariantHead(shape.output, blueprint.end_channels, generator)
        else:
            self.head = nn.utils.skip_init(nn.Linear, blueprint.features, shape.outputs)
            nn.init.normal_(self.head.weight, std=blueprint.features**-0.5, generator=generator)
            nn.init.zeros_(self.head.bias)
        self.blueprint = blueprint
        if blueprint.marker:
            size = len(shape.elements), blueprint.irreps[blueprint.marker]
            self.axis_embedding = nn.Parameter(torch.randn(size, generator=generator))

    def features(self, batch: Batch) -> Tensor:
        points = self._point_features(batch)
        if self.shape.output.per_point:
            return points
        real = batch.real[:, : points.shape[1], None]
        total = (points * real).sum(1)
        # A sum is divided by a constant, so that it starts out as large as a mean would.
        summed = self.shape.extensive and not self.shape.is_cloud
        return total / (self.shape.mean_size if summed else real.sum(1))

    def _point_features(self, batch: Batch) -> Tensor:
        # With no inputs a cloud's points all start alike, so one stands for them all.
        alike = self.shape.is_cloud and not self.encoder
        species, edges = (
            batch.species[:, : 1 if alike else None],
            self._edges(self.geometry, batch, alike),
        )
        end_edges = self._edges(self.end_geometry, batch, alike) if self.end_geometry else edges
        features, constants = {SCALAR: _embed(species, self.embedding)}, self._axis(species)
        inputs = self._inputs(batch)
        if self.encoder:
            features = self.encoder(features[SCALAR], inputs)
            if self.encoder.projected:
                constants[SCALAR] = self.encoder.along_edges(inputs, end_edges[0])
        size, finer, senders = batch.real.shape[1], {}, features[SCALAR]
        for layer, its_edges in zip(self.layers, edges, strict=True):
            # On the way back to more points, those have the features that they were left with.
            finer[size] = features
            own = finer[its_edges.receivers] if its_edges.receivers > size else features
            senders, size = features[SCALAR], its_edges.receivers
            features, constants = layer(features, its_edges, own, constants), {}
        invariants = functional.silu(self.readout(normalise(features[SCALAR][:, :, 0])))
        if not self.typed_readout:
            return invariants
        senders = senders if self.shape.is_cloud else features[SCALAR]
        return self.typed_readout(invariants, features, inputs, senders, end_edges[-1])

    def _edges(self, geometry: Geometry, batch: Batch, alike: bool) -> list[Edges]:
        if isinstance(self.reach, tuple):
            return geometry.staged(batch, self.reach, alike=alike)
        neighbours = self.shape.average_neighbours(self.reach)
        return geometry.atomic(
            batch, cutoff=self.reach, average_neighbours=neighbours, layers=len(self.layers)
        )

    def _inputs(self, batch: Batch) -> Features:
        blueprint = self.blueprint
        typed = blueprint.inputs.keys() != {SCALAR} or blueprint.coupled
        inputs = input_features(batch, self.shape.inputs, parity=blueprint.parity, typed=typed)
        if blueprint.zonal and blueprint.axis and VECTOR in blueprint.inputs:
            axis = self._along_axis(batch.positions.new_ones(*batch.real.shape, 1, 1))
            inputs[VECTOR] = join([inputs[VECTOR], axis] if VECTOR in inputs else [axis])
        return dict(sorted(inputs.items()))

    def _axis(self, species: Tensor) -> Features:
        """A network that is told a fixed vector respects only the rotations that keep it."""
        marker = self.blueprint.marker
        return {marker: self._along_axis(_embed(species, self.axis_embedding))} if marker else {}

    def _along_axis(self, lengths: Tensor) -> Tensor:
        return lengths * constant(direction_of(self.blueprint.axis or "z")[:, None], lengths)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [module.weight for module in self.modules() if isinstance(module, Mix)]


def _embed(species: Tensor, table: Tensor) -> Tensor:
    """(structures, points, 1, channels)"""
    if table.ndim == 2:
        return functional.embedding(species, table)[:, :, None]
    return table.take_along_dim(species[..., None], dim=1)[:, :, None]
