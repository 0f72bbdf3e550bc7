"""One path of a tensor-product convolution, with nothing stored per edge and channel.

    out[i, m₃, c] = Σ C[m₁, m₂, m₃] · W[b, c] · F[(i, m₂), (j, b)] · x[j, m₁, c]

The filter is linear in its radial functions b, so the sum over neighbours j is one matrix
product with the geometry F, and the weights W and coefficients C act on points alone.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from symsel.models.constants import constant
from symsel.models.irreps.blueprint import Blueprint, Path
from symsel.models.irreps.geometry import Edges, Neighbours
from symsel.models.irreps.mixing import clebsch_gordan


class Convolution(nn.Module):
    """Takes `(structures, points, m₁, channels)` to `(structures, points, m₃, channels)`."""

    def __init__(
        self, path: Path, channels: int, blueprint: Blueprint, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.path = path
        self.signs = np.array(blueprint.basis(path.harmonic), dtype=float)[:, None]
        self.weight = nn.Parameter(torch.randn(len(self.signs), channels, generator=generator))

    def forward(self, features: Tensor, edges: Edges) -> Tensor:
        source, harmonic, degree, _ = self.path
        if isinstance(edges, Neighbours):
            sums = edges.sums(source, features, harmonic)
            summed = self._couple(_weigh(sums, self.weight, source.dim))
        # The weights multiply the size of whatever they meet, so they meet the smaller side.
        elif degree < source.degree:
            summed = self._weights_last(features, edges.filters[harmonic])
        else:
            summed = self._couple(self._weights_first(features, edges.filters[harmonic]))
        return summed.view(len(features), edges.receivers, 2 * degree + 1, -1)

    def _weights_first(self, features: Tensor, geometry: Tensor) -> Tensor:
        structures, _, components, _ = features.shape
        weight = _repeated(self.weight, components)
        weighted = features.reshape(len(weight), -1, 1, weight.shape[-1]) * weight
        return geometry @ weighted.view(structures, geometry.shape[-1], -1)

    def _weights_last(self, features: Tensor, geometry: Tensor) -> Tensor:
        # The transposed geometry runs along reversed edges, which flips odd functions.
        factors = self.signs
        if self.path.degree == 0:
            # Coupling to a scalar is a dot product.
            factors = factors / math.sqrt(self.path.source.dim)
            coupled = features
        else:
            coupled = _mix_components(self._coefficients().flatten(1).T, features.flatten(0, 1))
        summed = geometry.mT @ coupled.reshape(len(features), geometry.shape[1], -1)
        weight = self.weight * constant(factors, self.weight)
        return _weigh(summed, weight, 2 * self.path.degree + 1)

    def _couple(self, summed: Tensor) -> Tensor:
        """From (m₂, m₁, channels) to (m₃, channels)."""
        if 0 in (self.path.source.degree, self.path.harmonic):
            return summed  # Coupling with a scalar is the identity.
        matrix = self._coefficients().permute(2, 1, 0).flatten(1)
        return _mix_components(matrix, summed.view(-1, matrix.shape[1], self.weight.shape[-1]))

    def _coefficients(self) -> Tensor:
        source, harmonic, degree, _ = self.path
        return constant(clebsch_gordan(source.degree, harmonic, degree), self.weight)


def _weigh(summed: Tensor, weight: Tensor, components: int) -> Tensor:
    """Sum over b, in a tensor that ends in (b, components, channels)."""
    weight = _repeated(weight, components)
    return (summed.view(len(weight), -1, *weight.shape[2:]) * weight).sum(2)


def _repeated(weight: Tensor, components: int) -> Tensor:
    """(copies, 1, b, components × channels), with one copy or one for each structure."""
    # Faster than broadcasting, whose gradient torch sums slowly over two separate axes.
    return weight.view(-1, 1, *weight.shape[-2:]).repeat(1, 1, 1, components)


def _mix_components(matrix: Tensor, features: Tensor) -> Tensor:
    # An expanded view lets `bmm` read the features in place; `matmul` would transpose a copy.
    return torch.bmm(matrix.contiguous().expand(len(features), -1, -1), features)
