"""Bringing a study up to date with a plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rich.console import Console

from symsel.core.prose import plural, printable
from symsel.execution.backlog import Step, backlog, tasks_of, trains
from symsel.execution.machine import WorkerSlot, worker_slots
from symsel.execution.manifests import run_manifest
from symsel.execution.plan import Plan
from symsel.execution.slurm.queue import check_cluster
from symsel.store import Study
from symsel.store.records import Manifest


def progress_console(*, quiet: bool = False) -> Console:
    """Standard error, with the user's text left as it is."""
    return Console(
        stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet
    )


@dataclass(frozen=True)
class Execution:
    """How a plan is carried out. None of it changes what a run is."""

    engine: Literal["local", "slurm"] = "local"
    jobs: int | None = None
    device: str = "auto"
    checkpoint_every: float = 60
    wait: bool = True


def complete(
    plan: Plan, study: Study, console: Console, execution: Execution
) -> tuple[Manifest, int]:
    """Do what is missing. Also returns how many trainings and scorings failed."""
    study.check_usable("run")
    missing, manifest = backlog(plan, study), run_manifest(plan)
    tasks = [task for task in tasks_of(plan, study) if task.run.id in missing]
    # Before the manifest changes, since a wrong device or engine must leave the study as it was.
    workers = []
    if tasks and execution.engine == "local":
        device = execution.device if any(map(trains, missing.values())) else "cpu"
        # Threads follow the whole plan, so that a resumed run rounds as an unbroken one does.
        workers = slots_for(plan, device, execution.jobs, len(plan.runs))
    if execution.engine == "slurm":
        check_cluster()
    with study.writing("run"):
        damaged = [*study.damaged(), *(f for t in tasks for f in t.folder.damaged(t.criteria))]
        for file in damaged:
            console.print(f"{file} is damaged or gone, and will be made again.", style="yellow")
        if notice := displacement(plan, study):
            console.print(notice, style="yellow")
        study.save_manifest(manifest)
    console.print(f"{study.folder}: {summary(plan, missing)}{_where(workers[: len(tasks)])}")
    if any(map(trains, missing.values())) and (lines := briefing(plan)):
        console.print("\n".join(lines))
    if not tasks:
        return manifest, 0
    # Imported late, so that a run with nothing to do ends at once.
    if execution.engine == "slurm":
        from symsel.execution.slurm.engine import SlurmEngine

        engine = SlurmEngine(plan, study, console, execution.device, execution.checkpoint_every)
        return manifest, engine.carry_out(tasks, wait=execution.wait)
    from symsel.execution.local import LocalEngine
    from symsel.execution.progress import Display

    with Display(plan, missing, console) as display:
        local = LocalEngine(tasks, display, execution.checkpoint_every)
        return manifest, local.carry_out(plan.problems, workers[: len(tasks)])


def slots_for(plan: Plan, device: str, jobs: int | None, runs: int) -> list[WorkerSlot]:
    splits = {split for problem in plan.problems.values() for split in problem.structures.values()}
    data_bytes = sum(split.positions.nbytes for split in splits)
    return worker_slots(device=device, jobs=jobs, runs=runs, data_bytes=data_bytes)


def summary(plan: Plan, missing: Mapping[str, list[Step]]) -> str:
    to_train = sum(map(trains, missing.values()))
    counts = {
        "to train": to_train,
        "to score": len(missing) - to_train,
        "already done": len(plan.runs) - len(missing),
    }
    states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"{plural(len(plan.runs), 'run')}, {states}"


def briefing(plan: Plan) -> list[str]:
    """What the defaults came to on this data, and whatever else should be known before training."""
    network = plan.spec.family.describe(plan.spec.dataset.summary.first.shape)
    notes = [f"Note: {printable(note)}" for note in plan.spec.dataset.summary.notes]
    return [f"Neighbours: {network}", *notes] if network else notes


def displacement(plan: Plan, study: Study) -> str | None:
    previous = study.previous_manifest()
    displaced = (
        {run.id for run in previous.runs} - {run.id for run in plan.runs} if previous else ()
    )
    if not displaced:
        return None
    return (
        f"This spec displaces {plural(len(displaced), 'run')} of the last one from the report. "
        "Their results stay, and running that spec again brings them back."
    )


def _where(workers: list[WorkerSlot]) -> str:
    devices = ", ".join(dict.fromkeys(slot.device for slot in workers))
    return f" ({plural(len(workers), 'worker')} on {devices})" if workers else ""
