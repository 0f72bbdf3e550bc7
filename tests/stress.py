"""Trials too slow for the test suite: `python -m tests.stress [NAME]...`.

`disk` needs root, to mount a small file system, and `requeue` the cluster of `slurm/cluster.sh`.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.command import Workspace, workers_of
from tests.samples import write_tiny_spec

KILLS = 50
RUN = ("run", "spec.yaml", "--device", "cpu", "--checkpoint-every", "0.05")


def workspace(root, name, **changes):
    (root / name).mkdir()
    spec = write_tiny_spec(root / name)
    lines = [line for line in spec.read_text().splitlines() if line.split(":")[0] not in changes]
    spec.write_text("\n".join([*lines, *(f"{key}: {value}" for key, value in changes.items())]))
    return Workspace(root / name)


def assert_as_unbroken(tried, root, **changes):
    unbroken = workspace(root, "unbroken", **changes)
    unbroken.run()
    assert tried.report()["scores"] == unbroken.report()["scores"]
    for weights in unbroken.study.rglob("*.safetensors"):
        # The order of a header's metadata varies, so only the tensors are compared.
        size = 8 + int.from_bytes(weights.read_bytes()[:8], "little")
        same = tried.study / weights.relative_to(unbroken.study)
        assert same.read_bytes()[size:] == weights.read_bytes()[size:]


def kills(root):
    """Workers and the parent, at random moments from start-up to scoring."""
    changes = {"variants": "[equivariant, augment]", "seeds": list(range(8))}
    changes["training"] = "{epochs: 100, batch_size: 20}"
    tried, rng, victims = workspace(root, "tried", **changes), random.Random(0), []
    process = tried.start(*RUN)
    while len(victims) < KILLS:
        time.sleep(rng.uniform(0.05, 5))
        if process.poll() is not None:
            assert process.returncode == 1, f"it finished after only {len(victims)} kills"
            assert "Traceback" not in process.communicate()[1]
            process = tried.start(*RUN)
        elif (workers := workers_of(process)) and rng.random() < 0.6:
            with suppress(psutil.NoSuchProcess):
                rng.choice(workers).kill()
                victims.append("worker")
        else:
            process.kill()
            process.communicate(timeout=30)  # The pipes close only once its workers have gone.
            victims.append("parent")
            process = tried.start(*RUN)
    done = sum(run["state"] == "done" for run in tried.status())
    process.communicate(timeout=900)
    tried.run()
    assert_as_unbroken(tried, root, **changes)
    return f"{victims.count('worker')} workers, {victims.count('parent')} parents, {done} runs done"


def disk(root):
    """A file system that fills at each size in turn."""
    tried, stops = workspace(root, "tried"), 0
    (mounted := tried.folder / "runs").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", mounted], check=True)
    try:
        for kilobytes in range(4, 2000, 60):
            subprocess.run(["mount", "-o", f"remount,size={kilobytes}k", mounted], check=True)
            process = tried.start(*RUN)
            _, said = process.communicate(timeout=120)
            if process.returncode == 0:
                break
            assert (process.returncode, "Traceback" in said) == (2, False), said
            assert "No space left" in said.splitlines()[-1]
            stops += 1
        assert_as_unbroken(tried, root)
    finally:
        subprocess.run(["umount", mounted], check=True)
    return f"{stops} stops"


def requeue(root):
    """One job is pre-empted by another partition's, and then meets its time limit."""
    os.environ["SLURM_CONF"] = str(Path(os.environ["SYMSEL_TEST_SLURM"], "slurm.conf"))
    changes = {"variants": "[equivariant, augment]", "training": "{epochs: 1200, batch_size: 20}"}
    tried = workspace(root, "tried", **changes)
    process = tried.start(*RUN[:-1], "2", "--engine", "slurm", "--slurm", "time=1")
    while len(list(tried.study.rglob("checkpoint.npz"))) < 2:
        assert process.poll() is None
        time.sleep(0.5)
    subprocess.run(["srun", "--partition=urgent", "--cpus-per-task=2", "true"], check=True)
    assert {run["state"] for run in tried.status()} == {"queued"}
    _, said = process.communicate(timeout=3600)
    assert (process.returncode, said.count("Submitted")) == (0, 1), said
    logs = "".join((tried.folder / run["log"]).read_text() for run in tried.status())
    assert "PREEMPTION" in logs
    assert "Requeued job" in logs
    assert_as_unbroken(tried, root, **changes)
    return f"{logs.count('going on from its checkpoint')} restarts from checkpoints"


def scale(root):
    """Time and memory for 40 and for 400 tiny runs."""
    measured = []
    for runs in (40, 400):
        changes = {"seeds": list(range(runs // 2)), "training": "{epochs: 1, batch_size: 60}"}
        tried, started, peak = workspace(root, str(runs), **changes), time.monotonic(), 0
        with (root / "log").open("w") as log:
            command = [sys.executable, "-m", "symsel", *RUN]
            process = psutil.Popen(command, cwd=tried.folder, stdout=log, stderr=log)
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [process, *process.children()]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                time.sleep(0.2)
        measured.append((time.monotonic() - started, peak / 2**20))
        assert sum(run["state"] == "done" for run in tried.status()) == runs
    (seconds, memory), (more_seconds, more_memory) = measured
    assert more_seconds < 12 * seconds
    assert more_memory < 1.5 * memory
    return f"{seconds:.0f} s and {memory:.0f} MB; {more_seconds:.0f} s and {more_memory:.0f} MB"


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (kills, disk, requeue, scale)}
    for name in sys.argv[1:] or trials:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: passed; {trials[name](Path(folder))}", flush=True)
