"""How typed inputs enter the network, and how vectors and tensors leave it."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from symsel.core.irreps import SCALAR, Irrep
from symsel.models.constants import constant
from symsel.models.inputs import Features
from symsel.models.irreps.blueprint import Blueprint, Path, factors_of
from symsel.models.irreps.convolution import Convolution
from symsel.models.irreps.geometry import Edges
from symsel.models.irreps.mixing import Mix, clebsch_gordan, join, normalise


class Encoder(nn.Module):
    """Scalars and the dot products of other inputs become scalar features.

    Those other inputs become features of their own irreps too or, where only scalars are kept,
    are projected on the edges.
    """

    def __init__(self, blueprint: Blueprint, generator: torch.Generator) -> None:
        super().__init__()
        scalars, channels = blueprint.irreps[SCALAR], blueprint.end_channels
        self.carried, self.projected = blueprint.carried_inputs, blueprint.projected_inputs
        self.invariants = Mix(blueprint.input_invariants, scalars, generator)
        self.carriers = nn.ModuleList(
            Mix(count, blueprint.irreps[irrep], generator) for irrep, count in self.carried.items()
        )
        self.projections = nn.ModuleList(
            nn.ModuleList(
                [
                    Mix(count, channels, generator),
                    Convolution(
                        Path(irrep, irrep.degree, 0, SCALAR), channels, blueprint, generator
                    ),
                    Mix(channels, scalars, generator),
                ]
            )
            for irrep, count in self.projected.items()
        )

    def forward(self, embedded: Tensor, inputs: Features) -> Features:
        invariants = [
            values if irrep == SCALAR else (values.mT @ values).flatten(2)[:, :, None] / irrep.dim
            for irrep, values in inputs.items()
        ]
        carried = zip(self.carried, self.carriers, strict=True)
        features = {irrep: carrier(inputs[irrep]) for irrep, carrier in carried}
        return {SCALAR: embedded + self.invariants(join(invariants))} | features

    def along_edges(self, inputs: Features, edges: Edges) -> Tensor:
        """What the projections add to the first layer's scalars."""
        terms = []
        for irrep, modules in zip(self.projected, self.projections, strict=True):
            spread, convolution, gather = modules.children()
            terms.append(gather(convolution(spread(inputs[irrep]), replace(edges))))
        return torch.stack(terms).sum(0)


class Readout(nn.Module):
    """Channels of each of the target's irreps, gated by scalars.

    They are mixed from edge directions, inputs and any hidden features of that irrep, and from
    products of those, which is the only way to a pseudovector where the rest are vectors.
    """

    def __init__(self, blueprint: Blueprint, generator: torch.Generator) -> None:
        super().__init__()
        self.blueprint, channels = blueprint, blueprint.end_channels
        self.senders = Mix(blueprint.irreps[SCALAR], channels, generator, bias=True)
        self.convolutions = nn.ModuleList(
            Convolution(
                Path(SCALAR, irrep.degree, irrep.degree, irrep), channels, blueprint, generator
            )
            for irrep in blueprint.edge_irreps
        )
        self.gates = Mix(
            blueprint.features, channels * len(blueprint.outputs), generator, bias=True
        )
        self.factors, self.merges = nn.ModuleDict(), nn.ModuleDict()
        for irrep in (irrep for irrep in blueprint.outputs if irrep != SCALAR):
            self.factors[str(irrep)] = nn.ModuleList(
                Mix(blueprint.source_channels(factor), channels, generator)
                for factor in factors_of(irrep)
            )
            self.merges[str(irrep)] = Mix(blueprint.merged_channels(irrep), channels, generator)

    def forward(
        self,
        invariants: Tensor,
        features: Features,
        inputs: Features,
        senders: Tensor,
        edges: Edges,
    ) -> Tensor:
        """(structures, points, d), as an `EquivariantHead` reads them."""
        blueprint, weights, edges = self.blueprint, self.senders(normalise(senders)), replace(edges)
        summed = {
            irrep: convolution(weights, edges)
            for irrep, convolution in zip(blueprint.edge_irreps, self.convolutions, strict=True)
        }

        def sources(irrep: Irrep) -> list[Tensor]:
            hidden = blueprint.hidden_irrep(irrep)
            found = summed.get(irrep), features.get(hidden), inputs.get(hidden)
            # The points that a network keeps are the first of those that it reads.
            return [each[:, : edges.receivers] for each in found if each is not None]

        parts = []
        gates = self.gates(invariants[:, :, None]).chunk(len(blueprint.outputs), dim=-1)
        for irrep, gate in zip(blueprint.outputs, gates, strict=True):
            if irrep == SCALAR:
                parts.append(functional.silu(gate))
                continue
            mixes = zip(factors_of(irrep), self.factors[str(irrep)].children(), strict=True)
            factors = [mix(join(sources(factor))) for factor, mix in mixes]
            products = [_product(factors, irrep.degree)] if factors else []
            parts.append(self.merges[str(irrep)](join(sources(irrep) + products)) * (1 + gate))
        return join([part.flatten(2) for part in parts])


def _product(factors: list[Tensor], degree: int) -> Tensor:
    """Channel by channel. Of three vectors, the first two give their cross product."""
    left = factors[0] if len(factors) == 2 else _product(factors[:2], 1)
    coefficients = constant(clebsch_gordan(left.shape[2] // 2, 1, degree), left)
    pairs = (left[:, :, :, None] * factors[-1][:, :, None]).flatten(2, 3)
    return coefficients.flatten(0, 1).T @ pairs / math.sqrt(len(factors))
