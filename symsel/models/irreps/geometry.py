"""A batch's geometry as a few matrices, which every path of a layer shares.

Both forms hold R_b(|d|) · Y_lm(d) for each degree l, where d runs from receiver i to sender j.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from e3nn import o3
from torch import Tensor, nn

from symsel.data.batches import Batch
from symsel.models.irreps.notation import Irrep
from symsel.models.irreps.stages import Stage

MOLECULE_GAIN = 0.4
CLOUD_GAIN = 1.0


@dataclass(frozen=True, eq=False)
class AllPairs:
    receivers: int
    filters: list[Tensor]
    """For each degree, `(structures, i × m, j × b)`."""


@dataclass(frozen=True, eq=False)
class Neighbours:
    receivers: int
    filters: list[Tensor]
    """For each degree, `(structures × i, m × b, neighbours)`."""
    senders: Tensor
    """(structures × i × neighbours,) Their places among all the senders of the batch."""
    _gathered: dict[Irrep, Tensor] = field(default_factory=dict)
    _sums: dict[tuple[Irrep, int], Tensor] = field(default_factory=dict)

    def sums(self, source: Irrep, features: Tensor, degree: int) -> Tensor:
        """Σ_j filter · features, worked out once for all the paths of one layer that need it."""
        if source not in self._gathered:
            gathered = features.flatten(0, 1).flatten(1).index_select(0, self.senders)
            self._gathered[source] = gathered.unflatten(0, (len(self.filters[0]), -1))
        if (source, degree) not in self._sums:
            self._sums[source, degree] = self.filters[degree] @ self._gathered[source]
        return self._sums[source, degree]


Edges = AllPairs | Neighbours


class Geometry(nn.Module):
    def __init__(self, *, harmonics: int, radial: int) -> None:
        super().__init__()
        self.radial = radial
        self.sizes = [2 * degree + 1 for degree in range(harmonics + 1)]
        self.harmonics = o3.SphericalHarmonics(
            list(range(harmonics + 1)), normalize=False, normalization="component"
        )

    def all_pairs(self, batch: Batch, *, cutoff: float, mean_size: float) -> AllPairs:
        """For small structures, where a full matrix costs less than finding the edges."""
        structures, points = batch.real.shape
        displacements = batch.positions[:, None, :] - batch.positions[:, :, None]
        squares = displacements.square().sum(-1)
        linked = batch.real[:, None, :] & batch.real[:, :, None] & (squares > 0)
        # Pairs with no edge go to the cut-off, where the basis vanishes and gradients are finite.
        distances = torch.where(linked, squares, cutoff**2).sqrt()[..., None]
        reach = (distances / cutoff).clamp(max=1)
        radial = (
            self._waves(reach, axis=-1) * _envelope(reach) * (MOLECULE_GAIN / math.sqrt(mean_size))
        )
        filters = [radial]
        if len(self.sizes) > 1:
            harmonics = self.harmonics(displacements / distances).transpose(2, 3)
            for components in harmonics.split(self.sizes, dim=2)[1:]:
                filters.append(components.contiguous()[..., None] * radial[:, :, None])
        return AllPairs(
            points, [matrix.view(structures, -1, points * self.radial) for matrix in filters]
        )

    def staged(self, batch: Batch, stages: Sequence[Stage]) -> list[Edges]:
        """For clouds: each layer's edges."""
        edges: list[Edges] = []
        axes = batch.positions.permute(2, 0, 1).contiguous()
        for stage, table in zip(stages, batch.tables, strict=True):
            search, structures = stage.search, len(table)
            firsts = torch.arange(structures, device=table.device)[:, None, None] * search.among
            places = table.clamp(min=0) + firsts
            radial, harmonics = self._neighbourhoods(axes, places, stage)
            if not edges:
                # Points start alike, so the senders act as one, whose filter is the sum of theirs.
                moments = (harmonics @ radial.mT).split(self.sizes, dim=1)
                filters = [matrix.reshape(structures, -1, self.radial) for matrix in moments]
                edges.append(AllPairs(search.queries, filters))
            else:
                parts = harmonics.contiguous().split(self.sizes, dim=1)
                filters = [(part[:, :, None] * radial[:, None]).flatten(1, 2) for part in parts]
                edges.append(Neighbours(search.queries, filters, places[..., :-1].flatten()))
        return edges

    def _neighbourhoods(self, axes: Tensor, places: Tensor, stage: Stage) -> tuple[Tensor, Tensor]:
        """Radial functions and harmonics, each `(structures × i, functions, neighbours)`."""
        search = stage.search
        senders = axes[:, :, : search.among].flatten(1).index_select(1, places.flatten())
        displacements = senders.view(3, *places.shape) - axes[:, :, : search.queries, None]
        displacements = displacements.flatten(1, 2)
        squares = displacements.square().sum(0)
        distances = torch.where(squares > 0, squares, stage.cutoff**2).sqrt()
        # Weights reach zero at the first point left out, so no tie or swap there can be felt.
        horizon: Tensor | float = stage.cutoff
        if search.neighbours < search.among:
            horizon = distances[:, -1:].clamp(max=stage.cutoff)
        distances = distances[:, :-1]
        gain = CLOUD_GAIN / math.sqrt(search.neighbours)
        envelope = _envelope((distances / horizon).clamp(max=1)) * gain
        reach = (distances / stage.cutoff).clamp(max=1)
        radial = self._waves(reach[:, None], axis=-2) * envelope[:, None]
        return radial, self.harmonics((displacements[..., :-1] / distances).movedim(0, -1)).mT

    def _waves(self, reach: Tensor, *, axis: int) -> Tensor:
        frequencies = math.pi * torch.arange(self.radial, dtype=reach.dtype, device=reach.device)
        # The warp spends the resolution on short distances, where small changes matter most.
        return torch.cos(reach * (2 - reach) * frequencies.view(-1, *[1] * (-1 - axis)))


def _envelope(reach: Tensor) -> Tensor:
    return 0.5 + 0.5 * torch.cos(math.pi * reach)
