"""The work of `screen`: score each untrained model on every target."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from symsel.criteria.interface import Criterion
from symsel.criteria.prior_evidence import PriorEvidence
from symsel.execution.draws import Draw
from symsel.execution.plan import Plan, expand
from symsel.execution.specification import Spec
from symsel.execution.steps import save_scores
from symsel.execution.work import Context, Step, Work
from symsel.store import RunFolder, Study
from symsel.store.records import SCREENING_CRITERION, Manifest
from symsel.training.recipe import Recipe
from symsel.training.trial import Trial

SHAPE_A_FRESH_MODEL = {"baseline", "augmented", "batch_size"}
"""Of a recipe's options. A change of epochs or rate keeps the screen."""


@dataclass(frozen=True, eq=False)
class Screening(Work):
    """One model and draw, so that its targets can share their work."""

    trials: Sequence[Trial]
    criteria: Mapping[str, tuple[str, Criterion]]
    """Each with its name, by what its scores are kept by."""

    def steps(self) -> list[Step]:
        return [
            Step(folder, self.label, name, key, partial(_score, trial, folder, key, criterion))
            for key, (name, criterion) in self.criteria.items()
            for trial, folder in zip(self.trials, self.folders, strict=True)
            if folder.scores(key) is None
        ]


def screening_plan(spec: Spec) -> Plan:
    """Its trials are draws, on the largest training set, and its criteria need no training."""
    usable = {name: each for name, each in spec.criteria.items() if not each.needs_training}
    first = spec.seeds[0] * spec.draws
    plan = expand(
        replace(
            spec,
            seeds=tuple(range(first, first + spec.draws)),
            criteria={SCREENING_CRITERION: PriorEvidence()} | usable,
        ),
        [
            replace(each, recipe=Recipe(**each.recipe.model_dump(include=SHAPE_A_FRESH_MODEL)))
            for each in spec.candidates
        ],
    )
    whole = {target: task.sizes["train"] for target, task in plan.tasks.items()}
    return replace(plan, runs=[run for run in plan.runs if run.train_size == whole[run.target]])


def screen_manifest(plan: Plan) -> Manifest:
    evidence, draws = plan.spec.criteria[SCREENING_CRITERION], plan.spec.draws
    assert isinstance(evidence, PriorEvidence)
    whole = plan.spec.dataset.summary.first.sizes["train"]
    read = f"{min(evidence.examples, whole):,} of the {whole:,} training examples"
    return plan.manifest("screen", f"no training, {draws} draws of {read}")


def screenings(plan: Plan, study: Study) -> list[Screening]:
    """Draw by draw, since the models of one draw share some work too."""
    criteria = {key: (name, plan.spec.criteria[name]) for name, key in plan.score_keys.items()}
    draws, distinct = defaultdict(list), {trial.id: trial for trial in plan.runs}.values()
    for trial in sorted(distinct, key=lambda trial: (trial.seed, not trial.augmented)):
        draws[f"{trial.model}, draw {trial.seed}"].append(trial)
    return [
        Screening(label, [study.run(trial.id) for trial in trials], 1, trials, criteria)
        for label, trials in draws.items()
    ]


def _score(
    trial: Trial, folder: RunFolder, key: str, criterion: Criterion, context: Context
) -> None:
    from symsel.training.processor import keep_freed_memory

    keep_freed_memory()
    # What is common to models includes their family's invariant variant.
    common = _common_work(trial.seed)[key, trial.family.model_dump_json()]
    draw = Draw(trial, context.problems, folder, _own_work(key, trial.model, trial.seed), common)
    if not common:
        draw.fresh_model(0)  # Its imports then count towards no score's time.
    save_scores(folder, key, criterion, draw.outcome())


# A worker meets all the steps that share work in a row, so it need keep only the latest.


@lru_cache(maxsize=1)
def _own_work(key: str, model: str, seed: int) -> dict[Any, Any]:
    return {}


@lru_cache(maxsize=1)
def _common_work(seed: int) -> dict[Any, dict[Any, Any]]:
    return defaultdict(dict)
