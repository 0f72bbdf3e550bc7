"""The mathematics of the `irreps` family."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from e3nn import o3

from symsel.core.irreps import parse_irreps
from symsel.core.structures import Structures
from symsel.data.builtin.qm9 import QM9
from symsel.data.problem import DataShape
from symsel.models.batches import Batcher
from symsel.models.family import VARIANTS, Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.symmetry.groups import GROUPS
from tests.models.probing import movement, outputs, reflected, rotated, shuffled
from tests.reference_irreps import ReferenceNetwork, as_e3nn
from tests.samples import ELEMENTS, molecules

SHAPE = DataShape(ELEMENTS, extensive=True, mean_size=6.0)
TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-10}
IRREPS = ["8x0e + 4x1o", "6x0e + 4x1o + 3x2e + 2x3o", "6x0e + 2x0o + 3x1o + 2x1e + 2x2e"]


def build(name, group="O3", irreps=IRREPS[0], dtype=torch.float64, shape=SHAPE, **options):
    family = IrrepsFamily(family="irreps", irreps=irreps, **options)
    variant = Variant(name, GROUPS[group], GROUPS[group])
    return family.build(variant, shape, seed=0).to(dtype), family.blueprint(variant, shape)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("irreps", IRREPS)
@pytest.mark.parametrize("group", ["O3", "SO3"])
@pytest.mark.parametrize("name", ["invariant", "equivariant"])
def test_constrained_variants_ignore_their_group(name, group, irreps, dtype):
    network, _ = build(name, group, irreps, dtype)
    structures = molecules(16)
    assert movement(network, structures, rotated(structures, group)) <= TOLERANCES[dtype]


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", ["invariant", "equivariant"])
def test_default_size_ignores_the_group_on_real_molecules(name, dtype):
    problem = QM9(name="qm9", split={"train": 64, "val": 2, "test": 2}).problem("mu")
    network, _ = build(name, irreps="32x0e + 32x1o", dtype=dtype, shape=problem.shape)
    structures = problem.structures["train"]
    assert movement(network, structures, rotated(structures, "O3")) <= TOLERANCES[dtype]


@pytest.mark.parametrize("name", ["plain", "augment"])
def test_unconstrained_variants_move(name):
    structures = molecules(16)
    assert movement(build(name)[0], structures, rotated(structures, "SO3")) > 1e-2


@pytest.mark.parametrize("irreps", IRREPS[:2])
def test_only_the_so3_equivariant_variant_tells_mirror_images_apart(irreps):
    structures = molecules(16, sizes=(5, 9))
    image = reflected(structures)
    assert movement(build("equivariant", "SO3", irreps)[0], structures, image) > 1e-3
    assert movement(build("equivariant", "O3", irreps)[0], structures, image) < 1e-10
    assert movement(build("invariant", "SO3", irreps)[0], structures, image) < 1e-10


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_ignores_a_far_translation_and_the_order_of_points(name):
    network, _ = build(name, dtype=torch.float32)
    structures = molecules(16)
    moved = shuffled(replace(structures, positions=structures.positions + 5e6))
    assert movement(network, structures, moved) < 1e-5


@pytest.mark.parametrize("extensive", [True, False])
@pytest.mark.parametrize("name", VARIANTS)
def test_batched_equals_unbatched(name, extensive):
    network, _ = build(name, irreps=IRREPS[1], shape=replace(SHAPE, extensive=extensive))
    structures = molecules(12, sizes=(1, 10))
    alone = [outputs(network, structures.select(np.array([row])), ELEMENTS) for row in range(12)]
    torch.testing.assert_close(outputs(network, structures), torch.cat(alone), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("extensive", "factor"), [(True, 2), (False, 1)])
def test_two_distant_copies_add_up_only_for_an_extensive_target(extensive, factor):
    network, _ = build("equivariant", shape=replace(SHAPE, extensive=extensive))
    one = molecules(1)
    positions = np.concatenate([one.positions, one.positions + 50])
    two = Structures(one.ids, 2 * one.sizes, np.tile(one.elements, 2), positions)
    torch.testing.assert_close(
        outputs(network, two, ELEMENTS), factor * outputs(network, one, ELEMENTS)
    )


def test_the_cutoff_is_smooth():
    network, _ = build("equivariant", cutoff=3.0)

    def pair(distance):
        positions = np.array([[0, 0, 0], [distance, 0, 0]], dtype=float)
        two = Structures(np.array(["a"]), np.array([2]), np.array([1, 6], np.uint8), positions)
        return outputs(network, two, ELEMENTS).item()

    assert pair(3.0) == pair(9.0)
    assert pair(3.0 - 1e-4) == pytest.approx(pair(3.0), abs=1e-7)
    assert pair(2.0) != pytest.approx(pair(3.0), abs=1e-3)


def test_gradients_in_the_positions_match_finite_differences():
    network, _ = build("equivariant", irreps=IRREPS[1], layers=2)
    [batch] = Batcher(molecules(2, sizes=(2, 6)), ELEMENTS, dtype=torch.float64).by_size(2)
    assert not batch.real.all()
    positions = batch.positions.requires_grad_()
    assert torch.autograd.gradcheck(lambda p: network(replace(batch, positions=p)), positions)


@pytest.mark.parametrize(
    ("name", "group", "irreps", "extensive"),
    [
        ("equivariant", "O3", IRREPS[0], True),
        ("equivariant", "O3", IRREPS[1], False),
        ("equivariant", "O3", IRREPS[2], True),
        ("equivariant", "SO3", "6x0e + 4x1o + 3x2e", True),
        ("invariant", "O3", IRREPS[0], False),
        ("plain", "O3", "6x0e + 4x1o + 3x2e", True),
    ],
)
def test_the_stock_e3nn_reference_gives_the_same_outputs_and_gradients(
    name, group, irreps, extensive
):
    shape = replace(SHAPE, extensive=extensive)
    network, blueprint = build(name, group, irreps, shape=shape, cutoff=3.0)
    reference = ReferenceNetwork(network, blueprint)
    [batch] = Batcher(molecules(6), ELEMENTS, dtype=torch.float64).by_size(6)
    positions = batch.positions.requires_grad_()

    results = []
    for side, weights in ((network, network), (reference, reference.weights)):
        values = side(batch)
        gradients = torch.autograd.grad(values.sin().sum(), [positions, *weights.parameters()])
        assert all(gradient.abs().max() > 0 for gradient in gradients)
        results.append([values, *gradients])
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(
    "irreps", [*IRREPS, "2x0e + 1x1o", "32x0e + 32x1o", "4x0e + 64x1o + 64x2e"]
)
@pytest.mark.parametrize("group", ["O3", "SO3"])
def test_variants_are_matched_in_size_and_counted_rightly(group, irreps):
    counts = {}
    for name in VARIANTS:
        network, blueprint = build(name, group, irreps)
        counts[name] = sum(weight.numel() for weight in network.parameters())
        assert counts[name] == blueprint.count_parameters(SHAPE)
        assert network.head.in_features == 64
    assert all(abs(count / counts["equivariant"] - 1) < 0.05 for count in counts.values())


def test_building_leaves_the_global_random_state_alone():
    before = torch.get_rng_state()
    build("equivariant")
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("text", ["32x0e+32x1o", " 0e + 3 x 2y+1y ", "2x1o + 4x0e + 1o + 0x3e"])
def test_irreps_are_read_as_e3nn_reads_them(text):
    assert set(as_e3nn(parse_irreps(text))) == set(o3.Irreps(text).regroup())
