"""Trained models on new structures: what adds up, what is refused, and what is written."""

import csv
import io
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms
from typer.testing import CliRunner

import symsel
from symsel import Field
from symsel.api.predicting import as_text
from symsel.api.predictor import Predictor
from symsel.cli import app
from symsel.data.domain import Domain
from symsel.data.files.formats import ReadOptions
from symsel.data.files.given import read_given
from symsel.data.files.memory import as_paths
from symsel.execution.plan import expand
from symsel.spec.loading import spec_from
from symsel.training.loop import train

SMALL = {"irreps": "6x0e + 3x1o", "layers": 2, "radial": 4, "features": 8}
RAPIDASH = {"family": "rapidash", "channels": 6, "layers": 1, "basis": 5, "basis_hidden": 5}
LONE = {"H": -13.5, "O": -2040.25, "F": -2713.0}


def planned(data, *, model=SMALL, variant="equivariant", epochs=1, **dataset):
    spec = {"dataset": {"path": as_paths(data), **dataset}, "model": model, "variants": [variant]}
    return expand(spec_from(spec | {"training": {"epochs": epochs, "batch_size": 10}}))


def trained(data, **options):
    """In this process, which is quicker than a run."""
    plan = planned(data, **options)
    [problem] = plan.problems.values()
    model, _ = train(plan.runs[0], problem)
    return Predictor("mine", problem.target, model, Domain.of(problem), ReadOptions())


def shaken(atoms, count=40, seed=0):
    rng, frames = np.random.default_rng(seed), []
    for _ in range(count):
        frames.append(atoms.copy())
        frames[-1].positions += (moves := rng.normal(0, 0.08, (len(atoms), 3)))
        bonded = sum(LONE.get(symbol, -50) - 3 for symbol in atoms.symbols)
        frames[-1].info["energy"] = bonded + np.sum(moves**2)
    return frames


def lone_atoms():
    return [
        Atoms(name, info={"energy": value, "config_type": "IsolatedAtom"})
        for name, value in LONE.items()
    ]


WATER = Atoms("OH2", [[0, 0, 0], [0.96, 0, 0], [-0.24, 0.93, 0]])
PEROXIDE = Atoms("O2H2", [[0, 0, 0], [1.45, 0, 0], [-0.2, 0.9, 0], [1.65, 0, 0.9]])
SALT = Atoms("NaCl", [[0, 0, 0], [1.7, 1.7, 1.7]], cell=[3.4] * 3, pbc=True)


def beside(one, other):
    far = other.copy()
    far.translate([60, 0, 0])
    return one + far


@pytest.mark.parametrize("model", [SMALL, RAPIDASH], ids=["irreps", "rapidash"])
@pytest.mark.parametrize("variant", ["equivariant", "plain"])
def test_a_supercell_or_a_distant_copy_multiplies_an_extensive_prediction(model, variant):
    for atoms, larger, factor in ((SALT, SALT * 2, 8), (WATER, beside(WATER, WATER), 2)):
        one, many = trained(shaken(atoms), model=model, variant=variant).predict([atoms, larger])
        assert many == pytest.approx(factor * one, abs=1e-4)


def test_given_isolated_atoms_come_out_as_given():
    model = trained(lone_atoms() + shaken(WATER))
    assert model.predict([Atoms(name) for name in LONE]).tolist() == list(LONE.values())
    alone, with_atom = model.predict([WATER, beside(WATER, Atoms("F"))])
    assert with_atom - alone == pytest.approx(LONE["F"], abs=1e-5)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (PEROXIDE, "do not determine each element's share"),
        (Atoms("H"), "training had no lone atom"),
    ],
)
def test_a_share_that_training_cannot_determine_is_refused(structure, message):
    with pytest.raises(symsel.InputError, match=message):
        trained(shaken(WATER)).predict(structure)


def test_such_a_held_out_structure_is_not_scored():
    data = {"train": shaken(WATER), "test": shaken(WATER, 5, 1) + shaken(PEROXIDE, 2)}
    plan = planned(data)
    assert len(plan.problems["energy"].structures["test"]) == 5
    assert "cannot be scored on 'energy'" in " ".join(plan.manifest().notes)


def test_one_size_cannot_show_whether_a_target_is_extensive():
    frames = shaken(SALT)
    for atoms in frames:
        atoms.info = {"y": atoms.info["energy"]}
    with pytest.raises(symsel.InputError, match="cannot show whether y grows with size"):
        trained(frames).predict(SALT * 2)


@pytest.mark.parametrize("factor", [1e-3, 0.1, 10, 1e3])
def test_structures_far_outside_the_training_scale_are_refused(factor):
    clouds = np.random.default_rng(0).normal(size=(30, 20, 3))
    shapes = trained({"positions": clouds, "y": clouds.std((1, 2))})
    scaled = Atoms("OH2", WATER.positions * factor)
    for model, given in (
        (shapes, clouds[0] * factor),
        (trained(lone_atoms() + shaken(WATER)), scaled),
    ):
        with pytest.raises(symsel.InputError, match="check the unit of length"):
            model.predict(given)


