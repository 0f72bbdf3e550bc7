"""What a plan still lacks in a study."""

from dataclasses import dataclass

from symsel.criteria.error import Error
from symsel.criteria.interface import Criterion
from symsel.spec.plan import Plan, Run
from symsel.store import REFERENCE, TRAINING, RunFolder, Study


@dataclass(frozen=True)
class Step:
    """Training a run, or scoring it by one criterion."""

    run: Run
    folder: RunFolder
    name: str = TRAINING
    key: str = TRAINING
    criterion: Criterion | None = None


def backlog(plan: Plan, study: Study) -> dict[str, list[Step]]:
    """For each unfinished run, by identity, its missing steps in order."""
    criteria: dict[str, tuple[str, Criterion]] = {REFERENCE: (REFERENCE, Error())}
    criteria |= {key: (name, plan.spec.criteria[name]) for name, key in plan.score_keys.items()}
    missing = {}
    for run in plan.runs:
        folder = study.run(run.id)
        trained = folder.is_trained()
        steps = [] if trained else [Step(run, folder)]
        for key, (name, criterion) in criteria.items():
            if not trained or folder.scores(key) is None:
                steps.append(Step(run, folder, name, key, criterion))
        if steps:
            missing[run.id] = steps
    return missing


def trains(steps: list[Step]) -> bool:
    return steps[0].criterion is None
