"""`symsel screen`, and training only its best."""

import json
from pathlib import Path

import numpy as np
import pytest

import symsel
from tests import pooled
from tests.samples import gyration, write_modelnet, write_tiny_spec

WHICH_GROUP = Path(__file__).parents[2] / "specs" / "which-group.yaml"
PLUGINS = """
class Spread(Criterion):
    needs_training = False
    def score(self, outcome):
        size = outcome.shared("size", lambda: print("worked") or outcome.parameters)
        yield Score("spread", outcome.train.residuals.std() * size, better="lower", split="train")

class Peek(Criterion):
    needs_training = False
    def score(self, outcome):
        outcome.structures("val") if outcome.seed else outcome.test
"""


def screened(workspace, *overrides, status=0):
    flags = [word for override in overrides for word in ("--set", override)]
    done = workspace.symsel("screen", "spec.yaml", "--format", "json", *flags, status=status)
    return json.loads(done.stdout), done.stderr


def test_it_names_the_true_group_of_each_generated_target(tmp_path):
    result = symsel.screen(WHICH_GROUP, out=tmp_path, quiet=True)
    named = {
        target: model.partition("/")[2] or "none" for target, model in result.recommended.items()
    }
    assert named == {group: group for group in ("O3", "SO3", "O2", "SO2", "none")}
    assert not any(tmp_path.rglob("*.safetensors"))
    assert result.report("html").count("<img") == 2 * 5


def test_it_lives_beside_a_training_and_keeps_its_best_for_one(fresh):
    report, _ = screened(fresh, "criteria.prior_evidence.examples=100")
    assert "3 draws of 100 of the 120 training examples" in report["summary"]
    assert fresh.report("runs/tiny") == fresh.report() == report
    assert set(fresh.states().values()) == {"done"}
    [best] = (row["model"] for row in report["recommended"])
    options = ("--best", "1", "--set", "criteria.prior_evidence.examples=100")
    said = fresh.symsel("run", "spec.yaml", *options, "--set", "training.epochs=2").stderr
    trained = fresh.report("runs/tiny")
    assert ("already screened" in said, [row["model"] for row in trained["models"]]) == (
        True,
        [best],
    )
    assert "the screen left out" in trained["notes"][-1]
    assert fresh.report("runs/tiny/screen")["scores"] == report["scores"]


def test_it_reads_no_held_out_label(tmp_path):
    def screen(labels):
        folder = tmp_path / labels.__name__
        folder.mkdir()
        return symsel.screen(write_tiny_spec(folder, labels), out=folder, quiet=True)

    def garbled(structures):
        return np.where(np.isin(structures.ids, train), gyration(structures), -5.0)

    honest = screen(gyration)
    train = honest.outcome("invariant").train.ids
    assert screen(garbled).report("json") == honest.report("json")


def test_on_noise_it_says_that_it_cannot_tell_and_drops_nothing(fresh):
    write_tiny_spec(fresh.folder, lambda _: np.random.default_rng(0).normal(size=200))
    [advice] = screened(fresh)[0]["recommended"]
    assert (advice["model"], "cannot tell" in advice["note"]) == (None, True)
    assert "2 to train" in fresh.symsel("run", "spec.yaml", "--best", "1").stderr


def test_plugins_share_work_between_targets_and_cannot_peek(fresh):
    fresh.install(PLUGINS, spread="Spread", peek="Peek")
    changes = "criteria=[laplace, spread, peek]", "dataset.targets=[mu, alpha]"
    report, said = screened(fresh, *changes, status=1)
    assert {row["criterion"] for row in report["scores"]} == {"prior_evidence", "spread"}
    assert said.count("worked") == 2 * 3
    assert [gap["note"].count("it needs the held-out splits") for gap in report["gaps"]] == [1, 1]


def test_a_strangers_family_is_screened(fresh):
    fresh.install(Path(pooled.__file__).read_text(), "families", pooled="Pooled")
    report, _ = screened(fresh, "model=pooled", "variants=[invariant, augment, plain]")
    gains = [row["value"] for row in report["scores"] if row["score"] == "gain_over_noise"]
    assert (len(gains), min(gains) > 0.1) == (3, True)
    changes = "--set", "model=pooled", "--set", "group=SO2"
    assert "supports O3, not SO2" in fresh.symsel("screen", "spec.yaml", *changes, status=2).stderr


@pytest.mark.parametrize(
    "model",
    [
        {"irreps": "8x0e + 4x1o", "layers": 2},
        {"family": "rapidash", "channels": 8, "layers": 3, "basis": 8},
    ],
    ids=["irreps", "rapidash"],
)
def test_classes_of_clouds_are_screened_about_their_axis(tmp_path, model):
    data = {"name": "modelnet40", "path": str(write_modelnet(tmp_path / "shapes")), "points": 48}
    spec = {"dataset": data | {"classes": ["rod", "disc"]}, "group": ["O3", "O2"], "axis": "y"}
    result = symsel.screen(spec | {"model": model, "draws": 2}, out=tmp_path / "out", quiet=True)
    gains = result.to_dataframe().query("score == 'gain_over_noise'")
    assert (len(gains), gains.value.max() > 0.3) == (7, True)
    outcome = result.outcome("equivariant/O2")
    assert (outcome.group.axis, outcome.class_names) == ("y", ("disc", "rod"))
