import json
from importlib.metadata import version

import numpy as np
import pytest


def test_a_run_ends_with_the_comparison_that_report_prints_again(first_run):
    workspace, result = first_run
    assert result.stdout == workspace.symsel("report").stdout
    assert workspace.report()["recommended"][0]["note"][:40] in " ".join(result.stdout.split())
    assert "2 runs, 2 to train" in result.stderr
    assert "[2/2]" in result.stderr


def test_the_json_report_agrees_with_the_stored_predictions(done):
    report = done.report()
    manifest = json.loads((done.study / "study.json").read_text())
    assert manifest["spec"]["training"]["learning_rate"] > 0
    assert manifest["versions"]["e3nn"] == version("e3nn")
    errors = {}
    for run in manifest["runs"]:
        with np.load(done.study / "runs" / run["id"] / "outcome.npz") as arrays:
            errors[run["model"]] = np.abs(arrays["val_outputs"] - arrays["val_targets"]).ravel()
    best = min(errors, key=lambda model: errors[model].mean())
    rows = [row for row in report["scores"] if (row["score"], row["split"]) == ("mae", "val")]
    for row in rows:
        own = errors[row["model"]]
        assert (row["value"], row["stderr"]) == pytest.approx(
            (own.mean(), own.std(ddof=1) / 40**0.5)
        )
        assert (row["unit"], row["better"], row["preferred"]) == (
            "D",
            "lower",
            row["model"] == best,
        )
    [chosen] = report["recommended"]
    tied = [row["model"] for row in rows if row["tied"]]
    assert (
        chosen.items() >= {"model": best, "by": "mae", "split": "val", "provisional": True}.items()
    )
    assert chosen["tied"] == tied
    assert {row["model"] for row in report["reference"]} == {"per-element fit"}


@pytest.mark.parametrize(
    "command", ["--help", "plugins", "report", "run spec.yaml", "run spec.yaml --dry-run"]
)
def test_commands_that_train_nothing_do_not_import_torch(done, command):
    result = done.symsel(*command.split(), environment={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "symsel.cli" in imported
    assert not imported & {"torch", "e3nn"}


def test_a_dry_run_lists_what_is_missing_and_changes_nothing(done):
    before = {file: file.stat().st_mtime_ns for file in done.study.rglob("*")}
    listed = done.symsel("run", "spec.yaml", "--dry-run", "--set", "seeds=[0, 1]").stdout
    assert "4 runs, 2 to train, 2 already done" in listed
    assert before == {file: file.stat().st_mtime_ns for file in done.study.rglob("*")}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run absent.yaml", "absent.yaml: cannot read the spec"),
        ("run spec.yaml --set trainig.epochs=1", "did you mean 'training'?"),
        ("run spec.yaml --out molecules.csv", "is a file"),
        ("run spec.yaml --set seeds=[5] --device tpu", "no such device"),
        ("report absent", "does not exist"),
        ("report --by rsme", "did you mean 'rmse'?"),
        ("init qm8", "did you mean 'qm9'?"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_and_leaves_the_study(done, command, message):
    before = (done.study / "study.json").read_bytes()
    result = done.symsel(*command.split(), status=2)
    [line] = result.stderr.splitlines()
    assert message in line
    assert not result.stdout
    assert (done.study / "study.json").read_bytes() == before


def test_report_takes_the_last_study_and_the_format_of_its_output(done):
    done.study.rename(done.study.with_name("zebra"))
    done.run("name=apple", "variants=plain", "training.epochs=1")
    done.symsel("report", "--output", "out/report.json")
    assert json.loads((done.folder / "out" / "report.json").read_text())["name"] == "apple"


def test_by_changes_the_deciding_score(done):
    done.run("criteria=laplace")
    [chosen] = done.report("--by", "log_marglik")["recommended"]
    assert (chosen["by"], chosen["split"]) == ("log_marglik", "train")


def test_version_and_init(fresh):
    assert fresh.symsel("--version").stdout == f"symsel {version('symsel')}\n"
    (fresh.folder / "s.yaml").write_text(fresh.symsel("init", "quick").stdout)
    assert "4 runs, 4 to train" in fresh.symsel("run", "s.yaml", "--dry-run").stdout
    assert not (fresh.folder / "runs").exists()
