"""A batch's geometry as a few matrices, built once and shared by every path of every layer."""

import math

import torch
from e3nn import o3
from torch import Tensor, nn

from symsel.data.batches import Batch


def radial_basis(distances: Tensor, *, cutoff: float, count: int) -> Tensor:
    """(..., count) Cosines that fall smoothly to zero at the cut-off."""
    reach = (distances / cutoff).clamp(max=1)
    # The warp spends the resolution on short distances, where small changes matter most.
    warped = reach * (2 - reach)
    frequencies = math.pi * torch.arange(count, dtype=reach.dtype, device=reach.device)
    envelope = 0.5 + 0.5 * torch.cos(math.pi * reach)
    return torch.cos(warped[..., None] * frequencies) * envelope[..., None]


class Geometry(nn.Module):
    """For each degree l, the matrix F[(i, m), (j, b)] = R_b(|d|) · Y_lm(d), with d = p_j − p_i."""

    def __init__(self, *, harmonics: int, radial: int, cutoff: float, gain: float) -> None:
        super().__init__()
        self.radial, self.cutoff, self.gain = radial, cutoff, gain
        self.degrees = list(range(1, harmonics + 1))
        self.harmonics = o3.SphericalHarmonics(
            list(range(harmonics + 1)), normalize=False, normalization="component"
        )

    def forward(self, batch: Batch) -> list[Tensor]:
        structures, points = batch.real.shape
        displacements = batch.positions[:, None, :] - batch.positions[:, :, None]
        squares = displacements.square().sum(-1)
        linked = batch.real[:, None, :] & batch.real[:, :, None] & (squares > 0)
        # Pairs with no edge go to the cut-off, where the basis vanishes and gradients are finite.
        distances = torch.where(linked, squares, self.cutoff**2).sqrt()
        radial = radial_basis(distances, cutoff=self.cutoff, count=self.radial) * self.gain
        filters = [radial]
        if self.degrees:
            harmonics = self.harmonics(displacements / distances[..., None]).transpose(2, 3)
            for degree in self.degrees:
                components = harmonics[:, :, degree**2 : (degree + 1) ** 2].contiguous()
                filters.append(components[..., None] * radial[:, :, None])
        return [matrix.view(structures, -1, points * self.radial) for matrix in filters]
