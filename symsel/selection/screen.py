"""Bringing a screen up to date, and keeping its best models for training."""

from dataclasses import replace

from symsel.core.errors import InputError
from symsel.core.prose import listing
from symsel.execution.executor import Executor
from symsel.execution.plan import Plan
from symsel.execution.screening import screen_manifest, screening_plan, screenings
from symsel.execution.specification import Spec
from symsel.selection.comparison import compare_study
from symsel.store import Study
from symsel.store.records import Manifest


def screen(spec: Spec, study: Study, executor: Executor) -> tuple[Plan, Manifest, int]:
    """Score what `study.screen` lacks. Also returns how many scorings failed."""
    study.check_usable("run")
    plan = screening_plan(spec)
    manifest, works = screen_manifest(plan), screenings(plan, study.screen)
    return plan, manifest, executor.complete(plan, works, study.screen, manifest)


def keep_best(plan: Plan, count: int, study: Study, executor: Executor) -> Plan:
    """With only the `count` models of each target that a screen ranks first."""
    if count < 1:
        raise InputError(f"best should be 1 or more, not {count}")
    _, manifest, _ = screen(plan.spec, study, replace(executor, wait=True))
    left_out: set[tuple[str, str]] = set()
    notes = []
    for block in compare_study(study.screen, manifest).blocks:
        target, ranking = block.target.name, block.recommendation.ranking
        if not ranking:
            notes.append(f"The screen cannot rank the models of {target}, so all are trained.")
        elif dropped := ranking[count:]:  # A model whose screen failed is not ranked, and stays.
            left_out |= {(target, model) for model in dropped}
            tied = [model for model in dropped if model in block.recommendation.tied]
            doubt = f", though it cannot tell {listing(tied)} from its best" if tied else ""
            notes.append(f"For {target}, the screen left out {listing(dropped)}{doubt}.")
    runs = [run for run in plan.runs if (run.target, run.model) not in left_out]
    return replace(plan, runs=runs, notes=notes)
