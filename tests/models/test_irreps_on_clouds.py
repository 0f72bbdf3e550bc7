import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models.probing import (
    batcher,
    cloud_shape,
    movement,
    outputs,
    reflected,
    rotated,
    shuffled,
)
from tests.models.test_irreps import TOLERANCES, build
from tests.reference_irreps import assert_equal_to_reference
from tests.samples import clouds_of, gridded_clouds

IRREPS = "6x0e + 4x1o + 2x2e"


def network_for(clouds, name="equivariant", group="O3", **options):
    return build(name, group, IRREPS, shape=cloud_shape(int(clouds.sizes[0])), **options)[0]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("options", [{}, {"samples": [1024, 100, 100], "neighbours": [8, 8, 8]}])
@pytest.mark.parametrize(
    ("name", "group"), [("invariant", "O3"), ("equivariant", "O3"), ("equivariant", "SO3")]
)
def test_ties_and_repeated_points_do_not_break_invariance(clouds, name, group, options, dtype):
    network = network_for(clouds, name, group, dtype=dtype, **options)
    assert movement(network, clouds, shuffled(rotated(clouds, group))) <= TOLERANCES[dtype]


def test_plain_moves_and_so3_tells_mirror_images(clouds):
    assert movement(network_for(clouds, "plain"), clouds, shuffled(clouds)) < 1e-10
    assert movement(network_for(clouds, "plain"), clouds, rotated(clouds, "SO3")) > 1e-2
    assert movement(network_for(clouds, group="SO3"), clouds, reflected(clouds)) > 1e-3


def test_batched_equals_unbatched(clouds):
    network = network_for(clouds)
    alone = [outputs(network, clouds.select(np.array([row]))) for row in range(len(clouds))]
    torch.testing.assert_close(outputs(network, clouds), torch.cat(alone), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("name", "group"), [("equivariant", "SO3"), ("plain", "O3")])
@pytest.mark.parametrize("stages", [{}, {"samples": [30, 10, 10], "neighbours": [9, 30, 4]}])
def test_it_equals_the_stock_e3nn_reference(name, group, stages):
    clouds = gridded_clouds(3)
    network, blueprint = build(name, group, IRREPS, shape=cloud_shape(256), **stages)
    assert_equal_to_reference(network, blueprint, next(batcher(network, clouds).by_size(3)))


def test_a_cloud_of_two_repeated_points_gives_finite_outputs():
    cloud = clouds_of(np.tile(np.eye(3)[:2], (1, 40, 1)))
    assert outputs(network_for(cloud), cloud).abs().max() > 0


class Allocations(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        self.total += result.numel() if isinstance(result, torch.Tensor) else 0
        return result


def test_work_and_memory_grow_with_the_edges_and_not_the_pairs():
    def numbers_made(points):
        cloud = clouds_of(np.random.default_rng(0).normal(size=(1, points, 3)))
        network = network_for(cloud, samples=[points] * 3, neighbours=[8] * 3)
        with Allocations() as allocations:
            [batch] = batcher(network, cloud).by_size(1)
            network(batch).sum().backward()
        return allocations.total

    assert numbers_made(4096) == pytest.approx(4 * numbers_made(1024), rel=0.05)
