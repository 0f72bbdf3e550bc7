"""Outputs transform by their Wigner matrices, for every kind of field, group and variant."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from e3nn import o3

from symsel import Field
from symsel.core.splits import SPLITS
from symsel.data.problem import Problem
from symsel.models.family import VARIANTS, Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.models.rapidash.family import RapidashFamily
from symsel.symmetry.groups import GROUPS, Group
from symsel.training.gradients import gradients
from symsel.training.model import Model
from tests.samples import clouds_of, crystals, molecules

KINDS = {
    "scalar": {},
    "vector": {"type": "vector"},
    "pseudovector": {"type": "pseudovector"},
    "position": {"type": "position"},
    "tensor": {"type": "tensor"},
    "symmetric": {"type": "tensor", "symmetric": True},
    "mixed": {"irreps": "1x1o + 2x0e + 1x0o + 1x2o + 1x3o"},
}
INPUTS = (
    Field("charge"),
    Field("kind", classes=("a", "b"), per_point=True),
    Field("velocity", type="vector", per_point=True),
    Field("magnetic", type="pseudovector"),
    Field("goal", type="position", per_point=True),
    Field("strain", type="tensor"),
    Field("twist", irreps="1x0o", per_point=True),
)
FAMILY = IrrepsFamily(family="irreps", irreps="6x0e + 4x1o", layers=2, radial=3, features=6)


def random_values(field, structures, rng):
    rows = len(structures.elements) if field.per_point else len(structures)
    return rng.integers(2, size=rows) if field.classes else rng.normal(size=(rows, field.width))


def with_inputs(structures, fields):
    rng = np.random.default_rng(1)
    return replace(structures, inputs={of: random_values(of, structures, rng) for of in fields})


def about_an_axis(group):
    return Group.named(group).about("x") if isinstance(group, str) else group


def built(target, structures, name, group="O3", family=FAMILY):
    labels = random_values(target, structures, np.random.default_rng(2))
    problem = Problem(target, dict.fromkeys(SPLITS, structures), dict.fromkeys(SPLITS, labels))
    group = about_an_axis(group)
    variant = Variant(name, None if name == "plain" else group, group)
    network = family.build(variant, problem.shape, seed=0).double()
    count = sum(weight.numel() for weight in network.parameters())
    assert count == family.count_parameters(variant, problem.shape)
    return Model(network, problem.shape, problem.scaling(), 4)


def expected(target, values, matrices):
    """By e3nn's Wigner matrices, or by the definition of a Cartesian tensor."""
    if target.type == "tensor":
        return (matrices @ values.reshape(-1, 3, 3) @ matrices.mT).reshape(-1, 9)
    text = target.irreps or {None: "0e", "pseudovector": "1e"}.get(target.type, "1o")
    torch.set_default_dtype(torch.float64)
    try:
        wigner = o3.Irreps(text).D_from_matrix(torch.tensor(matrices)).numpy()
    finally:
        torch.set_default_dtype(torch.float32)
    return (wigner @ values[..., None])[..., 0]


def equivariance_error(model, structures, group):
    target, group = model.scaling.target, about_an_axis(group)
    matrices = group.sample(len(structures), np.random.default_rng(3))
    assert len(set(np.linalg.det(matrices).round())) == 1 + group.reflections
    before, after = model.predict(structures), model.predict(structures.transformed(matrices))
    learnt = before - model.scaling.baseline(structures)
    for block in target.blocks.values():
        assert np.abs(np.tensordot(learnt, block, 1)).max() > 1e-7
    each = matrices[structures.batch_index] if target.per_point else matrices
    return np.abs(after - expected(target, before, each)).max() / np.abs(learnt).max()


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize("name", ["invariant", "equivariant"])
@pytest.mark.parametrize("kind", KINDS)
def test_outputs_transform_by_their_wigner_matrices(kind, name, group):
    for per_point, inputs in ((False, ()), (True, INPUTS)):
        structures = with_inputs(molecules(8, sizes=(4, 8)), inputs)
        model = built(Field("y", per_point=per_point, **KINDS[kind]), structures, name, group)
        assert equivariance_error(model, structures, group) < 1e-10


@pytest.mark.parametrize("kind", KINDS)
def test_plain_fails_that_test(kind):
    structures = with_inputs(molecules(8, sizes=(4, 8)), INPUTS)
    model = built(Field("y", **KINDS[kind]), structures, "plain")
    assert equivariance_error(model, structures, "O3") > 1e-2


@pytest.mark.parametrize("name", ["invariant", "equivariant"])
def test_an_axial_model_has_no_larger_symmetry(name):
    structures = molecules(8, sizes=(4, 8))
    model = built(Field("y", type="vector"), structures, name, "O2")
    assert equivariance_error(model, structures, "O3") > 1e-3


def cloud(points=96):
    return clouds_of(np.random.default_rng(0).normal(size=(8, points, 3)) * [1, 2, 3])


