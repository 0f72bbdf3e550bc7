"""Whole commands, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import COMMAND

QM9 = Path(__file__).parents[2] / "specs" / "qm9.yaml"
BRIEFLY = ["--set", "training.epochs=1"]
QUICK = {
    "import torch": [sys.executable, "-c", "import torch"],
    "--help": [*COMMAND, "--help"],
    "report": [*COMMAND, "report"],
    "run, with nothing to do": [*COMMAND, "run", QM9, *BRIEFLY],
}


def call(command, folder, **options):
    return subprocess.run(command, cwd=folder, capture_output=True, **options).returncode


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert call([*COMMAND, "run", QM9, *BRIEFLY], folder) == 0
    return folder


@pytest.mark.parametrize("name", QUICK)
def test_commands_that_train_nothing(benchmark, finished, name):
    benchmark.group = "commands that train nothing"
    assert benchmark.pedantic(call, (QUICK[name], finished), rounds=9, warmup_rounds=1) == 0


@pytest.mark.parametrize("cores", [2, 1])
@pytest.mark.parametrize("epochs", [30, 6])
def test_the_main_job(benchmark, tmp_path, epochs, cores):
    if not shutil.which("taskset") or len(allowed := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("needs taskset and two cores")
    benchmark.group = f"symsel run specs/qm9.yaml, {epochs} epochs"
    pinned = ["taskset", "--cpu-list", ",".join(map(str, allowed[:cores]))]
    command = [*pinned, *COMMAND, "run", QM9, "--set", f"training.epochs={epochs}"]
    assert benchmark.pedantic(call, (command, tmp_path)) == 0
