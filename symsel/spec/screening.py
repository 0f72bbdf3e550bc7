"""The plan of a screen: what a spec comes to when nothing is trained."""

from dataclasses import replace

from symsel.criteria.prior_evidence import PriorEvidence
from symsel.execution.plan import Plan, expand
from symsel.spec.schema import Spec
from symsel.store.records import SCREENING_CRITERION
from symsel.training.recipe import Recipe


def screening_plan(spec: Spec) -> Plan:
    """Its runs are draws, on the largest training set, and its criteria need no training."""
    usable = {name: each for name, each in spec.criteria.items() if not each.needs_training}
    # Only these shape a fresh model, so a change of epochs or rate keeps the screen.
    recipe = Recipe(**spec.recipe.model_dump(include={"baseline", "augmented", "batch_size"}))
    first = spec.seeds[0] * spec.draws
    plan = expand(
        replace(
            spec,
            recipe=recipe,
            seeds=tuple(range(first, first + spec.draws)),
            criteria={SCREENING_CRITERION: PriorEvidence()} | usable,
        )
    )
    whole = {target: outline.sizes["train"] for target, outline in plan.tasks.items()}
    return replace(plan, runs=[run for run in plan.runs if run.train_size == whole[run.target]])


def evidence_of(plan: Plan) -> PriorEvidence:
    criterion = plan.spec.criteria[SCREENING_CRITERION]
    assert isinstance(criterion, PriorEvidence)
    return criterion
