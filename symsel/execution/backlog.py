"""What a plan still lacks in a study."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from symsel.criteria.interface import Criterion
from symsel.criteria.trivial import TrivialError
from symsel.execution.plan import Plan
from symsel.store import REFERENCE, TRAINING, RunFolder, Study
from symsel.training.trial import Trial

Criteria = Mapping[str, tuple[str, Criterion]]
"""Each with its name, by what its scores are kept by."""


@dataclass(frozen=True)
class Step:
    """Training a run, or scoring it by one criterion."""

    run: Trial
    folder: RunFolder
    name: str = TRAINING
    key: str = TRAINING
    criterion: Criterion | None = None


@dataclass(frozen=True)
class Task:
    """One run, and the criteria that it is to be scored by."""

    run: Trial
    folder: RunFolder
    criteria: Criteria

    def steps(self) -> list[Step]:
        """Those that are missing just now, in order."""
        unscored = [key for key in self.criteria if self.folder.scores(key) is None]
        # Files that are about to be read are checked to the last byte.
        trained = self.folder.is_trained(thorough=bool(unscored))
        scoring = [
            Step(self.run, self.folder, name, key, criterion)
            for key, (name, criterion) in self.criteria.items()
            if key in unscored or not trained
        ]
        return scoring if trained else [Step(self.run, self.folder), *scoring]


def tasks_of(plan: Plan, study: Study) -> Iterator[Task]:
    """The longest first, so that no worker is left with one at the end."""
    criteria: dict[str, tuple[str, Criterion]] = {REFERENCE: (REFERENCE, TrivialError())}
    criteria |= {key: (name, plan.spec.criteria[name]) for name, key in plan.score_keys.items()}
    for run in sorted(plan.runs, key=plan.cost, reverse=True):
        yield Task(run, study.run(run.id), criteria)


def backlog(plan: Plan, study: Study) -> dict[str, list[Step]]:
    """For each unfinished run, by identity, its missing steps in order."""
    return {task.run.id: steps for task in tasks_of(plan, study) if (steps := task.steps())}


def trains(steps: list[Step]) -> bool:
    return steps[0].criterion is None
