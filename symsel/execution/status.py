"""Where each run of a study stands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from symsel.execution.slurm.queue import JobState, UnreachableError, job_states, log_of
from symsel.store import TRAINING, Study
from symsel.store.records import Job, Manifest, RunEntry

State = Literal["queued", "running", "done", "failed"]


@dataclass(frozen=True)
class RunStatus:
    run: RunEntry
    state: State
    reason: str = ""
    log: Path | None = None


def statuses(study: Study) -> Iterator[RunStatus]:
    manifest = study.manifest()
    folders = {run.id: study.run(run.id) for run in manifest.runs}
    claimed = {run for run, folder in folders.items() if folder.is_claimed()}
    unfinished = [run.id for run in manifest.runs if _missing(study, manifest, run)]
    jobs = {run: job for run in unfinished if (job := folders[run].job())}
    try:
        states = job_states(jobs.values())
    except UnreachableError:
        states = dict.fromkeys(jobs.values(), JobState("PENDING", "or not: Slurm cannot be asked"))
    for run in manifest.runs:
        # Looked at again, since a job may have ended well while Slurm was being asked.
        if missing := run.id in unfinished and _missing(study, manifest, run):
            yield _unfinished(study, run, missing, claimed, jobs.get(run.id), states)
        else:
            job = folders[run.id].job()
            yield RunStatus(run, "done", log=log_of(job, study) if job else None)


def _missing(study: Study, manifest: Manifest, run: RunEntry) -> dict[str, str]:
    """Each step's name, by its key."""
    folder = study.run(run.id)
    if manifest.command == "run" and not folder.is_trained():
        return {TRAINING: TRAINING}
    return {s.key: s.criterion for s in manifest.scorings(run.target) if not folder.has(s)}


def _unfinished(
    study: Study,
    run: RunEntry,
    missing: Mapping[str, str],
    claimed: set[str],
    job: Job | None,
    states: Mapping[Job, JobState],
) -> RunStatus:
    folder, log = study.run(run.id), log_of(job, study) if job else None
    if job and not (state := states[job]).ended:
        waits = state.state == "PENDING" and run.id not in claimed
        return RunStatus(run, "queued" if waits else "running", state.describe(job), log)
    if run.id in claimed:
        return RunStatus(run, "running", "training" if TRAINING in missing else "scoring")
    for key, name in missing.items():
        if reason := folder.failure(key):
            killed = job and reason.startswith(f"job {job.id} ")
            return RunStatus(
                run, "failed", f"{name}: {reason}", log if killed else folder.failure_log(key)
            )
    if damaged := [file for key in missing for file in folder.damaged(key)]:
        return RunStatus(run, "failed", f"{damaged[0].name} is damaged or gone", damaged[0])
    if job and states[job].state != "COMPLETED":
        return RunStatus(
            run, "failed", f"{states[job].describe(job)}, with the run unfinished", log
        )
    if claimed:
        return RunStatus(run, "queued", "waiting for a worker")
    kept = "has a checkpoint; " * folder.has_checkpoint()
    return RunStatus(run, "queued", f"{kept}waiting for 'symsel run'")
