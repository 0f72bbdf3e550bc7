"""Classification and the paper's own specs, through the command."""

import pytest

from tests.samples import write_modelnet

SHAPES = """\
dataset: {name: modelnet40, path: shapes, points: 48, rotate: SO3}
model: {irreps: 8x0e + 4x1o + 2x2e, layers: 2, features: 8, samples: [8, 2]}
variants: [equivariant, plain]
training: {epochs: 15, batch_size: 15}
criteria: [calibration, conformal, laplace]
"""


def test_classes_go_through_the_whole_pipeline(fresh):
    write_modelnet(fresh.folder / "shapes")
    (fresh.folder / "spec.yaml").write_text(SHAPES)
    assert "commonest class" in " ".join(fresh.run().stdout.split())
    report = fresh.report()
    values = {
        row["score"]: row["value"]
        for row in report["scores"]
        if row["model"] == "equivariant" and row["split"] != "val"
    }
    assert values["accuracy"] > 0.8
    assert values.keys() >= {
        "balanced_accuracy",
        "nll",
        "brier",
        "ece",
        "set_size",
        "empty_rate",
        "log_marglik",
    }
    assert report["recommended"][0]["by"] == "accuracy"
    for form, start in {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}.items():
        files = fresh.symsel("figures", "--format", form).stdout.splitlines()
        assert len(files) == 5
        assert all((fresh.folder / file).read_bytes().startswith(start) for file in files)


@pytest.mark.parametrize("name", ["qm9", "modelnet40", "modelnet40-rotated"])
def test_a_full_size_spec_trains_and_scores_when_shrunk_in_data_and_epochs(fresh, name):
    (fresh.folder / "spec.yaml").write_text(fresh.symsel("init", f"paper/{name}").stdout)
    shapes = write_modelnet(fresh.folder / "shapes", counts=(12, 3), points=1024)
    data = "dataset.targets=homo" if name == "qm9" else f"dataset.path={shapes}"
    fresh.run(data, "dataset.split={train: 8, val: 2, test: 2}", "training.epochs=1")
    report = fresh.report()
    evidences = [row["value"] for row in report["scores"] if row["score"] == "log_marglik"]
    assert len(evidences) == 4
    assert None not in evidences
    assert min(row["parameters"] for row in report["models"]) > 1_500_000
