"""Asking Slurm about jobs. submitit would ask sacct, and not every cluster keeps accounts."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from symsel.core.errors import InputError, describe
from symsel.store import Study
from symsel.store.records import Job

ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT", "ENDED"),
}
SECONDS_TO_ANSWER = 60


class UnreachableError(InputError):
    pass


@dataclass(frozen=True)
class JobState:
    state: str = "ENDED"
    """Slurm's own word; it forgets a job some minutes after it ends."""
    reason: str = ""

    @property
    def ended(self) -> bool:
        return self.state in ENDED

    def describe(self, job: Job) -> str:
        reason = f" ({self.reason})" if self.reason not in ("", "None") else ""
        return f"job {job.id} {self.state.lower().replace('_', ' ')}{reason}"


def check_cluster() -> None:
    if not find_spec("submitit"):
        raise InputError("--engine slurm needs submitit; install symsel with its slurm extra")
    if missing := [name for name in ("sbatch", "squeue", "srun") if not shutil.which(name)]:
        raise InputError(f"--engine slurm: this machine has no {missing[0]}; use a login node")


def job_states(jobs: Iterable[Job]) -> dict[Job, JobState]:
    """By name too, since ids are used again, and a study may have come from another cluster."""
    jobs = list(jobs)
    states: dict[Job, JobState] = {}
    for clusters in {job.clusters for job in jobs}:
        there = [job for job in jobs if job.clusters == clusters]
        known = _called(",".join({job.name for job in there}), clusters)
        states |= {job: known.get(job.id, JobState()) for job in there}
    return states


def has_live_jobs(job: Job) -> bool:
    """Among all that were submitted with this one."""
    return not all(state.ended for state in _called(job.name, job.clusters).values())


def _called(names: str, clusters: str) -> dict[str, JobState]:
    command = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--name={names}"]
    command += [f"--clusters={clusters}"] if clusters else []
    # A user's own defaults for squeue, such as a partition, would hide jobs.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(
            [*command, "--format=%i|%T|%r"],
            capture_output=True,
            text=True,
            env=environment,
            timeout=SECONDS_TO_ANSWER,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnreachableError(f"cannot ask Slurm about its jobs ({describe(error)})") from error
    if answer.returncode:
        raise UnreachableError(f"cannot ask Slurm about its jobs ({answer.stderr.strip()})")
    rows = (line.strip().split("|", 2) for line in answer.stdout.splitlines() if "|" in line)
    return {identity: JobState(state, reason) for identity, state, reason in rows}


def log_of(job: Job, study: Study) -> Path:
    return study.batch(job.batch) / f"{job.id}_0_log.out"
