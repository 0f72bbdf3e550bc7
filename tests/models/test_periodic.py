from dataclasses import replace

import numpy as np
import pytest
import torch
from ase.build import bulk
from ase.neighborlist import neighbor_list

from symsel.data.neighbours import find_edges
from symsel.data.problem import DataShape
from symsel.data.spacing import Spacing
from symsel.models.family import Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.models.rapidash.family import RapidashFamily
from symsel.symmetry.groups import GROUPS
from tests.models.probing import batcher, movement, outputs, rotated, shuffled
from tests.reference_irreps import assert_equal_to_reference
from tests.samples import ELEMENTS, crystals, molecules, structures_of

SHAPE = DataShape(ELEMENTS, extensive=False, mean_size=4.0, periodic=True)
FAMILIES = {
    "irreps": IrrepsFamily(family="irreps", irreps="8x0e + 4x1o + 2x2e", cutoff=3.5),
    "rapidash": RapidashFamily(family="rapidash", channels=8, layers=2, basis=8, cutoff=3.5),
}
PERIODICITIES = [(True, True, True), (True, False, True), (False, True, False)]


def build(family, name):
    group = GROUPS["O3"]
    return FAMILIES[family].build(Variant(name, group, group), SHAPE, seed=0).double()


@pytest.mark.parametrize("repeats", [*PERIODICITIES, (False, False, False)])
def test_pairs_are_those_that_ase_finds(repeats):
    structures = crystals(5, repeats=repeats)
    pairs = find_edges(structures, 5.0)
    expected = set()
    for start, atoms in zip(structures.starts, structures.to_atoms(), strict=True):
        i, j, shifts = neighbor_list("ijS", atoms, 5.0)
        expected |= set(map(tuple, np.column_stack([i + start, j + start, shifts])))
    found = np.column_stack([pairs.receivers, pairs.senders, pairs.shifts])
    assert sorted(map(tuple, found)) == sorted(expected)


@pytest.mark.parametrize("repeats", PERIODICITIES)
@pytest.mark.parametrize("name", ["equivariant", "plain"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_choice_of_cell_changes_nothing(family, name, repeats):
    """The largest supercell takes a table of neighbours, and the small cells a full matrix."""
    network, cells = build(family, name), crystals(3, repeats=repeats)
    expected = outputs(network, cells, ELEMENTS)
    for factor in (2, {3: 4, 2: 7, 1: 40}[sum(repeats)]):
        frames = [a.repeat([factor if r else 1 for r in repeats]) for a in cells.to_atoms()]
        assert outputs(network, structures_of(frames), ELEMENTS) == pytest.approx(
            expected, rel=1e-9
        )
    jumps = np.random.default_rng(0).integers(-99, 99, (len(cells.elements), 3))
    strayed = cells.positions + np.einsum("pv,pvx->px", jumps, cells.cells[cells.batch_index]) + 0.3
    moved = shuffled(replace(cells, positions=strayed))
    assert outputs(network, moved, ELEMENTS) == pytest.approx(expected, rel=1e-9)
    assert outputs(network, replace(cells, cells=None), ELEMENTS) != pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("name", "moves"), [("equivariant", 0), ("invariant", 0), ("plain", 1)])
def test_a_crystal_turns_with_its_cell(name, moves):
    cells = crystals(6)
    change = movement(build("irreps", name), cells, rotated(cells, "O3"))
    assert change > 1e-3 if moves else change < 1e-10


def test_augmentation_turns_the_cell_too():
    network, cells = build("irreps", "plain"), crystals(4, sizes=(3, 4))
    [batch] = batcher(network, cells, ELEMENTS).by_size(4)
    matrices = GROUPS["O3"].sample(4, np.random.default_rng(0))
    expected = outputs(network, cells.transformed(matrices), ELEMENTS)
    assert torch.allclose(network(batch.transformed(torch.tensor(matrices))), expected)


@pytest.mark.parametrize("repeats", [1, 4])
def test_it_equals_the_stock_e3nn_reference(repeats):
    cells = structures_of([atoms.repeat(repeats) for atoms in crystals(2).to_atoms()])
    network, group = build("irreps", "equivariant"), GROUPS["O3"]
    blueprint = FAMILIES["irreps"].blueprint(Variant("equivariant", group, group), SHAPE)
    assert_equal_to_reference(
        network, blueprint, next(batcher(network, cells, ELEMENTS).by_size(2))
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_in_parts_is_the_same_batch(family):
    network = build(family, "equivariant")
    [batch] = batcher(network, crystals(7), ELEMENTS).by_size(7)
    torch.testing.assert_close(
        torch.cat([network(part) for _, part in batch.parts(3)]), network(batch)
    )


def test_listed_pairs_give_what_all_pairs_give():
    network, small = build("irreps", "equivariant"), molecules(6, sizes=(1, 9))
    boxed = replace(small, cells=np.tile(50 * np.eye(3), (6, 1, 1)))
    assert outputs(network, boxed) == pytest.approx(outputs(network, small), rel=1e-9)


@pytest.mark.parametrize("unit", [1, 0.1, 1.889])
def test_the_default_cutoff_follows_the_length_scale(unit):
    copper = bulk("Cu", "fcc", a=3.6 * unit)
    spacing = Spacing.of(structures_of([copper]))
    assert spacing.nearest == pytest.approx(3.6 * unit / 2**0.5)
    assert spacing.cutoff == pytest.approx(3.6 * unit * 2**0.5, rel=0.02)  # The fourth shell.
