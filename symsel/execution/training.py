"""The work of `run`: train each trial, and score it on each test set."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from symsel.core.fields import Target
from symsel.core.prose import duration, plural, significant
from symsel.criteria.interface import Criterion
from symsel.criteria.trivial import TrivialError
from symsel.execution.plan import Plan
from symsel.execution.steps import StoredRun, save_scores
from symsel.execution.work import Context, Step, Work
from symsel.store import REFERENCE, TRAINING, RunFolder, Study
from symsel.store.records import Manifest, Scoring
from symsel.store.states import States
from symsel.training.trial import Trial


@dataclass(frozen=True, eq=False)
class Training(Work):
    trial: Trial
    target: Target
    scorings: Sequence[Scoring]
    criteria: Mapping[str, Criterion]
    """By what their scores are kept by."""
    states: States
    until: int | None
    """The number of epochs after which it pauses, unscored."""

    def steps(self) -> list[Step]:
        [folder], trial, steps = self.folders, self.trial, []
        if not (trained := folder.is_trained()):
            start = self._start()
            epochs = len(start["val_error"]) if start else 0
            remark = f"going on from its checkpoint, after {plural(epochs, 'epoch')}" * bool(start)
            steps = [
                Step(
                    folder, self.label, TRAINING, TRAINING, self._train, trial.recipe.epochs, remark
                )
            ]
            if self.until is not None:
                return [] if len(folder.val_errors()) >= self.until else steps
        for each in self.scorings:
            if not (trained and folder.has(each)):
                score = partial(_score, trial, folder, each, self.criteria[each.criterion_key])
                steps.append(Step(folder, self.label, each.criterion, each.key, score))
        return steps

    def result(self) -> str:
        if not (record := self.folders[0].training()):
            return ""
        last, name = record.val_error[-1], "mae" if self.target.is_invariant else "error"
        error = f"{name} {significant(last)} {self.target.unit}".strip()
        error = f"accuracy {1 - last:.1%}" if self.target.classes else error
        return f"val {error} in {duration(record.seconds)}"

    def _start(self) -> dict[str, Any] | None:
        """Its own checkpoint, or a shorter training's state before its decay if that is further."""
        stable = self.trial.recipe.stable_epochs
        shared = self.states.latest(min(stable, self.until or stable))
        found = filter(None, [self.folders[0].checkpoint(), shared])
        return max(found, key=lambda state: len(state["val_error"]), default=None)

    def _train(self, context: Context) -> None:
        from symsel.training.loop import Checkpoints

        [folder], first = self.folders, self.scorings[0]
        if folder.is_trained():  # A worker may die just as it finishes.
            return

        def save(arrays: Mapping[str, Any]) -> None:
            with suppress(OSError):  # There may be room again by the time that the training ends.
                folder.save_checkpoint(arrays)

        def keep(epochs: int, arrays: Mapping[str, Any]) -> None:
            if epochs == self.trial.recipe.stable_epochs:
                self.states.save(epochs, arrays)
            if epochs == self.until:
                folder.save_checkpoint(arrays)

        checkpoints = Checkpoints(self._start(), save, context.checkpoint_every, keep)
        run = StoredRun(self.trial, context.problems, folder, first.test_set, first.test)
        run.train(context, checkpoints, self.until)


def trainings(
    plan: Plan, study: Study, manifest: Manifest, *, until: int | None = None
) -> list[Training]:
    """The longest first, so that no worker is left with one at the end.

    With `until`, each is advanced to so many epochs in all, and its folder has its `val_errors`.
    """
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
            study.states(plan.lineage(trial)),
            until if until and until < trial.recipe.epochs else None,
        )
        for trial in sorted(distinct, key=plan.cost, reverse=True)
    ]


def _score(
    trial: Trial, folder: RunFolder, scoring: Scoring, criterion: Criterion, context: Context
) -> None:
    run = StoredRun(trial, context.problems, folder, scoring.test_set, scoring.test)
    save_scores(folder, scoring.key, criterion, run.outcome(context.device))
