"""Studies on the real Slurm that `cluster.sh` starts. Requeues are slow, and in `tests.stress`."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.models.test_modules import EXAMPLES

SLURM = ("run", "spec.yaml", "--engine", "slurm")


@pytest.fixture
def cluster(monkeypatch):
    if "SYMSEL_TEST_SLURM" not in os.environ:
        pytest.skip("needs SYMSEL_TEST_SLURM; see tests/slurm/cluster.sh")
    monkeypatch.setenv("SLURM_CONF", str(Path(os.environ["SYMSEL_TEST_SLURM"], "slurm.conf")))


def slurm(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def job_of(run):
    return run["reason"].split()[1]


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_jobs_outlive_their_command_and_are_picked_up(cluster, unbroken, fresh):
    options = ["hold", "time=0:30:00", "throttle=2", "setup=echo 'set up' $((6 * 7))"]
    process = fresh.start(*SLURM, *(word for option in options for word in ("--slurm", option)))
    assert any("The jobs go on" in line for line in process.stderr)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    queued = fresh.status()
    assert all((run["state"], "JobHeldUser" in run["reason"]) == ("queued", True) for run in queued)
    array = job_of(queued[0]).partition("_")[0]
    assert "TimeLimit=00:30:00" in slurm("scontrol", "show", "job", array)

    process = fresh.start(*SLURM)
    assert any("Picked up 2 jobs" in line for line in process.stderr)
    (fresh.folder / "molecules.csv").unlink()  # The jobs have their own copy.
    slurm("scontrol", "release", array)
    table, said = process.communicate(timeout=120)
    assert (process.returncode, "Submitted" in said, "mae↓" in table) == (0, False, True)
    assert fresh.report()["scores"] == unbroken.report()["scores"]
    assert all("set up 42" in (fresh.folder / run["log"]).read_text() for run in fresh.status())
    assert not any(fresh.study.rglob("*.pkl"))


def test_a_killed_job_is_reported_and_then_goes_on_from_its_checkpoint(cluster, fresh):
    # So long that no machine finishes it before the signal comes.
    endless = ("--set", "variants=invariant", "--set", "training.epochs=1000000")
    process = fresh.start(*SLURM, *endless, "--checkpoint-every", "0")
    try:
        wait_until(lambda: any(fresh.study.rglob("checkpoint.npz")))
        [running] = fresh.status()
        assert running["state"] == "running"
        slurm("scancel", "--signal=KILL", "--full", job_of(running))
        process.communicate(timeout=120)
        [killed] = fresh.status()
        assert (process.returncode, killed["state"]) == (1, "failed")
        assert f"job {job_of(running)}" in killed["reason"]
        fresh.symsel(*SLURM, *endless, "--no-wait")
        log = fresh.folder / fresh.status()[0]["log"]
        assert log != fresh.folder / killed["log"]
        wait_until(lambda: log.exists() and "going on from its checkpoint" in log.read_text())
    finally:
        process.kill()
        slurm("scancel", "--signal=KILL", "--full", "--me")


def test_the_screen_for_the_best_runs_in_jobs_too(cluster, fresh):
    small = "--set", "draws=2", "--set", "criteria.prior_evidence.examples=60"
    said = fresh.symsel(*SLURM, "--best", "1", *small).stderr
    assert (said.count("Submitted"), "worker" in said) == (2, False)
    assert len(list(fresh.study.glob("screen/runs/*/job.json"))) == 4
    assert {run["state"] for run in fresh.status()} == {"done"}


def test_a_wrong_option_is_refused_in_slurms_words(cluster, fresh):
    said = fresh.symsel(*SLURM, "--slurm", "partition=absent", status=2).stderr
    assert "invalid partition" in said.splitlines()[-1].lower()


def test_with_no_slurm_the_study_is_left_alone(fresh):
    said = fresh.symsel(*SLURM, status=2, environment={"PATH": ""}).stderr
    assert ("has no sbatch" in said, fresh.study.exists()) == (True, False)


def test_a_module_gets_the_same_scores_in_a_job(cluster, fresh):
    shutil.copy(EXAMPLES / "pointnet.py", fresh.folder)
    only = ("--set", "variants=plain", "--set", "models={mine: pointnet.py:PointNet}")
    fresh.symsel(*SLURM, *only)
    fresh.symsel("run", "spec.yaml", *only, "--device", "cpu", "--out", "local")
    there, here = (
        [row["value"] for row in report["scores"] if row["model"] == "mine"]
        for report in (fresh.report(), fresh.report("local"))
    )
    assert there
    assert there == pytest.approx(here, rel=1e-3)
