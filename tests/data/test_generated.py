"""Generated labels have the symmetry that their names say, and no more."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from symsel.data.builtin import generated, generators
from symsel.data.builtin.generated import Generated
from symsel.symmetry.finite import includes
from symsel.symmetry.groups import Group
from symsel.testing import check_dataset

SPIN = Rotation.from_rotvec([0, 0, 2.0]).as_matrix()
TILT = Rotation.from_rotvec([2.0, 0, 0]).as_matrix()
REFLECTION = np.diag([1.0, -1, 1])
UNCHANGED_BY = {
    "O3": {"spin", "tilt", "reflection"},
    "SO3": {"spin", "tilt"},
    "O2": {"spin", "reflection"},
    "SO2": {"spin"},
    "none": set(),
    "broken": set(),
}


def read(generator, **options):
    return Generated(name="generated", generator=generator, noise=0, **options).read()


@pytest.mark.parametrize("generator", generators.GENERATORS)
def test_each_target_has_exactly_its_group(generator, monkeypatch):
    before, (grow, measure) = read(generator), generators.GENERATORS[generator]
    found = {target: set() for target in UNCHANGED_BY}
    for name, matrix in {"spin": SPIN, "tilt": TILT, "reflection": REFLECTION}.items():
        moved = grow, lambda elements, positions, m=matrix: measure(elements, positions @ m.T)
        monkeypatch.setitem(generators.GENERATORS, generator, moved)
        after = read(generator)
        for target in UNCHANGED_BY:
            change = np.std(after[target] - before[target])
            assert change < 1e-9 or change > 0.1
            found[target] |= {name} if change < 1e-9 else set()
    assert found == UNCHANGED_BY


@pytest.mark.parametrize("generator", generators.GENERATORS)
@pytest.mark.parametrize("target", generated.POINT_GROUPS)
def test_each_point_groups_target_has_no_larger_group(generator, target):
    grow, measure = generators.GENERATORS[generator]
    elements, positions = grow(12, np.random.default_rng(0))
    larger = [Group.named(name).elements for name in ("Oh", "D12h", "D16h", "Ih")]
    matrices = np.concatenate([*larger, [SPIN, TILT]])
    moved = np.concatenate([positions @ matrix.T for matrix in matrices])
    sample = measure(np.tile(elements, (len(matrices), 1)), moved)
    labels = generated.with_point_groups(sample)[target].reshape(len(matrices), -1)
    unchanged = np.abs(labels - labels[0]).max(axis=1) < 1e-9
    own = Group.named(target).elements
    assert unchanged.tolist() == [includes(own, matrix[None]) for matrix in matrices]


@pytest.mark.parametrize("generator", generators.GENERATORS)
def test_the_contract_of_a_data_set_holds(generator):
    check_dataset(Generated(name="generated", generator=generator))


def test_the_dial_runs_from_the_whole_group_to_none_of_it():
    shares = []
    for dial in (0, 0.6, 1):
        contents = read("tetrads", dial=dial)
        shares.append(np.corrcoef(contents["O3"], contents["broken"])[0, 1])
    assert shares == pytest.approx([1, 0.8, 0], abs=0.03)


def test_the_structures_stand_about_the_axis_that_is_asked_for():
    upright, tilted = read("tetrads"), read("tetrads", axis=[0, 3, 4])
    heights = tilted.structures.positions @ [0, 0.6, 0.8]
    assert heights == pytest.approx(upright.structures.positions[:, 2])


def test_rotate_follows_a_tilted_axis():
    plain, rotated = (
        Generated(name="generated", axis=[0, 3, 4], rotate=rotate, split={"train": 20})
        .problem("O2")
        .structures["train"]
        for rotate in ("none", "SO2")
    )
    shifts = rotated.positions - plain.positions
    assert np.abs(shifts @ [0, 3, 4]).max() < 1e-12 < 1 < np.abs(shifts).max()
