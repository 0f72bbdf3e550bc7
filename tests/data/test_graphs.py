import numpy as np
import pytest
from scipy.spatial.distance import cdist

from symsel.data.wiring import NearestNeighbours, Search
from symsel.models.sampling import WARP, BuiltIn, TorchCluster, build_graph
from tests.models.probing import rotated, shuffled


def graph(clouds, backend=None):
    points = int(clouds.sizes[0])
    searches = (
        Search(points, points, 8),
        Search(points, 50, 1),
        Search(50, points, 30),
        Search(7, 7, 7),
    )
    built = build_graph(clouds, NearestNeighbours(points, searches), backend or BuiltIn())
    return built.structures.positions.reshape(len(clouds), points, 3), searches, built.tables


def test_neighbours_are_all_the_points_nearer_than_the_first_left_out(clouds):
    positions, searches, tables = graph(clouds)
    ties = 0
    for search, table in zip(searches[:3], tables, strict=False):
        for cloud, rows in zip(positions, table.numpy(), strict=True):
            distances = cdist(cloud[: search.queries], cloud[: search.among])
            horizon = np.sort(distances, axis=1)[:, search.neighbours, None]
            for row, expected in zip(rows, distances < horizon - 1e-6, strict=True):
                assert sorted(row[row != row[-1]]) == np.flatnonzero(expected).tolist()
                ties += expected.sum() < search.neighbours
    assert ties > 0


def test_sampling_starts_farthest_from_the_centroid_and_goes_on_farthest(clouds):
    for cloud in graph(clouds)[0]:
        radii = np.linalg.norm(cloud, axis=1)
        assert radii[0] == pytest.approx(radii.max(), rel=WARP)
        gaps = np.minimum.accumulate(cdist(cloud[:49], cloud), axis=0)
        assert gaps[np.arange(49), np.arange(1, 50)] == pytest.approx(
            gaps.max(axis=1), rel=4 * WARP
        )


def test_the_same_points_are_sampled_in_any_pose_and_order(clouds):
    first, second = graph(clouds)[0], graph(shuffled(rotated(clouds, "O3")))[0]
    assert first[:, :50] @ first[:, :50].mT == pytest.approx(
        second[:, :50] @ second[:, :50].mT, abs=1e-12
    )


def test_torch_cluster_gives_the_same_graphs(clouds):
    pytest.importorskip("torch_cluster")
    ours, _, our_tables = graph(clouds)
    theirs, _, their_tables = graph(clouds, TorchCluster())
    assert np.array_equal(ours, theirs)
    for mine, other in zip(our_tables, their_tables, strict=True):
        live = [
            table[..., :-1].masked_fill(table[..., :-1] == table[..., -1:], -1)
            for table in (mine, other)
        ]
        assert live[0].sort().values.equal(live[1].sort().values)
