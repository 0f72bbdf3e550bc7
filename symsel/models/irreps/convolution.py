"""One path of a tensor-product convolution, with nothing stored per edge and channel.

    out[i, m₃, c] = Σ C[m₁, m₂, m₃] · W[b, c] · F[(i, m₂), (j, b)] · x[j, m₁, c]

The filter is linear in its radial functions b, so the sum over neighbours j is one matrix
product with the geometry F, and the weights W and coefficients C act on points alone.
"""

import math

import torch
from e3nn import o3
from torch import Tensor, nn

from symsel.models.irreps.blueprint import Path


class Convolution(nn.Module):
    """Takes `(structures, points, m₁, channels)` to `(structures, points, m₃, channels)`."""

    def __init__(self, path: Path, channels: int, radial: int, generator: torch.Generator) -> None:
        super().__init__()
        self.path = path
        self.weight = nn.Parameter(torch.randn(radial, channels, generator=generator))
        degrees = path.source.degree, path.harmonic, path.degree
        # Not a buffer: casting a network to float32 and back would round the coefficients.
        self._exact = o3.wigner_3j(*degrees, dtype=torch.float64) * math.sqrt(2 * path.degree + 1)
        self._cast: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    def forward(self, features: Tensor, filters: list[Tensor]) -> Tensor:
        # The weights multiply the size of whatever they meet, so they meet the smaller side.
        if self.path.degree < self.path.source.degree:
            return self._weights_last(features, filters[self.path.harmonic])
        return self._weights_first(features, filters[self.path.harmonic])

    def _weights_first(self, features: Tensor, geometry: Tensor) -> Tensor:
        structures, points, components, channels = features.shape
        # Repeating the weights beats broadcasting them: torch sums slowly over two apart axes.
        weighted = features.reshape(structures * points, 1, -1) * self.weight.repeat(1, components)
        summed = geometry @ weighted.view(structures, geometry.shape[-1], -1)
        summed = summed.view(structures, points, -1, channels)
        if 0 in (self.path.source.degree, self.path.harmonic):
            return summed  # Coupling with a scalar is the identity.
        return _mix_components(self._coefficients().permute(2, 1, 0).flatten(1), summed)

    def _weights_last(self, features: Tensor, geometry: Tensor) -> Tensor:
        structures, points, components, channels = features.shape
        # The transposed geometry runs along reversed edges, which flips odd harmonics.
        weight = self.weight * (-1) ** self.path.harmonic
        if self.path.degree == 0:
            weight = weight / math.sqrt(components)  # Coupling to a scalar is a dot product.
        else:
            features = _mix_components(self._coefficients().flatten(1).T, features)
        summed = geometry.mT @ features.reshape(structures, geometry.shape[1], -1)
        weighted = summed.view(structures * points, len(weight), -1) * weight.repeat(
            1, 2 * self.path.degree + 1
        )
        return weighted.sum(1).view(structures, points, -1, channels)

    def _coefficients(self) -> Tensor:
        kind = self.weight.dtype, self.weight.device
        if kind not in self._cast:
            self._cast[kind] = self._exact.to(self.weight)
        return self._cast[kind]


def _mix_components(matrix: Tensor, features: Tensor) -> Tensor:
    # An expanded view lets `bmm` read the features in place; `matmul` would transpose a copy.
    flat = features.flatten(0, 1)
    return torch.bmm(matrix.contiguous().expand(len(flat), -1, -1), flat).unflatten(
        0, features.shape[:2]
    )
