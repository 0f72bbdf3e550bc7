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

from symsel.models.irreps.geometry import MOLECULE_GAIN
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

    def forward(self, weights, features, senders, receivers, radial, harmonics):
        width = self.inputs[0].mul
        sources = torch.cat([normalise(features[:, :width]), features[:, width:]], dim=1)
        filters = torch.cat([weights.convolutions[k].weight for k in self.path_of], dim=1)
        messages = self.product(sources.index_select(0, senders), harmonics, radial @ filters)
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


class Twin(Network):
    def __init__(self, network, blueprint):
        super().__init__()
        self.weights = copy.deepcopy(network)
        self.head = self.weights.head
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
        weights, geometry = self.weights, self.weights.geometry
        owners = batch.real.nonzero()[:, 0]
        index = batch.real.flatten().cumsum(0).view_as(batch.real) - 1
        apart = (batch.positions[:, None] - batch.positions[:, :, None]).detach().norm(dim=-1)
        near = (apart > 0) & (apart < weights.reach) & batch.real[:, None] & batch.real[:, :, None]
        structure, receiver, sender = near.nonzero().T
        senders, receivers = index[structure, sender], index[structure, receiver]
        positions = batch.positions[batch.real]
        edges = positions[senders] - positions[receivers]
        reach = edges.norm(dim=1, keepdim=True) / weights.reach
        waves = torch.cos(torch.arange(geometry.radial) * (math.pi * (1 - (1 - reach) ** 2)))
        radial = (
            MOLECULE_GAIN
            / math.sqrt(weights.shape.mean_size)
            * waves
            * torch.cos(math.pi * reach / 2) ** 2
        )
        harmonics = self.harmonics(edges)

        features = weights.embedding[batch.species[batch.real]]
        for layer, own in zip(self.layers, weights.layers, strict=True):
            features = layer(own, features, senders, receivers, radial, harmonics)
        points = silu(dense(weights.readout, normalise(features)))
        total = points.new_zeros(len(batch.real), points.shape[1]).index_add(0, owners, points)
        extensive = weights.shape.extensive
        return total / (weights.shape.mean_size if extensive else owners.bincount()[:, None])

    def hidden_matrices(self):
        return self.weights.hidden_matrices()
