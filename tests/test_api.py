"""Own files to a trained model, and that model on new structures."""

import shutil

import ase.io
import numpy as np
import pytest
from ase import Atoms

import symsel
from tests.command import Workspace
from tests.samples import crystals, labelled_frames

SMALL = {"irreps": "8x0e + 4x1o", "layers": 2, "features": 8}
FAR = np.array([665_187.5, 5_648_349.9, 241.7])


def test_crystals_from_the_command_line_to_predictions(tmp_path):
    structures = crystals(120)
    energies = -97_000 + structures.sizes**2 / np.linalg.det(structures.cells)
    ase.io.write(tmp_path / "cells.xyz", labelled_frames(structures, energy=energies))
    workspace = Workspace(tmp_path)
    (tmp_path / "spec.yaml").write_text(workspace.symsel("init", "--from", "cells.xyz").stdout)
    done = workspace.run("seeds=[0]", "variants=[invariant, augment]", "training.epochs=20")
    assert "Neighbours: cut-off" in done.stderr
    study = shutil.move(tmp_path / "runs" / "cells", tmp_path / "elsewhere")
    frames = ase.io.read(tmp_path / "cells.xyz", ":")
    (tmp_path / "cells.xyz").unlink()

    model, stored = symsel.load_model(study, "augment"), symsel.compare(study).outcome("augment")
    held_out = [frames[int(name.partition(":")[2]) - 1] for name in stored.test.ids]
    assert model.predict(held_out) == pytest.approx(stored.test.outputs[:, 0], rel=0, abs=1e-5)
    with pytest.raises(symsel.InputError, match="trained on nothing with Au"):
        model.predict(Atoms("Au"))


def test_far_off_shapes_in_class_folders_from_python(tmp_path):
    rng = np.random.default_rng(0)

    def shape(name, scale=1.0):
        extents = {"ball": [1, 1, 1], "rod": [0.1, 0.1, 1]}[name]
        return FAR + scale * rng.normal(size=(rng.integers(40, 60), 3)) * extents

    for name in ("ball", "rod"):
        (tmp_path / "shapes" / name).mkdir(parents=True)
        for number in range(50):
            np.savetxt(tmp_path / "shapes" / name / f"{number}.xyz", shape(name, 1.1**number))
    spec = {"dataset": {"path": tmp_path / "shapes"}, "model": SMALL, "variants": ["invariant"]}
    changes = {"training": {"epochs": 20, "batch_size": 8}, "dataset.split.val": 0.2}
    result = symsel.run(spec, out=tmp_path / "study", set=changes, device="cpu", quiet=True)
    assert result.recommended == {"class": "invariant"}
    model, names = symsel.load_model(result), ["ball", "rod", "rod", "ball"]
    assert model.predict([shape(name, 0.01) for name in names]).tolist() == names
    assert model.probabilities(tmp_path / "shapes" / "rod")[:, 1].mean() > 0.8
    assert len(result.outcome("invariant").structures("train")) == 70


def test_a_saved_outcome_is_a_prediction_file(done):
    outcome = symsel.compare(done.study).outcome("invariant")
    outcome.save(done.folder / "copy.npz")
    frame = symsel.compare(done.study, done.folder / "copy.npz").to_dataframe()
    copy, original = (frame[frame.model == name].value for name in ("copy", "invariant"))
    assert copy.tolist() == pytest.approx(original.tolist())
