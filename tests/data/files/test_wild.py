"""Real files, against the values that their sources give."""

import numpy as np
import pytest

from symsel import read


@pytest.fixture
def wild(data_folder):
    return lambda name, **options: read(data_folder / "wild" / name, **options)


@pytest.mark.parametrize(
    ("name", "atoms", "key", "first", "last", "mean"),
    [
        ("qm9_reduced_100.xyz", 1001, "mu", 0, 1.8159, 1.953003),
        ("qm9_reduced_100.xyz", 1001, "epsHOMO", -0.3877, -0.2573, -0.26805),
        (
            "ethanol_reduced_100.xyz",
            900,
            "energy",
            -97079.92222178938,
            -97078.09991335492,
            -97076.149292,
        ),
        ("carbon_reduced_100.xyz", 400, "energy", -632.106478, -632.952494, -632.322846),
        ("ethanol_snip.xyz", 27, "energy", -97208.40600498248, -97208.041987903, -97208.274766),
        ("dsgdb9nsd_000212.xyz", 13, "homo", -0.2006, -0.2006, -0.2006),
        ("dsgdb9nsd_000004.xyz", 4, "Cv", 8.574, 8.574, 8.574),
    ],
)
def test_xyz(wild, name, atoms, key, first, last, mean):
    found = wild(name)
    assert found.structures.sizes.sum() == atoms
    assert found.structures.is_periodic == name.startswith("carbon")
    assert (found[key][0], found[key][-1]) == (first, last)
    assert found[key].mean() == pytest.approx(mean, abs=1e-6)


def test_a_mathematica_exponent(wild):
    first = wild("dsgdb9nsd_000212.xyz").structures.positions[0]
    assert first.tolist() == [2.1997e-6, 1.4462618059, 0.0098312216]


def test_clusters_beside_isolated_atoms(wild):
    found = wild("solvent_xtb_train_20.xyz")
    assert (len(found.structures), found.structures.sizes.sum()) == (23 - 5, 518 - 5)
    assert not found.structures.is_periodic
    assert found["energy_xtb"][-1] == -643.9985696955365
    assert found.isolated["energy_xtb"][1] == -10.707211383396714


def test_sdf_with_its_table(wild):
    found = wild("qm9_mini.sdf")
    assert found.structures.sizes.tolist()[:8] == [5, 4, 3, 4, 3, 4, 8, 6]
    assert found.structures.ids.tolist() == [f"gdb_{number}" for number in range(1, 22)]
    second = [found[key][1] for key in ("mu", "alpha", "homo", "lumo", "cv")]
    assert second == [1.6256, 9.46, -0.257, 0.0829, 6.316]


def test_a_binary_mesh(wild):
    points = wild("fuze.ply", points=20_000).structures.positions
    assert points.min(axis=0) == pytest.approx([-0.036391, -0.036711, 0.004016], abs=1e-3)
    assert points.max(axis=0) == pytest.approx([0.036221, 0.036803, 0.219144], abs=1e-3)


def test_an_xyz_that_is_a_scan(wild):
    scan = wild("points_agisoft.xyz").structures
    assert (scan.is_cloud, scan.sizes.tolist()) == (True, [100])
    assert scan.positions[0].tolist() == [665187.522077, 5648349.895035, 241.767693]
    assert np.ptp(scan.centred().positions, axis=0) == pytest.approx([16.5, 41.4, 12.39], abs=0.01)
