"""Under a finite group or a tilted axis, a network has that symmetry and no larger one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from symsel import Field
from symsel.core.structures import Structures
from symsel.data.problem import DataShape
from symsel.models.family import VARIANTS, Variant
from symsel.models.irreps import geometry
from symsel.models.irreps.family import IrrepsFamily
from symsel.symmetry.finite import distances
from symsel.symmetry.groups import Group
from symsel.training.gradients import gradients
from symsel.training.model import features_of
from tests.models.test_fields import (
    FAMILY,
    INPUTS,
    KINDS,
    RAPIDASH,
    built,
    cloud,
    expected,
    with_inputs,
)
from tests.samples import ELEMENTS, crystals, molecules

TILTED = (1.0, -2.0, 0.5)
NAMES = [
    "C1",
    "Cs",
    "Ci",
    "C2",
    "C5",
    "C2v",
    "C3v",
    "C2h",
    "C3h",
    "S4",
    "S6",
    "D2",
    "D3",
    "D2h",
    "D4h",
    "D2d",
    "D3d",
    "T",
    "Td",
    "Th",
    "O",
    "Oh",
    "I",
    "Ih",
]
CANDIDATES = ["Oh", "Ih", "D12h", "D16h", "D10h"]
"""With random elements of O3, they hold minimal supergroups of each of those groups."""


def errors(model, structures, matrices):
    """For each matrix, the relative equivariance error, from one pass over all the copies."""
    target, count = model.scaling.target, len(structures)
    model = replace(model, batch_size=512)
    copies = structures.select(np.tile(np.arange(count), len(matrices)))
    each = matrices.repeat(count, axis=0)
    before = model.predict(structures)
    after = model.predict(copies.transformed(each))
    each = each[copies.batch_index] if target.per_point else each
    gaps = np.abs(after - expected(target, np.tile(before, (len(matrices), 1)), each))
    learnt = before - model.scaling.baseline(structures)
    return gaps.reshape(len(matrices), -1).max(axis=1) / np.abs(learnt).max()


@pytest.mark.parametrize("variant", ["invariant", "equivariant"])
@pytest.mark.parametrize("name", NAMES)
def test_the_symmetries_of_a_network_are_the_elements_of_its_group(name, variant):
    group, structures = Group.named(name).about(TILTED), molecules(8, sizes=(4, 6))
    model = built(Field("y"), structures, variant, group)
    others = [Group.named(each).about(TILTED).elements for each in CANDIDATES]
    matrices = np.concatenate([*others, Group.named("O3").sample(4, np.random.default_rng(0))])
    inside = distances(matrices, group.elements).min(axis=1) < 1e-6
    few = structures.select(np.arange(2))
    assert errors(model, few, group.elements).max() < 1e-10
    assert errors(model, few, matrices[~inside]).min() > 1e-6


@pytest.mark.parametrize("variant", ["invariant", "equivariant"])
@pytest.mark.parametrize("name", ["C3", "S4", "Td", "O2", "SO2"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_target_has_exactly_the_group(kind, name, variant):
    group, rng = Group.named(name).about(TILTED), np.random.default_rng(0)
    per_point = name in ("S4", "SO2")
    structures = with_inputs(molecules(8, sizes=(4, 6)), INPUTS * per_point)
    model = built(Field("y", per_point=per_point, **KINDS[kind]), structures, variant, group)
    # None of these groups has inversion.
    *own, inverted = errors(
        model, structures, np.array([*group.subgroup(), *group.sample(2, rng), -np.eye(3)])
    )
    assert max(own) < 1e-10
    assert inverted > 1e-5


@pytest.mark.parametrize("variant", ["invariant", "equivariant"])
@pytest.mark.parametrize("per_point", [False, True])
@pytest.mark.parametrize(
    "structures",
    [crystals(8), molecules(8, sizes=(70, 72)), cloud()],
    ids=["cells", "large", "clouds"],
)
def test_cells_large_molecules_and_clouds_have_exactly_the_group(structures, per_point, variant):
    cutoff = None if structures.is_cloud else 1.0 + 2 * structures.is_periodic
    group, family = Group.named("S4"), FAMILY.model_copy(update={"cutoff": cutoff})
    model = built(
        Field("y", type="vector", per_point=per_point), structures, variant, group, family
    )
    matrices = np.array([group.elements[1], -group.elements[1]])
    own, other = errors(model, structures.select(np.arange(2)), matrices)
    assert own < 1e-10
    assert other > 1e-5


@pytest.mark.parametrize(
    ("name", "term"),
    [("C3v", lambda x, y, z: x**3 - 3 * x * y**2), ("Oh", lambda x, y, z: x**4 + y**4 + z**4)],
)
def test_features_of_degree_one_hold_the_groups_own_term(name, term):
    bonds = Group.named("SO3").sample(200, np.random.default_rng(0))[:, 0]
    positions = np.stack([0 * bonds, bonds], axis=1).reshape(-1, 3)
    elements = np.tile(np.array([6, 8], np.uint8), 200)
    dimers = Structures(np.arange(200).astype(str), np.full(200, 2), elements, positions)
    family, labels = IrrepsFamily(family="irreps", features=16), term(*bonds.T)

    def unexplained(group):
        model = built(Field("y"), dimers, "equivariant", Group.named(group), family)
        features = features_of(model.network, model.batcher(dimers), 200).numpy()
        return np.std(labels - features @ np.linalg.lstsq(features, labels, 1e-9)[0]) / labels.std()

    assert unexplained(name) < 0.05
    assert unexplained("O2") > 0.5


def test_a_full_matrix_and_a_table_of_neighbours_give_one_answer(monkeypatch):
    structures, family = crystals(8), FAMILY.model_copy(update={"cutoff": 3.0})
    model = built(Field("y", type="vector"), structures, "equivariant", "S4", family)
    answers = []
    for limit in (0, 10**6):
        monkeypatch.setattr(geometry, "DENSE_UP_TO", limit)
        answers.append(model.predict(structures))
    assert answers[0] == pytest.approx(answers[1], abs=1e-10)


def test_rounded_generators_give_an_exactly_equivariant_network():
    typed = Group.named("D3").about(TILTED).elements[1:3].round(3)
    group, structures = Group.generated("mine", typed), molecules(8)
    model = built(Field("y", type="tensor"), structures, "equivariant", group)
    assert errors(model, structures, group.elements).max() < 1e-10


@pytest.mark.parametrize("variant", ["invariant", "equivariant"])
def test_copies_of_the_weights_give_each_structures_own_gradient(variant):
    structures = with_inputs(molecules(4), INPUTS[2:3])
    model = built(Field("y", type="vector"), structures, variant, "C3v")
    batch = model.batcher(structures).take(np.arange(4))
    together, singly = (
        torch.cat([rows for part in parts for _, rows in gradients(model.network, part, [0, 2])])
        for parts in ([batch], (part for _, part in batch.parts(1)))
    )
    assert torch.allclose(together, singly)


def test_default_sizes_match_those_of_the_continuous_groups():
    family = IrrepsFamily(family="irreps")
    shape, largest = DataShape(ELEMENTS, extensive=True, mean_size=6.0), Group.named("Oh")
    sizes = [
        family.count_parameters(
            Variant(name, group, group if name == "equivariant" else largest), shape
        )
        for name in VARIANTS
        for group in map(Group.named, ["O3", "SO3", *NAMES])
    ]
    assert max(sizes) < 1.1 * min(sizes)


@pytest.mark.parametrize(("variant", "name"), [("invariant", "O2"), ("equivariant", "C8v")])
def test_rapidash_takes_a_tilted_axis(variant, name):
    structures, group = with_inputs(molecules(8), INPUTS[2:3]), Group.named("O2").about(TILTED)
    model = built(Field("y", type="vector"), structures, variant, group, RAPIDASH)
    # The equivariant variant is exact for the elements that keep its grid of eight directions.
    kept = Group.named(name).about(TILTED).sample(6, np.random.default_rng(0))
    *own, about_z = errors(model, structures, np.array([*kept, Group.named("C4").elements[1]]))
    assert max(own) < 1e-10
    assert about_z > 1e-3
