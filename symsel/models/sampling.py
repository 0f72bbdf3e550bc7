"""Down-sampling and neighbour tables for clouds, neither of which depends on pose or point order.

They are worked out once a cloud, in float64, and stay valid when the cloud is rotated.
"""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from symsel.core.structures import POINTS_IN_A_CHUNK, Structures
from symsel.data.wiring import NearestNeighbours, Search

WARP = 1e-3
TIE = 1e-6
"""Distances closer than this share of a cloud's radius are equal; float32 rounding stays below."""


@dataclass(frozen=True, eq=False)
class SampledClouds:
    structures: Structures
    """Centred, with the sampled points first, so that each coarser level is a prefix."""
    order: NDArray[np.int64]
    """(points,) Where each of those points was before."""
    tables: list[Tensor]
    """For each search, `(structures, queries, neighbours + 1)`, nearest first.

    The last column is the first point left out, or -1 when none is. A point as far as that one
    is replaced by it, so of several tied points either all are neighbours or none is.
    """


class Backend(Protocol):
    def farthest(self, clouds: Tensor, count: int) -> Tensor:
        """(clouds, count) Farthest-point sampling from each cloud's first point."""

    def nearest(self, queries: Tensor, clouds: Tensor, count: int) -> Tensor:
        """(clouds, queries, count) The nearest points, in any order."""


class BuiltIn:
    def farthest(self, clouds: Tensor, count: int) -> Tensor:
        axes, rows = (
            clouds.permute(2, 0, 1).contiguous(),
            torch.arange(len(clouds), device=clouds.device),
        )
        gaps = torch.full_like(axes[0], torch.inf)
        chosen = [torch.zeros_like(rows)]
        for _ in range(count - 1):
            squares = (axes - axes[:, rows, chosen[-1], None]).square_().sum(0)
            gaps = torch.minimum(gaps, squares)
            chosen.append(gaps.max(1).indices)
        return torch.stack(chosen, 1)

    def nearest(self, queries: Tensor, clouds: Tensor, count: int) -> Tensor:
        pairs = zip(clouds.cpu().numpy(), queries.cpu().numpy(), strict=True)
        found = [
            KDTree(cloud, 32, balanced_tree=False).query(asked, count)[1] for cloud, asked in pairs
        ]
        return torch.tensor(np.array(found), device=clouds.device).view(*queries.shape[:2], count)


class TorchCluster:
    """The same two operations on the device, where the `torch-cluster` extra is installed."""

    MOST_CUDA_NEIGHBOURS = 100

    def farthest(self, clouds: Tensor, count: int) -> Tensor:
        from torch_cluster import fps

        # It keeps ⌈ratio × size⌉ points, so the ratio aims between two whole numbers.
        ratio = (count - 0.5) / clouds.shape[1]
        chosen = fps(clouds.flatten(0, 1), _batch_index(clouds), ratio, random_start=False)
        return chosen.view(len(clouds), count) % clouds.shape[1]

    def nearest(self, queries: Tensor, clouds: Tensor, count: int) -> Tensor:
        from torch_cluster import knn

        if clouds.is_cuda and count > self.MOST_CUDA_NEIGHBOURS:
            return BuiltIn().nearest(queries, clouds, count)
        flat = clouds.flatten(0, 1), queries.flatten(0, 1)
        _, found = knn(*flat, count, _batch_index(clouds), _batch_index(queries))
        return found.view(*queries.shape[:2], count) % clouds.shape[1]


_graphs: WeakKeyDictionary[Structures, dict[NearestNeighbours, SampledClouds]] = WeakKeyDictionary()


def graph_of(
    structures: Structures, wiring: NearestNeighbours, device: torch.device | str
) -> SampledClouds:
    """Kept for as long as the structures are, since every variant and seed needs the same one."""
    known = _graphs.setdefault(structures, {})
    if wiring not in known:
        backend = TorchCluster() if find_spec("torch_cluster") else BuiltIn()
        # Apple's GPUs have no float64.
        where = device if torch.device(device).type == "cuda" else "cpu"
        known[wiring] = build_graph(structures, wiring, backend, where)
    return known[wiring]


def build_graph(
    structures: Structures,
    wiring: NearestNeighbours,
    backend: Backend,
    device: torch.device | str = "cpu",
) -> SampledClouds:
    if (structures.sizes != wiring.points).any():
        raise ValueError(f"this network takes clouds of {wiring.points:,} points")
    clouds = torch.from_numpy(structures.centred().positions).view(len(structures), -1, 3)
    places = torch.arange(len(structures.elements)).view(len(structures), -1)
    index_type = torch.int16 if wiring.points < 2**15 else torch.int32
    tables = [
        torch.empty(len(clouds), search.queries, search.neighbours + 1, dtype=index_type)
        for search in wiring.searches
    ]
    step = max(POINTS_IN_A_CHUNK // wiring.points, 1)
    for chunk in (slice(first, first + step) for first in range(0, len(clouds), step)):
        points = clouds[chunk].to(device)
        radii = points.norm(dim=2).amax(1).clamp(min=torch.finfo(points.dtype).tiny)
        order = _sampled_first(points / radii[:, None, None], wiring.sampled, backend)
        points = points.take_along_dim(order[..., None], 1)
        clouds[chunk], places[chunk] = points, places[chunk].gather(1, order.cpu())
        for table, search in zip(tables, wiring.searches, strict=True):
            table[chunk] = _table(points / radii[:, None, None], search, backend)
    before = places.flatten().numpy()
    ordered = Structures(
        structures.ids, structures.sizes, structures.elements[before], clouds.flatten(0, 1).numpy()
    )
    return SampledClouds(ordered, before, tables)


def _sampled_first(clouds: Tensor, count: int, backend: Backend) -> Tensor:
    # Rounded coordinates make equal distances common, and rounding would then pick between them.
    # A slight warp by the cloud's own shape rotates with it, and picks alike in every pose.
    covariances = clouds.mT @ clouds / clouds.shape[1]
    warped = clouds + WARP * (clouds @ covariances + clouds * clouds.square().sum(2, keepdim=True))
    inwards = warped.square().sum(2).argsort(dim=1, descending=True)
    if not count:
        return inwards
    chosen = backend.farthest(warped.take_along_dim(inwards[..., None], 1), count)
    # A cloud with too few distinct points repeats a choice; its first rank is the one that counts.
    order = torch.arange(count, device=clouds.device).expand_as(chosen)
    ranks = torch.full_like(inwards, count).scatter_reduce(1, chosen, order, "amin")
    return inwards.gather(1, ranks.argsort(dim=1, stable=True))


def _table(clouds: Tensor, search: Search, backend: Backend) -> Tensor:
    queries, among = clouds[:, : search.queries], clouds[:, : search.among]
    if search.neighbours == search.among:
        everyone = torch.arange(search.among + 1, device=clouds.device)
        return everyone.masked_fill(everyone == search.among, -1).expand(*queries.shape[:2], -1)
    found = backend.nearest(queries, among, search.neighbours + 1)
    rows = torch.arange(len(clouds), device=clouds.device)[:, None, None]
    distances, order = (among[rows, found] - queries[:, :, None]).norm(dim=3).sort(dim=2)
    found = found.gather(2, order)
    return torch.where(distances < distances[..., -1:] - TIE, found, found[..., -1:])


def _batch_index(clouds: Tensor) -> Tensor:
    return torch.arange(len(clouds), device=clouds.device).repeat_interleave(clouds.shape[1])
