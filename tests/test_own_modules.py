"""The user's own modules through the commands."""

import shutil

import pytest
import torch

import symsel
from tests.models.test_modules import EXAMPLES
from tests.samples import molecules

MODELS = """\
models:
  PointNet: {module: pointnet.py:PointNet, options: {width: 8}}
  framed: {module: pointnet.py:PointNet, options: {width: 8}, symmetry: frames}
  broken: broken.py:Net
criteria: [error, heldout_evidence, laplace, network_laplace: {examples: 8}]
"""
BROKEN = """\
import pathlib
pathlib.Path("imported").touch()
class Net:
    def __init__(self, task, max_L=1):
        raise ValueError("no such luck")
"""


def test_modules_run_beside_variants_and_an_edit_trains_only_them_again(done):
    shutil.copy(EXAMPLES / "pointnet.py", done.folder)
    (done.folder / "broken.py").write_text(BROKEN)
    with (done.folder / "spec.yaml").open("a") as spec:
        spec.write(MODELS)
    stderr = done.run("models.broken.options.max_L=2", status=1).stderr
    assert "broken: Net(task, **options) raised ValueError: no such luck, at broken.py:5" in stderr

    (done.folder / "imported").unlink()
    rows = [row for row in done.report()["scores"] if row["split"] != "test"]
    assert not (done.folder / "imported").exists()
    errors = {row["model"]: row["value"] for row in rows if row["score"] == "symmetry_error"}
    assert errors["PointNet"] > 0.01 > errors["framed"] == errors["equivariant"] == 0
    assert len({row["criterion"] for row in rows if row["model"] == "framed"}) == 5

    structures = molecules(3, seed=5)
    assert symsel.load_model(done.study, "framed").predict(structures).shape == (3,)
    file = done.folder / "pointnet.py"
    file.write_text(file.read_text().replace("nn.SiLU()", "nn.ReLU()"))
    with pytest.raises(symsel.InputError, match="the code of PointNet has changed since framed"):
        symsel.load_model(done.study, "framed")
    original = f"{EXAMPLES / 'pointnet.py'}:PointNet"
    assert symsel.load_model(done.study, "framed", module=original).name == "framed"
    listed = symsel.dry_run(done.folder / "spec.yaml", out=done.study).splitlines()
    assert [line.split()[1] for line in listed if " done " in line] == ["invariant", "equivariant"]


def test_a_broken_module_does_not_keep_a_screen_from_dropping_others(fresh):
    (fresh.folder / "broken.py").write_text(BROKEN)
    changes = {
        "dataset": {
            "name": "generated",
            "targets": "O3",
            "split": {"train": 128, "val": 32, "test": 32},
        }
    }
    changes |= {"models.broken": "broken.py:Net", "training.epochs": 1, "draws": 2}
    result = symsel.run(
        fresh.folder / "spec.yaml", out=fresh.study, set=changes, best=1, quiet=True
    )
    assert result.to_dataframe().model.nunique() == 1
    assert result.failures == 1


def test_a_class_given_in_python_is_screened_trained_and_loaded(fresh):
    class Mine(torch.nn.Module):
        def __init__(self, task):
            super().__init__()
            self.layers = torch.nn.Sequential(
                torch.nn.Linear(3, 8), torch.nn.SiLU(), torch.nn.Linear(8, 1)
            )

        def forward(self, batch):
            return batch.pool(self.layers(batch.pos.square()))

    options = {
        "models": {"mine": Mine},
        "set": {"variants": ["invariant"], "draws": 2},
        "out": fresh.study,
        "quiet": True,
    }
    screened = symsel.screen(fresh.folder / "spec.yaml", **options)
    assert (screened.failures, set(screened.to_dataframe().model)) == (0, {"invariant", "mine"})
    result = symsel.run(fresh.folder / "spec.yaml", **options)
    test = result.outcome("mine")
    predicted = symsel.load_model(result, "mine").predict(test.structures("test"))
    assert predicted == pytest.approx(test.test.outputs[:, 0], abs=1e-5)
