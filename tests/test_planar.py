"""2D point sets, their vectors and tensors, and the groups of the plane."""

from dataclasses import replace

import h5py
import numpy as np
import pytest

import symsel
from symsel import Field
from symsel.core.errors import InputError
from symsel.data.builtin.letters import Letters
from symsel.spec.loading import dataset_from, spec_from
from symsel.symmetry.groups import Group
from symsel.testing import check_dataset
from tests.models.test_fields import built, with_inputs
from tests.samples import molecules

TINY = {"irreps": "6x0e + 4x1o", "layers": 2, "radial": 3, "features": 6}


def arrays(count=60):
    rng = np.random.default_rng(0)
    positions, velocities = rng.normal(size=(2, count, 5, 2))
    centred = positions - positions.mean(axis=1, keepdims=True)
    return {
        "positions": positions,
        "velocities": velocities,
        "later": positions + velocities / 3,
        "inertia": centred.mT @ centred,
        "drift": velocities.mean(axis=1),
        "size": np.square(centred).sum(axis=(1, 2)),
    }


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("planar") / "points.npz"
    np.savez(path, **arrays())
    return str(path)


def spec(file, **keys):
    return spec_from({"dataset": {"path": file, "targets": ["size"]}} | keys)


def flat(structures):
    return replace(structures, positions=structures.positions * [1, 1, 0], planar=True)


def planar_matrix(degrees, reflected):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) * [1, 1 - 2 * reflected, 1]


@pytest.mark.parametrize("shape", [(2,), (2, 2)])
@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("O2", {(90, 0), (45, 0), (17, 0), (0, 1), (45, 1)}),
        ("SO2", {(90, 0), (45, 0), (17, 0)}),
        ("D4", {(90, 0), (0, 1)}),
        ("C4", {(90, 0)}),
        ("D1", {(0, 1)}),
    ],
)
def test_a_network_has_exactly_its_group_of_the_plane(name, kept, shape):
    velocity = Field("velocity", type="vector", per_point=True, shape=(2,))
    structures = with_inputs(flat(molecules(8, sizes=(4, 6))), [velocity])
    target = Field("y", type="vector" if shape == (2,) else "tensor", shape=shape)
    model = built(target, structures, "equivariant", Group.named(name).in_plane())
    before, found = target.as_stored(model.predict(structures)), set()
    for element in [(90, 0), (45, 0), (17, 0), (0, 1), (45, 1)]:
        matrix = planar_matrix(*element)
        after = model.predict(structures.transformed(np.tile(matrix, (8, 1, 1))))
        expected = before @ matrix[:2, :2].T
        expected = expected if shape == (2,) else matrix[:2, :2] @ expected
        found |= {element} if np.abs(target.as_stored(after) - expected).max() < 1e-10 else set()
    assert found == kept


@pytest.mark.parametrize(("symmetric", "freedom"), [(False, 4), (True, 3)])
def test_a_planar_tensor_has_an_orthonormal_basis(symmetric, freedom):
    basis = Field("", type="tensor", shape=(2, 2), symmetric=symmetric).basis
    assert basis.T @ basis == pytest.approx(np.eye(freedom))


def test_the_default_group_is_o2(file):
    assert [group.name for group in spec(file).groups] == ["O2"]


def test_a_dihedral_group_has_mirror_lines_and_keeps_its_name(file):
    loaded = spec(file, group="D3")
    assert Group.named("C3v").contains(loaded.groups[0])
    assert spec(file, group=loaded.resolved()["group"]).groups == loaded.groups


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"group": "SO3"}, "SO3 is no group of the plane; choose O2, SO2, Cn or Dn"),
        ({"group": "D4h", "models": {"a": None}}, r"^[^\n]*D4h is no group of the plane[^\n]*$"),
        ({"axis": "x"}, "2D data rotates within its plane"),
    ],
)
def test_what_would_leave_the_plane_is_refused(file, keys, message):
    with pytest.raises(InputError, match=message):
        spec(file, **keys)


def test_two_numbers_are_never_taken_for_scalars(file):
    [(_, message)] = dataset_from({"path": file, "targets": ["drift"]}).errors()
    assert "how they rotate is not known; add 'type: vector'" in message


def test_3d_data_has_no_vector_of_two_components(tmp_path):
    data = arrays()
    data["positions"] = np.pad(data["positions"], [(0, 0), (0, 0), (0, 1)])
    np.savez(tmp_path / "a.npz", **data)
    asked = {"path": str(tmp_path / "a.npz"), "targets": [{"drift": {"type": "vector"}}]}
    [(_, message)] = dataset_from(asked).errors()
    assert "needs 3 numbers, since the positions are 3D" in message


def test_hdf5_with_names_of_its_own_and_given_splits_is_planar(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as stream:
        for split, count in (("train", 40), ("test", 12)):
            stream[f"X_{split}"] = arrays(count)["positions"] * count
            stream[f"y_{split}"] = arrays(count)["size"]
    contents = dataset_from({"path": str(tmp_path / "a.h5"), "targets": ["y"]}).contents
    assert (contents.structures.planar, len(contents.official["test"])) == (True, 12)


def test_a_cell_in_2d_repeats_within_the_plane(tmp_path):
    np.savez(tmp_path / "a.npz", **arrays(), cell=[[9.0, 0], [1, 8]], pbc=[True, True])
    cells = dataset_from({"path": str(tmp_path / "a.npz")}).contents.structures.cells
    assert cells[0].tolist() == [[9, 0, 0], [1, 8, 0], [0, 0, 0]]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    targets = [{"later": {"type": "position"}}, {"inertia": {"type": "tensor"}}]
    values = {
        "dataset": {"targets": targets, "inputs": ["velocities"], "rotate": "SO2"},
        "group": "D4",
        "model": TINY,
        "variants": ["equivariant", "augment"],
        "training": {"epochs": 1},
        "criteria": ["calibration", "conformal", "heldout_evidence", "laplace", "symmetry"],
    }
    out = tmp_path_factory.mktemp("study")
    return symsel.run(values, data=arrays(), out=out, jobs=1, quiet=True)


@pytest.mark.parametrize("target", ["later", "inertia"])
def test_predictions_have_the_labels_own_shape(study, target):
    predictor = symsel.load_model(study, "equivariant", target=target)
    assert predictor.predict(arrays(7)).shape == arrays(7)[target].shape


def test_every_criterion_scores_planar_targets(study):
    assert study.failures == 0


def test_a_planar_model_refuses_3d_positions(study):
    with pytest.raises(InputError, match="trained on 2D positions, and these are 3D"):
        symsel.load_model(study, "augment", target="later").predict(np.eye(3))


def test_letters_keep_the_contract_of_a_data_set():
    check_dataset(Letters(name="letters", points=12))
