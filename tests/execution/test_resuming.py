"""A study does only what is missing, and survives what goes wrong."""

import json
import os
import signal
import sys
from functools import partial

import pytest


def test_a_second_run_does_nothing_and_a_new_criterion_trains_nothing(done):
    weights, report = done.weights(), done.report()
    assert "2 already done" in done.run().stderr
    assert done.report() == report
    assert "2 to score" in done.run("criteria.conformal.alpha=0.001").stderr
    assert done.weights() == weights
    sizes = [row for row in done.report()["scores"] if row["score"] == "set_size"]
    assert [(row["value"], row["preferred"]) for row in sizes] == [(None, False)] * 4
    assert all("needs 999 calibration points" in row["note"] for row in sizes)


def test_a_report_shows_the_last_spec_alone_and_older_runs_stay(done):
    report = done.report()
    assert "displaces 2 runs" in done.run("variants=plain", "seeds=[0, 1]").stderr
    other = done.report()
    assert [(row["model"], row["seeds"]) for row in other["models"]] == [("plain", 2)]
    assert "one seed" not in other["recommended"][0]["note"]
    assert "2 already done" in done.run().stderr
    assert done.report() == report


def test_a_failed_training_is_a_gap_with_its_cause_and_status_1(fresh):
    result = fresh.run("training.learning_rate=1e30", status=1)
    assert "training failed on mu equivariant" in result.stderr
    report = fresh.report()
    assert "lower training.learning_rate" in report["gaps"][0]["note"]
    assert report["recommended"][0]["model"] is None
    for run in fresh.status():
        assert (run["state"], run["reason"][:18]) == ("failed", "training: diverged")
        assert "diverged" in (fresh.folder / run["log"]).read_text()


def test_a_newer_format_is_refused(done):
    (done.study / "study.json").write_text(json.dumps({"format_version": 3}))
    assert "upgrade symsel" in done.symsel("report", status=2).stderr
    assert "upgrade symsel" in done.run(status=2).stderr


def test_a_report_replaces_only_what_symsel_wrote(done):
    notes = done.folder / "notes.md"
    for _ in range(2):
        done.symsel("report", "--output", notes, *["--all"] * notes.exists())
    notes.write_text(edited := notes.read_text() + "My own conclusion.")
    assert "--force" in done.symsel("report", "--output", notes, status=2).stderr
    assert notes.read_text() == edited
    done.symsel("report", "--output", notes, "--force")
    assert notes.read_text() != edited


def test_a_manifest_cannot_point_outside_its_study(done):
    manifest = json.loads((done.study / "study.json").read_text())
    manifest["runs"][0]["id"] = "../../elsewhere"
    (done.study / "study.json").write_text(json.dumps(manifest))
    assert "study.json is damaged" in done.symsel("status", status=2).stderr


def test_somebody_elses_file_is_not_overwritten(fresh):
    (fresh.folder / "study.json").write_text("my notes")
    assert "is no study" in fresh.symsel("run", "spec.yaml", "--out", ".", status=2).stderr
    assert (fresh.folder / "study.json").read_text() == "my notes"


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
@pytest.mark.parametrize("stop", ["Ctrl-C", "kill -9"])
def test_a_stopped_run_keeps_what_is_done_and_leaves_no_worker(fresh, stop):
    fresh.install(
        "import time\n"
        "class Stall(Criterion):\n"
        "    def score(self, outcome):\n"
        "        print('stalling', flush=True)\n"
        "        time.sleep(600)\n",
        stall="Stall",
    )
    arguments = ["run", "spec.yaml", "--jobs", "1", "--device", "cpu", "--set", "criteria=stall"]
    # A shell's background job would hand down its deafness to Ctrl-C.
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = fresh.start(*arguments, start_new_session=True, preexec_fn=hearing)
    try:
        assert any("stalling" in line for line in process.stderr)
        assert fresh.states() == {"equivariant": "running", "invariant": "queued"}
        assert "missing for invariant" in fresh.report()["recommended"][0]["note"]
    finally:
        if stop == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.kill()
    # Workers share these pipes, which close only once every one of them has gone.
    _, stderr = process.communicate(timeout=30)
    if stop == "Ctrl-C":
        assert process.returncode == 130
        assert stderr.endswith("are kept; the same command goes on.\n")
    assert "1 to train, 1 to score" in fresh.symsel("run", "spec.yaml", "--dry-run").stdout
