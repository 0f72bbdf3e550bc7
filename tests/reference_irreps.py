"""The `irreps` network again, the usual way: an edge list and stock e3nn modules.

It takes a copy of a network's weights and nothing else of its code. Paths, normalisation and the
radial basis are all worked out afresh, so that it is an oracle as well as a speed baseline.
"""

import copy
import math

import torch
from e3nn import o3
from torch import nn
from torch.nn.functional import layer_norm, linear, silu

from symsel.models.irreps.geometry import CLOUD_GAIN, MOLECULE_GAIN
from symsel.models.network import Network

SCALAR = o3.Irrep("0e")
EXTERNAL = {"internal_weights": False, "shared_weights": True}


def as_e3nn(irreps):
    return o3.Irreps([(count, str(irrep)) for irrep, count in irreps.items()])


def flat(mixes):
    return torch.cat([mix.weight.T.flatten() for mix in mixes])


def dense(mix, inputs):
    return linear(inputs, mix.weight / math.sqrt(mix.weight.shape[1]), mix.bias)


def normalise(scalars):
    return layer_norm(scalars, scalars.shape[-1:])


class TwinLayer(nn.Module):
    def __init__(self, inputs, hidden, blueprint):
        super().__init__()
        degrees = range(blueprint.harmonics + 1)
        if blueprint.coupled:
            parity = -1 if blueprint.parity else 1
            harmonics = [(degree, o3.Irrep(degree, parity**degree)) for degree in degrees]
        else:
            harmonics = [(degree, SCALAR) for degree in degrees for _ in range(2 * degree + 1)]
        products = [
            (out, source, slot, degree)
            for source, (_, irrep) in enumerate(inputs)
            for slot, (degree, harmonic) in enumerate(harmonics)
            for out in irrep * harmonic
            if out in hidden
        ]
        # The components of one degree share their radial weights, even when read as scalars.
        paths = list(dict.fromkeys((out, source, degree) for out, source, _, degree in products))
        targets = [irrep for _, irrep in hidden]
        products.sort(key=lambda product: targets.index(product[0]))
        self.path_of = [paths.index((out, source, degree)) for out, source, _, degree in products]
        messages = o3.Irreps([(inputs[source].mul, out) for out, source, *_ in products])
        self.product = o3.TensorProduct(
            inputs,
            [(1, harmonic) for _, harmonic in harmonics],
            messages,
            [(source, slot, k, "uvu", True) for k, (_, source, slot, _) in enumerate(products)],
            internal_weights=False,
            shared_weights=False,
        )
        self.inputs = inputs
        self.outputs = o3.Irreps([entry for entry in hidden if entry.ir in messages])
        self.merge = o3.Linear(messages.simplify(), self.outputs, **EXTERNAL)
        self.tensors = tensors = self.outputs[1:]
        if tensors:
            scalars = o3.Irreps([(count, SCALAR) for count, _ in tensors])
            self.pair = o3.Linear(tensors, tensors, **EXTERNAL)
            self.dot = o3.TensorProduct(
                tensors, tensors, scalars, [(k, k, k, "uuu", False) for k in range(len(tensors))]
            )
            self.gate = o3.ElementwiseTensorProduct(tensors, scalars)

    def forward(self, weights, features, graph):
        senders, receivers, survivors, radial, harmonics = graph
        width = self.inputs[0].mul
        sources = torch.cat([normalise(features[:, :width]), features[:, width:]], dim=1)
        filters = torch.cat([weights.convolutions[k].weight for k in self.path_of], dim=1)
        messages = self.product(sources.index_select(0, senders), harmonics, radial @ filters)
        features = features if survivors is None else features.index_select(0, survivors)
        summed = messages.new_zeros(len(features), messages.shape[1]).index_add(
            0, receivers, messages
        )
        merged = self.merge(summed, flat(weights.merges))
        kept = dict(zip(self.inputs, self.inputs.slices(), strict=True))
        parts = [
            merged[:, where] + (features[:, kept[entry]] if entry in kept else 0)
            for entry, where in zip(self.outputs, self.outputs.slices(), strict=True)
        ]
        scalars = invariants = parts[0]
        if self.tensors:
            tensors = torch.cat(parts[1:], dim=1)
            halves = zip(*(mix.weight.chunk(2) for mix in weights.pairs), strict=True)
            directions, partners = (
                self.pair(tensors, torch.cat([block.T.flatten() for block in half]))
                for half in halves
            )
            invariants = torch.cat([scalars, self.dot(directions, partners)], dim=1)
        update = dense(weights.mlp[2], silu(dense(weights.mlp[0], normalise(invariants))))
        scalars, gates = scalars + update[:, :width], update[:, width:]
        if not gates.shape[1]:
            return scalars
        return torch.cat([scalars, tensors + self.gate(directions, gates)], dim=1)


