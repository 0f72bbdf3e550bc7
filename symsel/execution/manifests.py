"""What a study says of the plan that was last run into it."""

from datetime import UTC, datetime
from typing import Literal

from symsel.core.prose import listing, plural, split_sizes
from symsel.data.summary import TaskSummary
from symsel.execution.machine import library_versions
from symsel.execution.plan import Plan
from symsel.spec.screening import evidence_of
from symsel.store.records import Manifest, RunEntry


def run_manifest(plan: Plan) -> Manifest:
    spec = plan.spec
    sizes = split_sizes(spec.dataset.summary.first.sizes)
    work = f"{sizes}, {plural(spec.recipe.epochs, 'epoch')}, {plural(len(spec.seeds), 'seed')}"
    return _manifest(plan, "run", work)


def screen_manifest(plan: Plan) -> Manifest:
    whole = plan.spec.dataset.summary.first.sizes["train"]
    read = min(evidence_of(plan).examples, whole)
    work = f"no training, {plan.spec.draws} draws of {read:,} of the {whole:,} training examples"
    return _manifest(plan, "screen", work)


def _manifest(plan: Plan, command: Literal["run", "screen"], work: str) -> Manifest:
    spec = plan.spec
    return Manifest(
        command=command,
        name=spec.name,
        summary=f"{spec.family.family} under {listing([g.name for g in spec.groups])}, {work}",
        notes=[*spec.dataset.summary.notes, *plan.notes],
        started=datetime.now(UTC),
        spec=spec.resolved(),
        versions=library_versions(),
        targets=[outline.target for outline in plan.tasks.values()],
        trivial_predictors={name: _trivial(each, plan) for name, each in plan.tasks.items()},
        score_keys=dict(plan.score_keys),
        runs=[RunEntry.model_validate(run, from_attributes=True) for run in plan.runs],
    )


def _trivial(outline: TaskSummary, plan: Plan) -> str:
    if outline.target.classes:
        return "commonest class"
    by_element = plan.spec.recipe.baseline == "per-element" and not outline.shape.is_cloud
    return "per-element fit" if by_element else "training median"
