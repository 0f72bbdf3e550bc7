"""Bringing a screen up to date, and keeping its best models for training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from rich.console import Console
from rich.progress import track

from symsel.core.errors import InputError
from symsel.core.prose import listing, plural, printable
from symsel.execution.backlog import Step
from symsel.execution.draws import score_draws
from symsel.execution.machine import WorkerSlot
from symsel.execution.manifests import screen_manifest
from symsel.execution.plan import Plan
from symsel.execution.study import briefing, slots_for
from symsel.execution.worker import Failure, Worker
from symsel.selection.comparison import compare_study
from symsel.spec.schema import Spec
from symsel.spec.screening import screening_plan
from symsel.store import Study
from symsel.store.records import Manifest


def screen(spec: Spec, study: Study, console: Console, jobs: int | None) -> tuple[Manifest, int]:
    """Score what `study.screen` lacks. Also returns how many scorings failed."""
    study.check_usable("run")
    plan, study = screening_plan(spec), study.screen
    manifest, batches = screen_manifest(plan), _missing(plan, study)
    with study.writing("screen"):
        study.save_manifest(manifest)
    models = plural(len({run.model for run in plan.runs}), "model")
    state = "to screen" if batches else "already screened"
    console.print(f"{study.folder}: {models} {state}, in {spec.draws} draws")
    if batches:
        console.print("\n".join(briefing(plan)))
        ended = _carry_out(batches, plan, slots_for(plan, "cpu", jobs, len(batches)))
        quiet = not console.is_terminal
        for _ in track(
            ended, "screening", len(batches), console=console, transient=True, disable=quiet
        ):
            pass
    failed = [step for batch in batches for step in batch if step.folder.scores(step.key) is None]
    # A broken criterion fails alike on every draw; the report counts them.
    for step in {step.name: step for step in reversed(failed)}.values():
        reason, log = step.folder.failure(step.key), step.folder.failure_log(step.key)
        said = f"criterion '{step.name}' failed on {plan.label(step.run)}: {reason} (see {log})"
        console.print(printable(said), style="red")
    return manifest, len(failed)


def keep_best(plan: Plan, count: int, study: Study, console: Console, jobs: int | None) -> Plan:
    """With only the `count` models of each target that a screen ranks first."""
    if count < 1:
        raise InputError(f"best should be 1 or more, not {count}")
    manifest, _ = screen(plan.spec, study, console, jobs)
    left_out: set[tuple[str, str]] = set()
    notes = []
    for block in compare_study(study.screen, manifest).blocks:
        target, column = block.target.name, block.recommendation.column
        if not (column and block.is_whole(column)):
            notes.append(f"The screen cannot rank the models of {target}, so all are trained.")
        elif dropped := block.recommendation.ranking[count:]:
            left_out |= {(target, model) for model in dropped}
            tied = [model for model in dropped if model in block.recommendation.tied]
            doubt = f", though it cannot tell {listing(tied)} from its best" if tied else ""
            notes.append(f"For {target}, the screen left out {listing(dropped)}{doubt}.")
    runs = [run for run in plan.runs if (run.target, run.model) not in left_out]
    return replace(plan, runs=runs, notes=notes)


def _missing(plan: Plan, study: Study) -> list[list[Step]]:
    """A batch for each model, draw and criterion, so that its targets can share their work."""
    batches = defaultdict(list)
    for run in plan.runs:
        folder = study.run(run.id)
        for name, key in plan.score_keys.items():
            if folder.scores(key) is None:
                batches[run.model, run.seed, key].append(
                    Step(run, folder, name, key, plan.spec.criteria[name])
                )
    return list(batches.values())


def _carry_out(
    batches: Sequence[list[Step]], plan: Plan, worker_slots: list[WorkerSlot]
) -> Iterator[None]:
    """Yields as each batch ends."""
    waiting = sorted(batches, key=lambda b: (b[0].key, -b[0].run.seed, b[0].run.augmented))
    busy: dict[Future[Failure | None], tuple[Worker, list[Step]]] = {}
    with ExitStack() as stack:
        idle = [stack.enter_context(closing(Worker(slot, plan.problems))) for slot in worker_slots]
        while waiting or busy:
            while idle and waiting:
                worker, batch = idle.pop(), waiting.pop()
                busy[worker.submit(partial(score_draws, batch))] = worker, batch
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                worker, batch = busy.pop(future)
                if failure := worker.result(future):
                    failure.stop_if_full(batch[0].folder.folder)
                    for step in batch:
                        step.folder.save_failure(step.key, failure.reason, failure.details)
                idle.append(worker)
                yield
