from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from torch.nn.functional import gelu

from symsel.data.problem import DataShape
from symsel.models.family import VARIANTS, Variant
from symsel.models.rapidash.family import RapidashFamily
from symsel.symmetry.groups import GROUPS
from tests.models.probing import batcher, cloud_shape, movement, outputs, rotated, shuffled
from tests.reference_rapidash import DirectRapidash
from tests.samples import ELEMENTS, clouds_of, molecules

MOLECULES = DataShape(ELEMENTS, extensive=True, mean_size=6.0)
SMALL = {"channels": 8, "basis": 6, "basis_hidden": 5, "layers": 3}


def build(name, shape=MOLECULES, **options):
    variant = Variant(name, GROUPS["SO3"], GROUPS["SO3"])
    family = RapidashFamily(family="rapidash", **options)
    network = family.build(variant, shape, seed=0)
    assert size(network) == family.count_parameters(variant, shape)
    return network


def calibrated(name, structures, **options):
    shape = cloud_shape(int(structures.sizes[0])) if structures.present == {0} else MOLECULES
    network = build(name, shape, **SMALL | options).double()
    network.calibrate(next(batcher(network, structures).by_size(64)))
    return network


def size(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize(
    ("shape", "unused", "head", "published"),
    [
        (
            replace(MOLECULES, elements=tuple(range(1, 12))),
            7 * 256**2,
            257,
            [4_638_208, 5_131_904, 4_642_816, 4_642_816],
        ),
        (cloud_shape(1024, 40), 9 * 128**2, 5160, [1_664_896, 1_994_752, 1_669_504, 1_669_504]),
    ],
    ids=["qm9", "modelnet40"],
)
def test_each_count_plus_the_unused_weights_is_table_2(shape, unused, head, published):
    networks = [build(name, shape) for name in VARIANTS]
    assert [size(network.head) for network in networks] == [head] * 4
    assert [size(network) - head + unused for network in networks] == published


def test_scalar_variants_are_widened_where_the_gap_would_exceed_the_papers():
    sizes = [size(build(name, channels=16, layers=3)) for name in VARIANTS]
    assert sizes == pytest.approx([sizes[1]] * 4, rel=0.01)


def by_the_description(network, name, positions, species, graphs):
    """An edge and a direction at a time. A graph is a count of receivers, and its edges."""

    def basis(module, values):
        terms = [np.prod(chosen) for power in (1, 2, 3) for chosen in product(values, repeat=power)]
        return gelu(module.second(gelu(module.first(torch.tensor(terms)))))

    def attributes(d, n):
        if name == "equivariant":
            return [d @ n, np.linalg.norm(d - (d @ n) * n)]
        return [np.linalg.norm(d)] if name == "invariant" else d

    count = 8 if name == "equivariant" else 1
    heights, azimuths = (
        1 - (2 * np.arange(count) + 1) / count,
        np.arange(count) * np.pi * (1 + 5**0.5),
    )
    grid = np.column_stack([np.cos(azimuths), np.sin(azimuths), heights])
    grid[:, :2] *= np.sqrt(1 - heights**2)[:, None]
    state = network.embedding.weight.T[species, None].repeat(1, count, 1)
    for block, (receivers, edges) in zip(network.blocks, graphs, strict=True):
        summed = torch.zeros(receivers, count, 8, dtype=torch.float64)
        for (j, i), k in product(edges, range(count)):
            kernel = block.spatial(
                basis(network.basis, attributes(positions[j] - positions[i], grid[k]))
            )
            summed[i, k] += kernel * state[j, k]
        mixed = summed if count == 1 else torch.zeros_like(summed)
        for m, k in product(range(count), repeat=2) if count > 1 else ():
            mixed[:, m] += (
                block.spherical(basis(network.sphere_basis, [grid[m] @ grid[k]]))
                * summed[:, k]
                / count
            )
        state = block.mlp(mixed + block.bias) + (state if receivers == len(state) else 0)
    return network.head(state.mean(1).sum(0)).detach()


@pytest.mark.parametrize("name", ["invariant", "equivariant", "plain"])
def test_molecules_follow_the_description(name):
    structures = molecules(3, sizes=(2, 6))
    network = calibrated(name, structures)
    for row, ours in enumerate(outputs(network, structures, ELEMENTS)):
        one = structures.select(np.array([row]))
        atoms = len(one.elements)
        graphs = [(atoms, list(product(range(atoms), repeat=2)))] * 3
        expected = by_the_description(network, name, one.positions, one.species(ELEMENTS), graphs)
        torch.testing.assert_close(ours, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["equivariant", "plain"])
def test_clouds_follow_the_description(name):
    clouds = clouds_of(np.random.default_rng(0).normal(size=(2, 14, 3)))
    network = calibrated(name, clouds, neighbours=3)
    [batch] = batcher(network, clouds).by_size(2)
    for positions, ours in zip(batch.positions.numpy(), network(batch).detach(), strict=True):
        apart = np.linalg.norm(positions[:, None] - positions, axis=2)
        graphs = [
            (14, [(j, i) for j in range(14) for i in apart[j].argsort()[:3]]),
            (4, [(j, apart[j, :4].argmin()) for j in range(14)]),
            (4, list(product(range(4), repeat=2))),
        ]
        expected = by_the_description(network, name, positions, [0] * 14, graphs)
        torch.testing.assert_close(ours, expected, rtol=1e-5, atol=1e-6)


def test_invariant_is_exactly_so_on_clouds_and_plain_is_not(clouds):
    moved = shuffled(rotated(clouds, "O3"))
    assert movement(calibrated("invariant", clouds, layers=9), clouds, moved) < 1e-10
    assert movement(calibrated("plain", clouds, layers=9), clouds, moved) > 1e-3


def test_equivariant_is_approximately_so_and_more_with_a_finer_grid():
    structures = molecules(16)
    coarse, fine, plain = (
        movement(
            calibrated(name, structures, orientations=count), structures, rotated(structures, "O3")
        )
        for name, count in (("equivariant", 8), ("equivariant", 128), ("plain", 8))
    )
    assert 1e-10 < 5 * fine < coarse < plain


def test_calibration_makes_the_first_convolution_keep_its_spread():
    structures = molecules(16, sizes=(6, 7))
    network = calibrated("equivariant", structures)
    block, seen = network.blocks[0], {}
    block.register_forward_pre_hook(lambda _, inputs: seen.update(before=inputs[0].std()))
    block.mlp.register_forward_pre_hook(lambda _, inputs: seen.update(after=inputs[0].std()))
    outputs(network, structures)
    assert seen["after"].item() == pytest.approx(seen["before"].item())


@pytest.mark.parametrize(
    "structures", [molecules(4), clouds_of(np.random.default_rng(0).normal(size=(2, 40, 3)))]
)
@pytest.mark.parametrize("name", VARIANTS)
def test_every_weight_is_used(name, structures):
    network = calibrated(name, structures)
    network(next(batcher(network, structures).by_size(4))).sum().backward()
    assert all(weight.grad.abs().max() > 0 for weight in network.parameters())


@pytest.mark.parametrize(
    "structures", [molecules(7), clouds_of(np.random.default_rng(0).normal(size=(5, 40, 3)))]
)
@pytest.mark.parametrize("name", ["invariant", "equivariant", "plain"])
def test_in_parts_it_has_the_outputs_and_gradients_of_a_plain_edge_list(name, structures):
    network = calibrated(name, structures)
    direct, [batch] = DirectRapidash(network), batcher(network, structures).by_size(9)
    ours, theirs = torch.cat([network(part) for _, part in batch.parts(2)]), direct(batch)
    gradients = [
        torch.autograd.grad(values.sin().sum(), list(side.parameters()))
        for values, side in ((ours, network), (theirs, direct.weights))
    ]
    torch.testing.assert_close([ours, *gradients[0]], [theirs, *gradients[1]])
