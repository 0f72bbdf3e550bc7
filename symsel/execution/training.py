"""The work of `run`: train each trial, and score it on each test set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from symsel.core.fields import Target
from symsel.core.prose import duration, significant
from symsel.criteria.interface import Criterion
from symsel.criteria.trivial import TrivialError
from symsel.execution.plan import Plan
from symsel.execution.steps import StoredRun, save_scores
from symsel.execution.work import Context, Step, Work
from symsel.store import REFERENCE, TRAINING, RunFolder, Study
from symsel.store.records import Manifest, Scoring
from symsel.training.trial import Trial


@dataclass(frozen=True, eq=False)
class Training(Work):
    trial: Trial
    target: Target
    scorings: Sequence[Scoring]
    criteria: Mapping[str, Criterion]
    """By what their scores are kept by."""

    def steps(self) -> list[Step]:
        [folder], trial = self.folders, self.trial
        trained, steps = folder.is_trained(), []
        if not trained:
            train = partial(_train, trial, folder, self.scorings[0])
            steps.append(Step(folder, self.label, TRAINING, TRAINING, train, trial.recipe.epochs))
        for each in self.scorings:
            if not (trained and folder.has(each)):
                score = partial(_score, trial, folder, each, self.criteria[each.criterion_key])
                steps.append(Step(folder, self.label, each.criterion, each.key, score))
        return steps

    def result(self) -> str:
        if not (record := self.folders[0].training()):
            return ""
        last = record.val_error[-1]
        error = f"mae {significant(last)} {self.target.unit}".strip()
        error = f"accuracy {1 - last:.1%}" if self.target.classes else error
        return f"val {error} in {duration(record.seconds)}"


def trainings(plan: Plan, study: Study, manifest: Manifest) -> list[Training]:
    """The longest first, so that no worker is left with one at the end."""
    criteria: dict[str, Criterion] = {REFERENCE: TrivialError()}
    criteria |= {key: plan.spec.criteria[name] for name, key in manifest.score_keys.items()}
    distinct = {trial.id: trial for trial in plan.runs}.values()
    return [
        Training(
            plan.label(trial),
            [study.run(trial.id)],
            plan.cost(trial),
            trial,
            plan.tasks[trial.target].target,
            manifest.scorings(trial.target),
            criteria,
        )
        for trial in sorted(distinct, key=plan.cost, reverse=True)
    ]


def _train(trial: Trial, folder: RunFolder, first: Scoring, context: Context) -> None:
    if not folder.is_trained():  # A worker may die just as it finishes.
        StoredRun(trial, context.problems, folder, first.test_set, first.test).train(context)


def _score(
    trial: Trial, folder: RunFolder, scoring: Scoring, criterion: Criterion, context: Context
) -> None:
    run = StoredRun(trial, context.problems, folder, scoring.test_set, scoring.test)
    save_scores(folder, scoring.key, criterion, run.outcome(context.device))