def blobs(count, points, seed=0):
    """Two balls of unlike sizes, in a random direction from each other."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=(count, points))
    apart = rng.normal(size=(count, 1, 3))
    apart *= 4 / np.linalg.norm(apart, axis=2, keepdims=True)
    spread = np.where(labels, 0.7, 0.15)[..., None]
    return labels[..., None] * apart + spread * rng.normal(size=(count, points, 3)), np.array(
        ["tight", "loose"]
    )[labels]


def test_a_larger_cloud_gets_a_class_for_every_point_in_the_users_order():
    clouds, labels = blobs(40, 100)
    model = trained({"positions": clouds, "ball": labels}, targets="ball", points=80, epochs=10)
    clouds, labels = blobs(3, 300, seed=1)
    assert np.mean(model.predict(clouds) == labels) > 0.95
    assert model.probabilities(clouds).shape == (3, 300, 2)


@pytest.mark.parametrize("variant", ["invariant", "equivariant", "augment", "plain"])
def test_every_variant_learns_a_vector_from_an_input_with_labels_missing(variant):
    rng = np.random.default_rng(0)
    positions, velocities = rng.normal(size=(2, 100, 4, 3))
    later = positions + velocities
    given = np.where(rng.random((100, 4, 1)) < 0.3, np.nan, later)
    data = {"positions": positions, "velocities": velocities}
    options = {"targets": [{"later": {"type": "position"}}], "inputs": "velocities"}
    model = trained(data | {"later": given}, variant=variant, epochs=12, **options)
    assert np.abs(model.predict(data) - later).mean() < 0.35 * np.abs(velocities).mean()
    with pytest.raises(symsel.InputError, match="needs the input 'velocities'"):
        model.predict({"positions": positions})


def test_training_does_not_depend_on_the_frame_of_the_data():
    rng = np.random.default_rng(0)
    positions, alpha = rng.normal(size=(40, 4, 3)), rng.normal(size=(40, 3, 3))
    frame = -np.linalg.qr(rng.normal(size=(3, 3)))[0]

    def predicted(matrix):
        data = {
            "positions": positions @ matrix.T,
            "numbers": [1, 6, 6, 8],
            "alpha": matrix @ alpha @ matrix.T,
        }
        return trained(data, targets=[{"alpha": {"type": "tensor"}}], epochs=2).predict(data)

    assert predicted(frame) == pytest.approx(frame @ predicted(np.eye(3)) @ frame.T, abs=1e-3)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("typed"), shaken(WATER, 20) + shaken(PEROXIDE, 20)
    for atoms in frames:
        atoms.arrays["q"] = np.linalg.norm(atoms.positions - atoms.positions.mean(0), axis=1)
        atoms.info |= {"dipole": atoms.arrays["q"] @ atoms.positions, "remark": "=1 + 1"}
    spec = {"dataset": {"targets": ["dipole", "q"]}, "model": SMALL, "variants": ["equivariant"]}
    symsel.run(spec | {"training": {"epochs": 2}}, data=frames, out=folder / "study", quiet=True)
    ase.io.write(folder / "new.xyz", frames[18:22])
    return folder


def command(study, *more):
    arguments = ["predict", str(study / "study"), str(study / "new.xyz"), "--model", "equivariant"]
    result = CliRunner().invoke(app, [*arguments, *more])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_predict_writes_every_target_beside_the_structures(study):
    frames = ase.io.read(io.StringIO(command(study)), ":", "extxyz")
    dipoles, charges = (
        symsel.load_model(study / "study", "equivariant", target=name).predict(study / "new.xyz")
        for name in ("dipole", "q")
    )
    assert [atoms.get_chemical_formula() for atoms in frames] == ["H2O", "H2O", "H2O2", "H2O2"]
    assert np.array([atoms.info["predicted_dipole"] for atoms in frames]) == pytest.approx(dipoles)
    assert frames[2].arrays["predicted_q"] == pytest.approx(charges[2], abs=1e-7)
    assert frames[0].info["remark"] == "=1 + 1"


def test_predict_writes_a_table_with_a_row_for_each_structure_or_point(study):
    command(study, "--target", "dipole", "--output", str(study / "out.csv"))
    rows = list(csv.DictReader((study / "out.csv").open()))
    assert (len(rows), rows[0]["remark"]) == (4, "'=1 + 1")
    assert {"dipole_x", "predicted_dipole_z"} <= rows[0].keys()
    points = list(csv.DictReader(io.StringIO(command(study, "--format", "csv"))))
    assert [(row["point"], row["element"]) for row in points[2:4]] == [("3", "H"), ("1", "O")]


def test_compare_reads_the_table_that_predict_writes(study):
    table = study / "mine.csv"
    table.write_text(command(study, "--target", "q", "--format", "csv"))
    outcome = symsel.compare(table, criteria=["error"]).outcome("mine", "q")
    assert sum(len(split.targets) for split in outcome.held_out.values()) == 14


def test_a_plain_model_predicts_a_symmetric_tensor_for_symmetric_labels():
    positions = np.random.default_rng(0).normal(size=(30, 4, 3))
    data = {"positions": positions, "polarizability": positions.mT @ positions}
    predicted = trained(data, variant="plain").predict(data)
    assert predicted == pytest.approx(predicted.mT)


def test_a_voigt_stress_and_its_prediction_are_written_alike():
    fields = (Field(name, type="tensor", shape=(6,)) for name in ("stress", "predicted_stress"))
    contents = read_given(SALT, ReadOptions())
    text = as_text(replace(contents, labels=dict.fromkeys(fields, np.arange(6.0)[None])), "xyz")
    assert text.count('stress="0.0 5.0 4.0 5.0 1.0 3.0 4.0 3.0 2.0"') == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spin": np.ones(30)}, "'spin' was 0 throughout training"),
        ({"velocities": np.full((30, 4, 3), 100.0)}, "'velocities' lies far outside"),
    ],
)
def test_an_input_far_from_those_of_training_is_refused(change, message):
    positions, velocities = np.random.default_rng(0).normal(size=(2, 30, 4, 3))
    data = {"positions": positions, "velocities": velocities, "spin": np.zeros(30)}
    model = trained(data | {"y": positions.std((1, 2))}, targets="y", inputs=["spin", "velocities"])
    model.predict(data | {"velocities": 3 * velocities})
    with pytest.raises(symsel.InputError, match=message):
        model.predict(data | change)
