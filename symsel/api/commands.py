"""The commands as Python functions."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, get_args

from symsel.api.result import Result
from symsel.api.stored import Location
from symsel.core.errors import InputError, suggest
from symsel.core.fields import FieldType
from symsel.core.outcome import Outcome
from symsel.data.contents import Contents
from symsel.data.predictions.external import Predictions
from symsel.data.targets import Task
from symsel.execution.draws import Draw
from symsel.execution.executor import Engine, Executor, displacement, summary
from symsel.execution.plan import expand
from symsel.execution.progress import progress_console
from symsel.execution.specification import Spec
from symsel.execution.steps import StoredRun
from symsel.execution.training import trainings
from symsel.execution.work import backlog
from symsel.report.listings import list_runs
from symsel.selection import screen as screening
from symsel.selection.compare import score_predictions
from symsel.selection.comparison import compare_study
from symsel.selection.external_models import FileOptions, load_predictions
from symsel.spec.document import write_value
from symsel.spec.loading import (
    criteria_from,
    dataset_from,
    installed_criteria,
    load_spec,
    spec_from,
)
from symsel.store import DEFAULT_ROOT, Study
from symsel.store.records import RunEntry

Models = Location | Result | Mapping[str, Outcome | Sequence[Outcome]]
Source = Location | Mapping[str, Any]
"""A YAML file, or its values."""
Changes = Mapping[str, Any] | Sequence[str]
"""Values by dotted key, or `key=value` lines as `--set` takes them."""


def screen(
    spec: Source,
    *,
    data: Any = None,
    models: Mapping[str, Any] | None = None,
    out: Location | None = None,
    set: Changes | None = None,
    jobs: int | None = None,
    engine: Engine = "local",
    by: str | None = None,
    quiet: bool = False,
) -> Result:
    """Rank the spec's models with no training.

    >>> symsel.screen({"dataset": "generated", "group": ["O3", "O2"]}).recommended  # doctest: +SKIP
    """
    loaded, study = _open(spec, data, models, set, out, engine)
    executor = Executor(progress_console(quiet=quiet), engine, jobs)
    plan, manifest, failures = screening.screen(loaded, study, executor)
    folder = study.screen.folder.absolute()

    def load(entry: RunEntry, test_set: str | None) -> Outcome:
        trial = next(trial for trial in plan.runs if trial.id == entry.id)
        return Draw(trial, plan.problems, Study(folder).run(entry.id)).outcome()

    return Result(compare_study(study.screen, manifest, by=by), folder, failures, load)


def run(
    spec: Source,
    *,
    data: Any = None,
    models: Mapping[str, Any] | None = None,
    out: Location | None = None,
    set: Changes | None = None,
    best: int | None = None,
    jobs: int | None = None,
    device: str = "auto",
    engine: Engine = "local",
    wait: bool = True,
    checkpoint_every: float = 60,
    by: str | None = None,
    quiet: bool = False,
) -> Result:
    """Train and score what the study lacks.

    `data` takes the place of `dataset.path`, and `models` of the spec's own.

    >>> symsel.run("spec.yaml", set={"training.epochs": 5}).recommended  # doctest: +SKIP
    """
    loaded, study = _open(spec, data, models, set, out, engine)
    executor = Executor(progress_console(quiet=quiet), engine, jobs, device, checkpoint_every, wait)
    plan = expand(loaded)
    if best is not None:
        plan = screening.keep_best(plan, best, study, executor)
    manifest, folder = plan.manifest(), study.folder.absolute()
    failures = executor.complete(plan, trainings(plan, study, manifest), study, manifest)

    def load(entry: RunEntry, test_set: str | None) -> Outcome:
        trial = next(trial for trial in plan.runs if trial.id == entry.id)
        test = manifest.test_set(entry.target, test_set)
        return StoredRun(trial, plan.problems, Study(folder).run(entry.id), *test).outcome()

    return Result(compare_study(study, manifest, by=by), folder, failures, load)


def dry_run(
    spec: Source,
    *,
    data: Any = None,
    models: Mapping[str, Any] | None = None,
    out: Location | None = None,
    set: Changes | None = None,
) -> str:
    """Check the spec, and list its runs with what each still lacks. It changes nothing.

    >>> print(symsel.dry_run({"dataset": "generated"}))  # doctest: +SKIP
    """
    loaded, study = _open(spec, data, models, set, out, "local")
    study.check_usable("run")
    manifest = (plan := expand(loaded)).manifest()
    missing = backlog(works := trainings(plan, study, manifest))
    table = list_runs(plan, {work.trial.id: missing[work] for work in works if work in missing})
    state = f"{study.folder}: {summary(manifest, works, missing)}"
    return "\n".join([table, "", state, *plan.briefing(), displacement(manifest, study)]).strip()


def compare(
    *models: Models | list[Location],
    criteria: Sequence[str | Mapping[str, Any]] = (),
    by: str | None = None,
    target: str | None = None,
    task: Task | None = None,
    type: FieldType | None = None,
    irreps: str | None = None,
    columns: Mapping[str, str] | None = None,
    test_set: str | None = None,
    out: Location | None = None,
) -> Result:
    """Compare prediction files, studies, and outcomes by name; a list of outcomes is seeds.

    >>> symsel.compare("mine.npz", "runs/quick", criteria=["error"]).recommended  # doctest: +SKIP
    """
    files = FileOptions(task, type, irreps, columns or {})
    given = list(_predictions(models, target=target, options=files, test_set=test_set))
    if not given:
        raise InputError("nothing to compare; give files, studies, or {name: outcome}")
    asked = [criteria] if isinstance(criteria, str) else criteria
    chosen, notes = (criteria_from(asked), []) if asked else installed_criteria()
    with nullcontext(out) if out else tempfile.TemporaryDirectory() as folder:
        study, name = Study(Path(folder)), "" if out else "comparison"
        manifest, failures = score_predictions(
            given, study, chosen, required=bool(asked), notes=notes, name=name
        )
        comparison = compare_study(study, manifest, by=by)
        if out:
            return Result(comparison, study.folder.absolute(), failures)
        outcomes = {run.id: study.run(run.id).outcome() for run in manifest.runs}
    return Result(comparison, None, failures, lambda entry, test_set: outcomes[entry.id])


def read(path: Any, **options: Any) -> Contents:
    """The structures and keys in the user's files. Options are those of a spec's `dataset`."""
    return dataset_from({"path": path, **options}).contents


def _as_paths(data: Any) -> Any:
    from symsel.data.files.memory import as_paths  # The readers are slow to import.

    return as_paths(data)


def _open(
    spec: Source,
    data: Any,
    models: Mapping[str, Any] | None,
    changes: Changes | None,
    out: Location | None,
    engine: Engine,
) -> tuple[Spec, Study]:
    if engine not in get_args(Engine):
        raise InputError(f"unknown engine '{engine}'; {suggest(engine, get_args(Engine))}")
    if isinstance(changes, Mapping):
        changes = [f"{key}={write_value(value)}" for key, value in changes.items()]
    lines = [changes] if isinstance(changes, str) else list(changes or ())
    if models is not None:
        lines.insert(0, f"models={write_value(models)}")
    if data is not None:
        lines.insert(0, f"dataset.path={write_value(_as_paths(data))}")
    loaded = spec_from(spec, lines) if isinstance(spec, Mapping) else load_spec(Path(spec), lines)
    folder = Path(out or DEFAULT_ROOT / loaded.name)
    # A job may start in any folder.
    return loaded, Study(folder.absolute() if engine == "slurm" else folder)


def _predictions(models: Sequence[Any], **options: Any) -> Iterator[Predictions]:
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
    yield from load_predictions(paths, **options)
    for name, outcomes in named:
        for seed, outcome in enumerate(outcomes if isinstance(outcomes, Sequence) else [outcomes]):
            if not isinstance(outcome, Outcome):
                raise InputError(f"'{name}' is no Outcome; symsel.capture makes one of a model")
            yield Predictions.of(str(name), outcome, seed=seed)