@pytest.mark.parametrize("name", ["invariant", "equivariant"])
@pytest.mark.parametrize("per_point", [False, True])
@pytest.mark.parametrize(
    ("structures", "group"),
    [(crystals(8), "O3"), (molecules(8, sizes=(70, 75)), "O3"), (cloud(), "O3"), (cloud(), "O2")],
    ids=["cells", "large", "clouds", "axial clouds"],
)
def test_cells_large_molecules_and_clouds_are_equivariant_too(structures, group, per_point, name):
    family = (
        FAMILY
        if structures.is_cloud
        else FAMILY.model_copy(update={"cutoff": 1.0 + 2 * structures.is_periodic})
    )
    for inputs in ((), INPUTS[1:4]):
        given, target = (
            with_inputs(structures, inputs),
            Field("y", type="tensor", per_point=per_point),
        )
        assert equivariance_error(built(target, given, name, group, family), given, group) < 1e-10


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("structures", [molecules(8), cloud()], ids=["atoms", "clouds"])
def test_outputs_follow_their_points_through_a_shuffle_and_a_translation(structures, name):
    structures = with_inputs(structures, INPUTS[:3])
    model = built(Field("y", type="position", per_point=True), structures, name)
    order = np.lexsort(
        [np.random.default_rng(0).random(len(structures.elements)), structures.batch_index]
    )
    shuffled = structures.regrouped(np.arange(8), order, structures.sizes)
    moved = replace(shuffled, positions=shuffled.positions + 30)
    assert model.predict(moved) == pytest.approx(model.predict(structures)[order] + 30, abs=1e-9)


@pytest.mark.parametrize("name", ["invariant", "equivariant", "plain"])
@pytest.mark.parametrize("changed", INPUTS, ids=lambda field: field.name)
def test_every_input_reaches_the_output(changed, name):
    structures = with_inputs(molecules(8, sizes=(4, 8)), INPUTS)
    model = built(Field("y"), structures, name)
    other = random_values(changed, structures, np.random.default_rng(5))
    different = replace(structures, inputs={**structures.inputs, changed: other})
    assert np.abs(model.predict(different) - model.predict(structures)).max() > 1e-4


def test_a_batch_transforms_its_inputs_as_its_structures_do():
    structures = with_inputs(molecules(8), INPUTS)
    model = built(Field("y", type="vector"), structures, "plain")
    matrices, rows = GROUPS["O3"].sample(8, np.random.default_rng(0)), np.arange(8)
    late = model.batcher(structures).take(rows).transformed(torch.tensor(matrices))
    early = model.batcher(structures.transformed(matrices)).take(rows)
    assert torch.allclose(model.network(late), model.network(early), atol=1e-12)


@pytest.mark.parametrize("name", ["invariant", "equivariant"])
def test_copies_of_the_weights_give_each_structures_own_gradient(name):
    structures = with_inputs(molecules(4), INPUTS)
    model = built(Field("y", **KINDS["mixed"]), structures, name, "O2")
    batch = model.batcher(structures).take(np.arange(4))
    together, singly = (
        torch.cat([rows for part in parts for _, rows in gradients(model.network, part, [0, 4, 7])])
        for parts in ([batch], (part for _, part in batch.parts(1)))
    )
    assert torch.allclose(together, singly)


RAPIDASH = RapidashFamily(family="rapidash", channels=6, layers=3, basis=5, basis_hidden=5)


@pytest.mark.parametrize("per_point", [False, True])
@pytest.mark.parametrize("group", ["O3", "O2"])
@pytest.mark.parametrize(
    "structures", [molecules(8), crystals(8), cloud()], ids=["atoms", "cells", "clouds"]
)
def test_rapidashs_invariant_variant_gives_exact_vectors(structures, group, per_point):
    structures, target = (
        with_inputs(structures, INPUTS[:3]),
        Field("y", irreps="1x1o + 1x0e", per_point=per_point),
    )
    model = built(target, structures, "invariant", group, RAPIDASH)
    assert equivariance_error(model, structures, group) < 1e-10


@pytest.mark.parametrize("group", ["O3", "O2"])
def test_rapidashs_vectors_near_equivariance_as_its_grid_grows(group):
    structures, target = (
        with_inputs(molecules(8), INPUTS[:3]),
        Field("y", type="vector", per_point=True),
    )

    def error(name, orientations):
        family = RAPIDASH.model_copy(update={"orientations": orientations})
        return equivariance_error(built(target, structures, name, group, family), structures, group)

    assert error("equivariant", 128) < min(error("equivariant", 8) / 3, 0.03)
    assert error("plain", 8) > 0.3


def test_rapidash_refuses_a_tensor():
    shape = built(Field("y", type="tensor"), molecules(8), "plain").shape
    [(_, message)] = RAPIDASH.errors([GROUPS["O3"]], shape)
    assert "a target is a tensor for each structure; use irreps" in message
