"""Bringing a study up to date with a plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from rich.console import Console

from symsel.data.outline import Outline
from symsel.prose import listing, plural, printable, split_sizes
from symsel.records import Manifest, RunEntry
from symsel.runner.backlog import Step, backlog, tasks_of, trains
from symsel.runner.machine import Seat, library_versions, seats
from symsel.runner.slurm.queue import check_cluster
from symsel.spec.plan import Plan
from symsel.store import Study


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
    missing, manifest = backlog(plan, study), _manifest(plan)
    tasks = [task for task in tasks_of(plan, study) if task.run.id in missing]
    # Before the manifest changes, since a wrong device or engine must leave the study as it was.
    workers = _seats(plan, missing, execution) if tasks and execution.engine == "local" else []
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
        from symsel.runner.slurm.engine import SlurmEngine

        engine = SlurmEngine(plan, study, console, execution.device, execution.checkpoint_every)
        return manifest, engine.carry_out(tasks, wait=execution.wait)
    from symsel.runner.local import LocalEngine
    from symsel.runner.progress import Display

    with Display(plan, missing, console) as display:
        local = LocalEngine(tasks, display, execution.checkpoint_every)
        return manifest, local.carry_out(plan.problems, workers[: len(tasks)])


def _seats(plan: Plan, missing: Mapping[str, list[Step]], execution: Execution) -> list[Seat]:
    """Threads follow the whole plan, so that a resumed run rounds as an unbroken one does."""
    splits = {split for problem in plan.problems.values() for split in problem.structures.values()}
    return seats(
        device=execution.device if any(map(trains, missing.values())) else "cpu",
        jobs=execution.jobs,
        runs=len(plan.runs),
        data_bytes=sum(split.positions.nbytes for split in splits),
    )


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
    network = plan.spec.family.describe(plan.spec.dataset.survey.first.shape)
    notes = [f"Note: {printable(note)}" for note in plan.spec.dataset.survey.notes]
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


def _where(workers: list[Seat]) -> str:
    devices = ", ".join(dict.fromkeys(seat.device for seat in workers))
    return f" ({plural(len(workers), 'worker')} on {devices})" if workers else ""


def _trivial(outline: Outline, plan: Plan) -> str:
    if outline.target.classes:
        return "commonest class"
    by_element = plan.spec.recipe.baseline == "per-element" and not outline.shape.is_cloud
    return "per-element fit" if by_element else "training mean"


def _in_one_line(plan: Plan) -> str:
    spec = plan.spec
    return (
        f"{spec.family.family} under {listing([group.name for group in spec.groups])}, "
        f"{split_sizes(spec.dataset.survey.first.sizes)}, {plural(spec.recipe.epochs, 'epoch')}, "
        f"{plural(len(spec.seeds), 'seed')}"
    )


def _manifest(plan: Plan) -> Manifest:
    return Manifest(
        name=plan.spec.name,
        summary=_in_one_line(plan),
        notes=plan.spec.dataset.survey.notes,
        started=datetime.now(UTC),
        spec=plan.spec.resolved(),
        versions=library_versions(),
        targets=[outline.target for outline in plan.outlines.values()],
        trivial_predictors={name: _trivial(each, plan) for name, each in plan.outlines.items()},
        score_keys=dict(plan.score_keys),
        runs=[RunEntry.model_validate(run, from_attributes=True) for run in plan.runs],
    )
