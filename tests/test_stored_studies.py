"""Every released format opens, whole. The studies here are never edited or made again."""

import json
import shutil
from pathlib import Path

import ase.io
import numpy as np
import pytest

import symsel
from tests.command import Workspace

STUDIES = Path(__file__).parent / "studies"


@pytest.fixture(params=sorted(folder.name for folder in STUDIES.iterdir()))
def kept(request, tmp_path):
    return Workspace(shutil.copytree(STUDIES / request.param, tmp_path / "moved"))


@pytest.mark.parametrize(
    ("folder", "report", "scores", "figure"),
    [
        ("study", "report.json", 50, "learning-curves"),
        ("study/screen", "screen.json", 10, "screen.png"),
    ],
)
def test_its_report_still_holds_all_that_it_did(kept, folder, report, scores, figure):
    (kept.folder / "molecules.xyz").unlink()
    then, now = json.loads((kept.folder / report).read_text()), kept.report(folder)
    assert (len(then["scores"]) > scores, now["gaps"]) == (True, [])
    for part in ("scores", "recommended", "reference", "agreement", "models"):
        for old, new in zip(then[part], now[part], strict=True):
            # Ties have widened to allow for few examples, and equal scores have no τ-b.
            changed = {"tied"} if part == "scores" and new["tied"] else set()
            if old.get("rank_agreement") == 0 and new["rank_agreement"] is None:
                changed.add("rank_agreement")
            for key in old.keys() - {"note", *changed}:
                assert new[key] == pytest.approx(old[key])
    assert "4 done" in kept.symsel("status", "study").stdout
    assert figure in kept.symsel("figures", folder).stdout


def test_a_run_into_the_first_format_sets_its_results_aside(tmp_path):
    kept = shutil.copytree(STUDIES / "format-1", tmp_path / "moved")
    study, before = kept / "study", symsel.open_study(kept / "study").report("csv")
    changes = {"variants": "plain", "dataset.targets": "kind", "training.epochs": 1}
    result = symsel.run(kept / "spec.yaml", out=study, set=changes, device="cpu", quiet=True)
    assert result.failures == 0
    assert symsel.open_study(study / "format-1").report("csv") == before


@pytest.mark.parametrize("target", ["size", "kind"])
@pytest.mark.parametrize("name", ["equivariant", "plain"])
def test_its_models_still_give_their_stored_outputs(kept, target, name):
    study, frames = kept.folder / "study", ase.io.read(kept.folder / "molecules.xyz", ":")
    stored = symsel.compare(study, target=target, criteria="error").outcome(name).test
    held_out = [frames[int(each.partition(":")[2]) - 1] for each in stored.ids]
    model = symsel.load_model(study, name, target=target)
    if target == "kind":
        expected = np.exp(stored.log_probabilities)
        assert model.probabilities(held_out) == pytest.approx(expected, abs=1e-4)
    else:
        assert model.predict(held_out) == pytest.approx(stored.outputs[:, 0], abs=1e-4)