class ReferenceNetwork(Network):
    def __init__(self, network, blueprint):
        super().__init__()
        self.weights = copy.deepcopy(network)
        self.head, self.wiring = self.weights.head, network.wiring
        self.degrees = list(range(blueprint.harmonics + 1))
        self.layers = nn.ModuleList()
        hidden = as_e3nn(blueprint.irreps)
        inputs = hidden[:1]
        # e3nn fixes its coefficients in the default precision as a module is built.
        default = torch.get_default_dtype()
        torch.set_default_dtype(self.head.weight.dtype)
        try:
            self.harmonics = o3.SphericalHarmonics(self.degrees, True, "component")
            for _ in range(blueprint.depth):
                self.layers.append(TwinLayer(inputs, hidden, blueprint))
                inputs = self.layers[-1].outputs
        finally:
            torch.set_default_dtype(default)

    def features(self, batch):
        weights = self.weights
        graphs = (
            list(self.stages(batch)) if batch.tables else [self.atoms(batch)] * len(self.layers)
        )
        features = weights.embedding[batch.species[batch.real]]
        for layer, own, graph in zip(self.layers, weights.layers, graphs, strict=True):
            features = layer(own, features, graph)
        points = silu(dense(weights.readout, normalise(features)))
        if batch.tables:
            return points.unflatten(0, (len(batch.real), -1)).mean(1)
        batch_index = batch.real.nonzero()[:, 0]
        total = points.new_zeros(len(batch.real), points.shape[1]).index_add(0, batch_index, points)
        extensive = weights.shape.extensive
        return total / (weights.shape.mean_size if extensive else batch_index.bincount()[:, None])

    def atoms(self, batch):
        cutoff, index = self.weights.reach, batch.real.flatten().cumsum(0).view_as(batch.real) - 1
        if links := batch.links:
            at, i, j = links.structures, links.receivers, links.senders
        else:
            apart = (batch.positions[:, None] - batch.positions[:, :, None]).detach().norm(dim=-1)
            near = (apart > 0) & (apart < cutoff) & batch.real[:, None] & batch.real[:, :, None]
            at, i, j = near.nonzero().T
        edges = batch.positions[at, j] - batch.positions[at, i]
        if batch.cells is not None:
            edges = edges + torch.einsum("ev,evx->ex", links.shifts.to(edges), batch.cells[at])
        gain = MOLECULE_GAIN / math.sqrt(self.weights.shape.average_neighbours(cutoff))
        return index[at, j], index[at, i], None, *self.filters(edges, cutoff, cutoff, gain)

    def stages(self, batch):
        """Only the edges that carry a message."""
        for stage, table in zip(self.weights.reach, batch.tables, strict=True):
            search, rows = stage.search, torch.arange(len(table))[:, None]
            offsets = (
                batch.positions[rows[..., None], table] - batch.positions[:, : search.queries, None]
            )
            lengths = offsets.norm(dim=-1)
            left_out = (table[..., -1] >= 0) & (lengths[..., -1] > 0)
            horizons = torch.where(left_out, lengths[..., -1].clamp(max=stage.cutoff), stage.cutoff)
            at, i, rank = ((lengths > 0) & (lengths < horizons[..., None]))[..., :-1].nonzero().T
            gain = CLOUD_GAIN / math.sqrt(search.neighbours)
            yield (
                at * search.among + table[at, i, rank],
                at * search.queries + i,
                (rows * search.among + torch.arange(search.queries)).flatten(),
                *self.filters(offsets[at, i, rank], stage.cutoff, horizons[at, i, None], gain),
            )

    def filters(self, edges, cutoff, horizon, gain):
        lengths, orders = (
            edges.norm(dim=1, keepdim=True),
            torch.arange(self.weights.geometry.radial),
        )
        waves = torch.cos(orders * (math.pi * (1 - (1 - lengths / cutoff) ** 2)))
        return gain * waves * torch.cos(math.pi * lengths / horizon / 2) ** 2, self.harmonics(edges)

    def hidden_matrices(self):
        return self.weights.hidden_matrices()


def assert_equal_to_reference(network, blueprint, batch):
    """In outputs and in gradients, in float64."""
    reference, results = ReferenceNetwork(network, blueprint), []
    for side, weights in ((network, network), (reference, reference.weights)):
        values = side(batch)
        results.append(
            [values, *torch.autograd.grad(values.sin().sum(), list(weights.parameters()))]
        )
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-11)
