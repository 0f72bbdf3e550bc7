"""Named test sets: each is scored, and none is part of a training."""

import json
from types import SimpleNamespace

import ase.io
import numpy as np
import pytest

import symsel
from symsel.store import Study
from tests.samples import gyration, labelled_frames, molecules


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Trained with one test set, which is then renamed and joined by another."""
    folder, structures = tmp_path_factory.mktemp("sets"), molecules(90)
    frames = labelled_frames(structures, y=gyration(structures))
    for name, part in {"train": frames[:60], "a": frames[60:72], "b": frames[72:]}.items():
        ase.io.write(folder / f"{name}.xyz", part)

    def run(**tests):
        files = {name: folder / f"{file}.xyz" for name, file in tests.items()}
        spec = {
            "dataset": {"path": {"train": folder / "train.xyz", "test": files}, "targets": "y"},
            "models": {"Small": {"irreps": "4x0e + 2x1o", "layers": 2}},
            "training": {"epochs": 1},
            "criteria": ["error"],
        }
        result = symsel.run(spec, out=folder / "study", device="cpu", quiet=True)
        return result, {f: f.stat().st_mtime_ns for f in folder.rglob("*.safetensors")}

    _, before = run(first="a")
    result, after = run(Hot="b", Cold="a")
    return SimpleNamespace(result=result, before=before, after=after, folder=folder / "study")


def test_adding_or_renaming_one_trains_nothing(study):
    assert (study.after, study.result.failures) == (study.before, 0)


@pytest.mark.parametrize(("name", "size"), [("Hot", 18), ("Cold", 12)])
def test_each_has_its_own_structures_predictions_and_score(study, name, size):
    outcome = study.result.outcome("Small", test_set=name)
    predicted = outcome.model().predict(outcome.structures("test"))
    rows = json.loads(study.result.report("json"))["scores"]
    [row] = (row for row in rows if (row["score"], row.get("test_set")) == ("mae", name))
    assert len(predicted) == size
    assert row["value"] == pytest.approx(np.abs(predicted - outcome.test.targets).mean(), rel=1e-5)


def test_validation_is_scored_once(study):
    manifest = Study(study.folder).manifest()
    scorings = manifest.scorings("y", manifest.score_keys["error"])
    scores = Study(study.folder).run(manifest.runs[0].id).scores_on_all(scorings)
    places = [(score.split, score.test_set) for score in scores if score.name == "mae"]
    assert places == [("train", ""), ("val", ""), ("test", "Hot"), ("test", "Cold")]


def test_one_of_several_must_be_named(study):
    with pytest.raises(symsel.InputError, match="several test sets; give one of Hot and Cold"):
        symsel.compare(study.folder)
    assert len(symsel.compare(study.folder, test_set="Hot").outcome("Small").test) == 18


def test_features_are_stored_in_single_precision(study):
    with np.load(next(study.folder.rglob("tests/*.npz"))) as arrays:
        assert arrays["features"].dtype == np.float32
