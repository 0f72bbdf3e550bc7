"""Each constrained model respects its group, and the equivariant one respects nothing more."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from symsel.core.fields import Target
from symsel.core.splits import SPLITS
from symsel.data.problem import DataShape, Problem
from symsel.models.family import VARIANTS, Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.models.rapidash.family import RapidashFamily
from symsel.symmetry.groups import GROUPS
from tests.models.probing import batcher, movement
from tests.samples import ELEMENTS, crystals, gridded_clouds, molecules

IRREPS = IrrepsFamily(family="irreps", irreps="8x0e + 4x1o + 2x2e")
RAPIDASH = RapidashFamily(family="rapidash", channels=8, basis=6, basis_hidden=5, layers=3)
DATA = {
    "molecules": molecules(12, sizes=(5, 9)),
    "crystals": crystals(4),
    "clouds": gridded_clouds(4, 96),
}
RESPECTED = {
    "O3": {"spin", "vertical reflection", "tilt", "flip"},
    "SO3": {"spin", "tilt"},
    "O2": {"spin", "vertical reflection"},
    "SO2": {"spin"},
}


def transformations(axis, spin):
    up = np.eye(3)["xyz".index(axis)]
    side = np.roll(up, 1)
    return {
        "spin": Rotation.from_rotvec(spin * up).as_matrix(),
        "tilt": Rotation.from_rotvec(0.9 * side).as_matrix(),
        "vertical reflection": np.eye(3) - 2 * np.outer(side, side),
        "flip": np.eye(3) - 2 * np.outer(up, up),
    }


def respected(family, name, group, structures, axis="z", spin=0.7, tolerance=1e-9):
    shape = Problem(Target("y"), dict.fromkeys(SPLITS, structures), {}).shape
    variant = Variant(name, GROUPS[group].about(axis), GROUPS["O3"])
    if name == "equivariant":
        variant = replace(variant, matched_to=variant.group)
    network = family.build(variant, shape, seed=0).double()
    network.calibrate(next(batcher(network, structures).by_size(64)))
    assert sum(w.numel() for w in network.parameters()) == family.count_parameters(variant, shape)
    changes = {
        name: movement(
            network, structures, structures.transformed(np.array([matrix] * len(structures)))
        )
        for name, matrix in transformations(axis, spin).items()
    }
    assert not [change for change in changes.values() if tolerance <= change < 100 * tolerance]
    return {name for name, change in changes.items() if change < tolerance}


@pytest.mark.parametrize(("kind", "axis"), [("molecules", "z"), ("crystals", "x"), ("clouds", "y")])
@pytest.mark.parametrize("group", GROUPS)
def test_irreps_models_respect_their_group_and_no_other_transformation(group, kind, axis):
    assert respected(IRREPS, "equivariant", group, DATA[kind], axis) == RESPECTED[group]
    with_reflections = RESPECTED[group.removeprefix("S")]
    assert respected(IRREPS, "invariant", group, DATA[kind], axis) == with_reflections


@pytest.mark.parametrize("axis", "xyz")
def test_rapidash_about_an_axis_respects_the_rotations_of_its_grid(axis):
    structures = DATA["molecules"]
    assert respected(RAPIDASH, "invariant", "O2", structures, axis) == RESPECTED["O2"]
    on_grid = respected(RAPIDASH, "equivariant", "O2", structures, axis, np.pi / 4, 1e-6)
    assert on_grid == RESPECTED["O2"]


@pytest.mark.parametrize(
    "family", [IrrepsFamily(family="irreps"), RapidashFamily(family="rapidash")]
)
def test_sizes_match_across_groups(family):
    shape, largest = DataShape(ELEMENTS, extensive=True, mean_size=6.0), GROUPS["O3"]
    sizes = [
        family.count_parameters(
            Variant(name, group, group if name == "equivariant" else largest), shape
        )
        for name in VARIANTS
        for group in GROUPS.values()
    ]
    assert max(sizes) < 1.15 * min(sizes)
