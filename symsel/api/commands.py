"""The commands as Python functions."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

from symsel.api.result import Result
from symsel.core.errors import InputError
from symsel.core.outcome import Outcome
from symsel.data.contents import Contents
from symsel.data.predictions.external import Predictions
from symsel.data.targets import Task
from symsel.execution.draws import Draw
from symsel.execution.plan import Plan, expand
from symsel.execution.steps import StoredRun
from symsel.execution.study import Execution, complete, progress_console
from symsel.selection import screen as screening
from symsel.selection.compare import score_predictions
from symsel.selection.comparison import compare_study
from symsel.selection.external_models import load_predictions
from symsel.spec.document import write_value
from symsel.spec.loading import dataset_from, load_spec, spec_from
from symsel.spec.screening import screening_plan
from symsel.store import DEFAULT_ROOT, Study
from symsel.store.records import RunEntry

Location = str | os.PathLike[str]
Models = Location | Result | Mapping[str, Outcome | Sequence[Outcome]]


def screen(
    spec: Location | Mapping[str, Any],
    *,
    out: Location | None = None,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    by: str | None = None,
    quiet: bool = False,
) -> Result:
    """Rank the spec's variants and groups with no training."""
    plan = _plan(spec, set or {})
    study = Study(Path(out or DEFAULT_ROOT / plan.spec.name).absolute())
    manifest, _ = screening.screen(plan.spec, study, progress_console(quiet=quiet), jobs)
    runs = {each.id: each for each in screening_plan(plan.spec).runs}

    def load(entry: RunEntry) -> Outcome:
        return Draw(runs[entry.id], plan.problems, study.screen.run(entry.id)).outcome()

    return Result(compare_study(study.screen, manifest, by=by), study.screen.folder, load)


def run(
    spec: Location | Mapping[str, Any],
    *,
    out: Location | None = None,
    set: Mapping[str, Any] | None = None,
    best: int | None = None,
    jobs: int | None = None,
    device: str = "auto",
    engine: Literal["local", "slurm"] = "local",
    by: str | None = None,
    quiet: bool = False,
) -> Result:
    """Train and score what the study lacks. `spec` is a YAML file, or its values."""
    plan = _plan(spec, set or {})
    study = Study(Path(out or DEFAULT_ROOT / plan.spec.name).absolute())
    console = progress_console(quiet=quiet)
    if best is not None:
        plan = screening.keep_best(plan, best, study, console, jobs)
    manifest, _ = complete(plan, study, console, Execution(engine, jobs, device))
    runs = {each.id: each for each in plan.runs}

    def load(entry: RunEntry) -> Outcome:
        return StoredRun(runs[entry.id], plan.problems, study.run(entry.id)).outcome()

    return Result(compare_study(study, manifest, by=by), study.folder, load)


def compare(
    *models: Models | list[Location],
    criteria: Sequence[str | Mapping[str, Any]] = (),
    by: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    out: Location | None = None,
) -> Result:
    """Compare prediction files, studies, and outcomes by name; a list of outcomes is seeds."""
    entrants = list(_entrants(models, target, task))
    if not entrants:
        raise InputError("nothing to compare; give files, studies, or {name: outcome}")
    asked = [criteria] if isinstance(criteria, str) else criteria
    with nullcontext(out) if out else tempfile.TemporaryDirectory() as folder:
        study = Study(Path(folder).absolute())
        score_predictions(entrants, study, criteria=asked, name="" if out else "comparison")
        comparison = compare_study(study, by=by)
        outcomes = {run.id: study.run(run.id).outcome() for run in comparison.manifest.runs}
    return Result(comparison, study.folder if out else None, lambda entry: outcomes[entry.id])


def read(path: Location, **options: Any) -> Contents:
    """The structures and keys in the user's files. Options are those of a spec's `dataset`."""
    return dataset_from({"path": path, **options}).contents


def _plan(spec: Location | Mapping[str, Any], changes: Mapping[str, Any]) -> Plan:
    overrides = [f"{key}={write_value(value)}" for key, value in changes.items()]
    if isinstance(spec, Mapping):
        return expand(spec_from(spec, overrides))
    return expand(load_spec(Path(spec), overrides))


def _entrants(
    models: Sequence[Any], target: str | None, task: Task | None
) -> Iterator[Predictions]:
    paths: list[Path] = []
    named: list[tuple[Any, Any]] = []
    for item in (one for some in models for one in (some if isinstance(some, list) else [some])):
        if isinstance(item, Mapping):
            named += item.items()
        elif isinstance(item, Result) and item.folder:
            paths.append(item.folder)
        elif isinstance(item, str | os.PathLike):
            paths.append(Path(item))
        else:
            given = f"cannot compare this {type(item).__name__}"
            raise InputError(f"{given}; give files, stored studies, or {{name: outcome}}")
    yield from load_predictions(paths, target=target, task=task)
    for name, outcomes in named:
        for seed, outcome in enumerate(outcomes if isinstance(outcomes, Sequence) else [outcomes]):
            if not isinstance(outcome, Outcome):
                raise InputError(f"'{name}' is no Outcome; symsel.capture makes one of a model")
            yield Predictions.of(str(name), outcome, seed=seed)
