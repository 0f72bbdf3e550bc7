"""Jobs on another cluster than the local one, with stand-ins for Slurm's commands."""

import os

import pytest

import symsel

SQUEUE = """#!/bin/sh
[ -z "$SQUEUE_PARTITION" ] || exit 0
case "$*" in *--clusters=far*) echo "CLUSTER: far"; echo "77|PENDING|Priority";; esac
"""


@pytest.fixture
def submit(fresh, monkeypatch):
    (tools := fresh.folder / "bin").mkdir()
    scripts = {"sbatch": "#!/bin/sh\necho 'Submitted batch job 77 on cluster far'\n"}
    for name, script in (scripts | {"squeue": SQUEUE, "srun": "#!/bin/sh\n"}).items():
        (tools / name).write_text(script)
        (tools / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SQUEUE_PARTITION", "another")

    def submit(cluster, *, wait):
        changes = {"variants": "plain", "slurm.clusters": cluster}
        spec = fresh.folder / "spec.yaml"
        symsel.run(spec, out=fresh.study, set=changes, engine="slurm", wait=wait, quiet=True)

    return submit


def test_its_pending_job_is_queued(fresh, submit):
    submit("far", wait=False)
    [run] = symsel.status(fresh.study)
    assert (run.state, run.reason) == ("queued", "job 77 pending (Priority)")


def test_the_data_of_a_job_that_cannot_be_seen_and_never_started_is_kept(fresh, submit):
    submit("hidden", wait=True)
    assert any(fresh.study.rglob("data.pickle"))
