"""Training, screening and auditing the tasks of one spec."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import starmap
from pathlib import Path
from statistics import fmean
from typing import Any

from study.audit import Audit, Truth, choosing_scores, one_of_each
from study.truth import SHORT, best_recipes, fair_runs, record_of, train, varied
from symsel.execution.executor import Executor
from symsel.execution.specification import Spec
from symsel.selection.columns import Column, error_column, evidence_column
from symsel.selection.comparison import TargetComparison, compare_study
from symsel.selection.screen import screen
from symsel.spec.loading import load_spec
from symsel.spec.plugins import CRITERIA
from symsel.store import Study
from symsel.store.records import SCREENING_CRITERION
from symsel.training.trial import Trial

Row = dict[str, Any]


@dataclass(frozen=True)
class Results:
    trainings: list[Row]
    audits: list[Row]


def carry_out(file: Path, root: Path) -> Results:
    spec = load_spec(file, ["criteria=error"])
    trained, cut_short = Study(root / spec.name / "trained"), Study(root / spec.name / "cut-short")
    installed = {entry.name: CRITERIA.load(entry)() for entry in CRITERIA.installed()}
    tried, runs = fair_runs(spec, trained)
    train(
        replace(spec, criteria={n: c for n, c in installed.items() if c.needs_training}),
        trained,
        runs,
    )
    screen(replace(spec, criteria=installed), trained, Executor())

    # The baseline is given, for nothing, the rate that did best in a short training.
    quick = best_recipes([run for run in tried if run.recipe.epochs == SHORT], trained)
    train(spec, cut_short, _cut_to_screen(spec, quick, trained))

    results = Results([], [])
    blocks = (compare_study(study).blocks for study in (trained, trained.screen, cut_short))
    for block, screened, short in zip(*blocks, strict=True):
        task = {"set": file.parent.name, "task": f"{spec.name}/{block.target.name}"}
        its_runs = [run for run in runs if run.target == block.target.name]
        results.trainings.extend(task | row for row in _trainings(Truth(block), its_runs, trained))
        audits = _audits(Truth(block), screened, short, its_runs, (trained, cut_short))
        results.audits.extend(task | asdict(audit) for audit in audits)
    return results


def _audits(
    truth: Truth,
    screened: TargetComparison,
    short: TargetComparison,
    runs: Sequence[Trial],
    studies: tuple[Study, Study],
) -> Iterator[Audit]:
    (trained, cut_short), target = studies, truth.block.target.name
    unit = _training_seconds(trained, target)

    def untrained(method: str, column: Column, picked: str | None = None) -> Audit:
        shared, alone = _screen_seconds(trained, column.criterion)
        return replace(truth.audit(method, column, shared / unit, picked), cost_alone=alone / unit)

    # Where its recommendation is withheld, a screen is judged by the model that leads all the same.
    if leading := evidence_column(screened.columns):
        yield untrained("screen", leading, screened.recommendation.model)
    yield from starmap(untrained, choosing_scores(screened))
    for method, column in choosing_scores(truth.block):
        manifest = trained.manifest()
        key = manifest.scorings(target, manifest.score_keys[column.criterion])[0].key
        scoring = one_of_each([(run.model, trained.run(run.id).cpu_seconds(key)) for run in runs])
        yield truth.audit(method, column, 1 + scoring / unit)
    if errors := error_column(short.columns, "val"):
        yield truth.audit("short training", errors, _training_seconds(cut_short, target) / unit)
    # The specs list their largest group first.
    fullest = next(run.model for run in runs if run.variant.name == "equivariant")
    yield truth.audit_pick("always equivariant", fullest, cost=0)


def _trainings(truth: Truth, runs: Sequence[Trial], study: Study) -> Iterator[Row]:
    for model, run in {run.model: run for run in runs}.items():
        seconds = [(model, record_of(r.id, study).cpu_seconds) for r in runs if r.model == model]
        yield {
            "model": model,
            "parameters": run.parameters,
            "epochs": run.recipe.epochs,
            "learning_rate": run.recipe.learning_rate,
            "test_error": truth.error(model),
            "stderr": truth.column.cells[model].estimate.stderr,
            "cpu_seconds": one_of_each(seconds),
        }


def _cut_to_screen(spec: Spec, runs: Sequence[Trial], study: Study) -> Iterator[Trial]:
    """With the epochs that a screen of its target alone would buy."""
    _, budget = _screen_seconds(study, SCREENING_CRITERION)
    for run in runs:
        whole = sum(record_of(r.id, study).cpu_seconds for r in runs if r.target == run.target)
        yield varied(spec, run, epochs=max(round(run.recipe.epochs * budget / whole), 1))


def _training_seconds(study: Study, target: str) -> float:
    runs = [run for run in study.manifest().runs if run.target == target]
    return one_of_each([(run.model, record_of(run.id, study).cpu_seconds) for run in runs])


def _screen_seconds(study: Study, criterion: str) -> tuple[float, float]:
    """For each target of several, and for one alone, which would have done the work they share."""
    manifest, draws = study.screen.manifest(), defaultdict(list)
    for run in manifest.runs:
        seconds = study.screen.run(run.id).cpu_seconds(manifest.score_keys[criterion])
        draws[run.model, run.seed].append(seconds)
    return sum(map(fmean, draws.values())), sum(map(max, draws.values()))
