"""How scalars and vectors enter and leave a state on a grid of orientations."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from symsel.core.irreps import SCALAR, VECTOR
from symsel.models.inputs import Features
from symsel.models.rapidash.blueprint import RapidashBlueprint
from symsel.models.rapidash.edges import Graph
from symsel.models.rapidash.messages import sum_messages


def input_channels(inputs: Features, directions: Tensor, blueprint: RapidashBlueprint) -> Tensor:
    """(points, orientations, channels) Vectors give dot products, with each other and the grid."""
    parts = [inputs[SCALAR].flatten(0, 1)] if SCALAR in inputs else []
    if VECTOR in inputs:
        vectors = inputs[VECTOR].flatten(0, 1)
        parts.append((vectors.mT @ vectors).flatten(1)[:, None] / 3)
        parts += [directions @ vectors] * (blueprint.orientations > 1)
    return torch.cat([part.expand(-1, len(directions), -1) for part in parts], dim=2)


class VectorReadout(nn.Module):
    """Gated vectors: from the orientations or, with none, from the edges; and from the inputs."""

    def __init__(self, blueprint: RapidashBlueprint) -> None:
        super().__init__()
        channels, vectors = blueprint.channels, blueprint.inputs.get(VECTOR, 0)
        self.length = blueprint.length
        oriented = blueprint.orientations > 1
        self.kernel = None if oriented else nn.Linear(blueprint.basis, channels, bias=False)
        self.inputs = nn.Linear(vectors, channels, bias=False) if vectors else None
        self.gate = nn.Linear(channels, channels)

    def forward(
        self,
        state: Tensor,
        directions: Tensor,
        inputs: Features,
        graph: Graph,
        bases: Sequence[Tensor],
    ) -> Tensor:
        """(points, 3, channels)"""
        if self.kernel:
            kernels = [
                self.kernel(basis) * edges.displacements[..., None] / self.length
                for basis, edges in zip(bases, graph.lists, strict=True)
            ]
            vectors = sum_messages(kernels, state.expand(-1, 3, -1), graph)
        else:
            # A few directions do not quite add up to zero, and a constant state has no direction.
            vectors = (directions - directions.mean(0)).T @ state * (3 / len(directions))
        if self.inputs:
            vectors = vectors + self.inputs(inputs[VECTOR][:, : graph.real.shape[1]].flatten(0, 1))
        return vectors * self.gate(state.mean(1, keepdim=True)).sigmoid()
