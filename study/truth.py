"""A fair training: each variant gets the same small choice of rate and length, on validation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from symsel.execution.executor import Executor
from symsel.execution.plan import expand
from symsel.execution.specification import Spec
from symsel.execution.training import trainings
from symsel.store import Study
from symsel.store.records import TrainingRecord
from symsel.training.trial import Trial

RATES = (0.015, 0.04)
SHORT, LONG = 20, 80
"""Epochs. Each rate is tried at the first length, and the better one at the second."""
SEEDS = (0, 1)


def fair_runs(spec: Spec, study: Study) -> tuple[list[Trial], list[Trial]]:
    """The first seed's trials, and every seed's run with the recipe that those chose."""
    first = expand(replace(spec, seeds=SEEDS[:1])).runs
    short = train(
        spec,
        study,
        (varied(spec, r, epochs=SHORT, learning_rate=rate) for r in first for rate in RATES),
    )
    long = train(
        spec, study, (varied(spec, run, epochs=LONG) for run in best_recipes(short, study))
    )
    chosen = best_recipes(short + long, study)
    return short + long, train(
        spec, study, (varied(spec, run, seed=seed) for run in chosen for seed in SEEDS)
    )


def varied(spec: Spec, run: Trial, *, seed: int | None = None, **recipe: float) -> Trial:
    seeds = (run.seed if seed is None else seed,)
    plan = expand(replace(spec, seeds=seeds, recipe=run.recipe.model_copy(update=recipe)))
    return next(each for each in plan.runs if (each.target, each.model) == (run.target, run.model))


def train(spec: Spec, study: Study, runs: Iterable[Trial]) -> list[Trial]:
    """And score them by the spec's criteria."""
    plan = replace(expand(spec), runs=list(runs))
    manifest = plan.manifest()
    Executor(device="cpu").complete(plan, trainings(plan, study, manifest), study, manifest)
    return plan.runs


def record_of(identity: str, study: Study) -> TrainingRecord:
    if (record := study.run(identity).training()) is None:
        raise SystemExit(f"{study.run(identity).folder} failed to train")
    return record


def best_recipes(runs: Sequence[Trial], study: Study) -> list[Trial]:
    rivals = defaultdict(list)
    for run in runs:
        rivals[run.target, run.model].append(run)
    return [
        min(each, key=lambda run: record_of(run.id, study).val_error[-1])
        for each in rivals.values()
    ]
