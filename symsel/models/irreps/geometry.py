"""A batch's geometry as a few matrices, which every path of a layer shares.

Both forms hold R_b(|d|) · Y_lm(d) for each degree l, where d runs from receiver i to sender j.
Under a finite group, b goes on over its invariants for l = 0, and its vector fields for l = 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from e3nn import o3
from torch import Tensor, nn

from symsel.core.irreps import Irrep
from symsel.models.batches import Batch
from symsel.models.constants import constant
from symsel.models.irreps.blueprint import Blueprint
from symsel.models.irreps.stages import Stage
from symsel.models.neighbour_lists import NeighbourList
from symsel.symmetry.axes import Axis, frame_of

MOLECULE_GAIN = 0.4
CLOUD_GAIN = 1.0
DENSE_UP_TO = 2
"""Atoms for each neighbour, up to which a full matrix is faster than a table."""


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
    _gathered: dict[Irrep, Tensor] = field(default_factory=dict, init=False)
    _sums: dict[tuple[Irrep, int], Tensor] = field(default_factory=dict, init=False)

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
    def __init__(self, blueprint: Blueprint, *, harmonics: int, about: Axis | None = None) -> None:
        """`about` an axis, it keeps only the harmonics that depend on height alone."""
        super().__init__()
        degrees = list(range(harmonics + 1))
        self.radial, self.about = blueprint.radial, about
        self.invariants, self.shells = blueprint.invariants, blueprint.shells
        self.frame = frame_of(about or "y")[:, [1, 2, 0]]
        self.sizes = [1 if about else 2 * degree + 1 for degree in degrees]
        self.spherical = o3.SphericalHarmonics(degrees, normalize=False, normalization="component")

    def harmonics(self, directions: Tensor) -> Tensor:
        if self.about is None:
            return self.spherical(directions)
        # e3nn's polar axis is y, and m = 0 is the middle of each degree.
        every = self.spherical(directions @ constant(self.frame, directions))
        return torch.stack([every[..., n * (n + 1)] for n in range(len(self.sizes))], dim=-1)

    def _of_group(self, radial: Tensor, directions: Tensor) -> list[Tensor]:
        """(edges..., m, b) What a finite group adds to the filters of degree 0 and 1."""
        if self.invariants is None:
            return []
        functions = self.invariants.at(directions, lambda array: constant(array, directions))
        shells = radial[..., None, None, : self.shells]
        return [
            (torch.stack(each, dim=-1)[..., None] * shells).flatten(-2)
            for each in functions[: len(self.sizes)]
        ]

    def atomic(
        self, batch: Batch, *, cutoff: float, average_neighbours: float, layers: int
    ) -> list[Edges]:
        """Each layer's edges."""
        links, gain = batch.links, MOLECULE_GAIN / math.sqrt(average_neighbours)
        if links is None:
            return [self._all_pairs(batch, cutoff, gain)] * layers
        if batch.real.shape[1] <= DENSE_UP_TO * links.widest:
            return [self._summed_images(batch, links, cutoff, gain)] * layers
        table = self._table(batch, links, cutoff, gain)
        return [replace(table) for _ in range(layers)]

    def _all_pairs(self, batch: Batch, cutoff: float, gain: float) -> AllPairs:
        """For small molecules, where a full matrix costs less than finding the edges."""
        displacements = batch.positions[:, None, :] - batch.positions[:, :, None]
        real = batch.real[:, None, :] & batch.real[:, :, None]
        radial, directions = self._within(displacements * real[..., None], cutoff, gain)
        filters = [radial[:, :, None]]
        if len(self.sizes) > 1:
            harmonics = self.harmonics(directions).transpose(2, 3)
            for components in harmonics.split(self.sizes, dim=2)[1:]:
                filters.append(components.contiguous()[..., None] * radial[:, :, None])
        further = [each.transpose(2, 3) for each in self._of_group(radial, directions)]
        return _as_matrices(_extended(filters, further, dim=-1))

    def _summed_images(
        self, batch: Batch, links: NeighbourList, cutoff: float, gain: float
    ) -> AllPairs:
        """For small cells: all the images of a sender add into one entry."""
        structures, points = batch.real.shape
        radial, directions = self._within(batch.displacements(links), cutoff, gain)
        terms = self.harmonics(directions)[:, :, None] * radial[:, None]
        entries = (links.structures * points + links.receivers) * points + links.senders

        def summed(values: Tensor) -> Tensor:
            total = values.new_zeros(structures * points**2, *values.shape[1:])
            total = total.index_add_(0, entries, values)
            return total.unflatten(0, (structures, points, points)).transpose(2, 3)

        further = list(map(summed, self._of_group(radial, directions)))
        return _as_matrices(_extended(summed(terms).split(self.sizes, dim=2), further, dim=-1))

    def _table(self, batch: Batch, links: NeighbourList, cutoff: float, gain: float) -> Neighbours:
        """For large structures: a row of neighbours for each atom, padded with silent ones."""
        points, firsts = batch.real.shape[1], links.structures * batch.real.shape[1]
        slots, size = (firsts + links.receivers) * links.widest + links.ranks, batch.real.numel()
        senders = slots.new_zeros(size * links.widest).index_copy_(0, slots, firsts + links.senders)
        displacements = batch.positions.new_zeros(len(senders), 3)
        displacements = displacements.index_copy(0, slots, batch.displacements(links))
        radial, directions = self._within(displacements.view(size, -1, 3), cutoff, gain)
        return Neighbours(points, self._products(radial.mT.contiguous(), directions), senders)

    def _within(self, displacements: Tensor, cutoff: float, gain: float) -> tuple[Tensor, Tensor]:
        """Radial functions and directions. A displacement of zero stands for no edge."""
        squares = displacements.square().sum(-1, keepdim=True)
        # Those go to the cut-off, where the basis vanishes and gradients are finite.
        distances = torch.where(squares > 0, squares, cutoff**2).sqrt()
        reach = (distances / cutoff).clamp(max=1)
        return self._waves(reach, axis=-1) * (_envelope(reach) * gain), displacements / distances

    def _products(self, radial: Tensor, directions: Tensor) -> list[Tensor]:
        parts = self.harmonics(directions).mT.contiguous().split(self.sizes, dim=1)
        filters = [part[:, :, None] * radial[:, None] for part in parts]
        further = [each.movedim(1, -1) for each in self._of_group(radial.mT, directions)]
        return [each.flatten(1, 2) for each in _extended(filters, further, dim=2)]

    def staged(self, batch: Batch, stages: Sequence[Stage], *, alike: bool) -> list[Edges]:
        """For clouds: each layer's edges. `alike` says that all points start with one feature."""
        edges: list[Edges] = []
        axes = batch.positions.permute(2, 0, 1).contiguous()
        for stage, table in zip(stages, batch.tables, strict=True):
            search, structures = stage.search, len(table)
            firsts = torch.arange(structures, device=table.device)[:, None, None] * search.among
            places = table.clamp(min=0) + firsts
            radial, directions = self._neighbourhoods(axes, places, stage)
            if alike and not edges:
                # The senders act as one, whose filter is the sum of theirs.
                moments = (self.harmonics(directions).mT @ radial.mT).split(self.sizes, dim=1)
                further = [each.sum(1) for each in self._of_group(radial.mT, directions)]
                filters = [
                    matrix.reshape(structures, -1, matrix.shape[-1])
                    for matrix in _extended(moments, further, dim=-1)
                ]
                edges.append(AllPairs(search.queries, filters))
            else:
                filters = self._products(radial, directions)
                edges.append(Neighbours(search.queries, filters, places[..., :-1].flatten()))
        return edges

    def _neighbourhoods(self, axes: Tensor, places: Tensor, stage: Stage) -> tuple[Tensor, Tensor]:
        """Radial functions, `(structures × i, b, neighbours)`, and the neighbours' directions."""
        search = stage.search
        senders = axes[:, :, : search.among].flatten(1).index_select(1, places.flatten())
        displacements = senders.view(3, *places.shape) - axes[:, :, : search.queries, None]
        displacements = displacements.flatten(1, 2)
        squares = displacements.square().sum(0)
        # On the way back to more points, one that was kept is its own nearest neighbour.
        own = stage.cutoff * (1e-6 if search.queries > search.among else 1)
        distances = torch.where(squares > 0, squares, own**2).sqrt()
        # Weights reach zero at the first point left out, so no tie or swap there can be felt.
        horizon: Tensor | float = stage.cutoff
        if search.neighbours < search.among:
            horizon = distances[:, -1:].clamp(max=stage.cutoff)
        distances = distances[:, :-1]
        gain = CLOUD_GAIN / math.sqrt(search.neighbours)
        envelope = _envelope((distances / horizon).clamp(max=1)) * gain
        reach = (distances / stage.cutoff).clamp(max=1)
        radial = self._waves(reach[:, None], axis=-2) * envelope[:, None]
        return radial, (displacements[..., :-1] / distances).movedim(0, -1)

    def _waves(self, reach: Tensor, *, axis: int) -> Tensor:
        frequencies = math.pi * torch.arange(self.radial, dtype=reach.dtype, device=reach.device)
        # The warp spends the resolution on short distances, where small changes matter most.
        return torch.cos(reach * (2 - reach) * frequencies.view(-1, *[1] * (-1 - axis)))


def _extended(filters: Sequence[Tensor], further: list[Tensor], *, dim: int) -> list[Tensor]:
    joined = [torch.cat(pair, dim) for pair in zip(filters, further, strict=False)]
    return [*joined, *filters[len(joined) :]]


def _as_matrices(filters: list[Tensor]) -> AllPairs:
    """From `(structures, i, m, j, b)`."""
    return AllPairs(filters[0].shape[1], [each.flatten(3).flatten(1, 2) for each in filters])


def _envelope(reach: Tensor) -> Tensor:
    return 0.5 + 0.5 * torch.cos(math.pi * reach)
