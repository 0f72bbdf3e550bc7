"""Scoring predictions into a study, which is then reported like any other."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from symsel.core.errors import InputError
from symsel.core.outcome import Lacking, Outcome
from symsel.core.prose import listing, plural, split_sizes
from symsel.criteria.interface import Criterion
from symsel.criteria.scoring import apply
from symsel.criteria.trivial import TrivialError
from symsel.data.predictions.alignment import align
from symsel.data.predictions.external import Predictions
from symsel.execution.executor import Executor
from symsel.execution.machine import library_versions
from symsel.execution.plan import score_key
from symsel.execution.progress import progress_console
from symsel.execution.steps import save_scores
from symsel.execution.work import Context, Step, Work
from symsel.store import REFERENCE, Study
from symsel.store.records import Manifest, RunEntry

Runs = Mapping[str, tuple[Predictions, Outcome]]
"""By identity."""


@dataclass(frozen=True, eq=False)
class _Scoring(Work):
    outcome: Outcome
    criteria: Mapping[str, tuple[str, Criterion]]
    """Each with its name, by what its scores are kept by."""

    def steps(self) -> list[Step]:
        [folder] = self.folders
        return [
            Step(folder, self.label, name, key, partial(self._score, key, criterion))
            for key, (name, criterion) in self.criteria.items()
            if folder.scores(key) is None
        ]

    def _score(self, key: str, criterion: Criterion, context: Context) -> None:
        save_scores(self.folders[0], key, criterion, self.outcome)


def score_predictions(
    models: Sequence[Predictions],
    study: Study,
    criteria: Mapping[str, Criterion],
    *,
    required: bool,
    notes: Sequence[str] = (),
    name: str = "",
) -> tuple[Manifest, int]:
    """By those criteria that all models allow, unless `required`. Also returns the failures.

    A score of only some models would prefer one that met no rival.
    """
    models, alignment = align(models)
    pairs = [(each, each.outcome()) for each in models]
    runs = {_identity(*pair): pair for pair in pairs}
    left_out = {name: why for name, each in criteria.items() if (why := _unmet(each, runs))}
    _refuse_if(required, left_out)
    usable = {score_key(n, each): (n, each) for n, each in criteria.items() if n not in left_out}
    works = [
        _Scoring(each.model, [study.run(identity)], 1, outcome, usable)
        for identity, (each, outcome) in runs.items()
    ]
    with study.writing("compare"):
        failures = Executor(progress_console(quiet=True)).complete_here(works)
        for criterion in criteria:
            own = [(step, failure) for step, failure in failures if step.name == criterion]
            if lacking := {step.label: failure.lacking for step, failure in own if failure.lacking}:
                first = next(iter(lacking.values()))
                left_out[criterion] = f"{first}, {_not_given(list(lacking), runs)}"
            elif sum(failure.declined for _, failure in own) == len(runs) and not required:
                left_out[criterion] = own[0][1].reason
        _refuse_if(required, left_out)
        # Each model has an offset of its own, so the reference that they share can use none.
        reference = apply(TrivialError(with_offset=False), pairs[0][1])
        for identity, (_, outcome) in runs.items():
            study.run(identity).save_outcome(outcome)
            study.run(identity).save_scores(REFERENCE, reference)
        kept = {name: each for name, each in criteria.items() if name not in left_out}
        notes = [*alignment, *notes, *_notes({n: left_out[n] for n in criteria if n in left_out})]
        manifest = _manifest(runs, kept, notes, name or study.folder.resolve().name)
        study.save_manifest(manifest)
    return manifest, sum(step.name in kept for step, _ in failures)


def _unmet(criterion: Criterion, runs: Runs) -> str:
    for need in criterion.needs:
        if lacking := [each.model for each, outcome in runs.values() if not outcome.has(need)]:
            return f"{Lacking(need)}, {_not_given(lacking, runs)}"
    return ""


def _refuse_if(required: bool, left_out: Mapping[str, str]) -> None:
    for name, reason in left_out.items() if required else ():
        raise InputError(f"criterion '{name}' cannot be used: {reason}")


def _notes(left_out: Mapping[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(left_out.values()):
        first, *others = (f"'{name}'" for name, why in left_out.items() if why == reason)
        likewise = f" So {'are' if others[1:] else 'is'} {listing(others)}." if others else ""
        yield f"{first} is left out: {reason}.{likewise}"


def _not_given(models: Sequence[str], runs: Runs) -> str:
    everyone = len(models) == len(runs) > 1
    return f"not given for {'any model' if everyone else listing(list(dict.fromkeys(models)))}"


def _identity(each: Predictions, outcome: Outcome) -> str:
    content = hashlib.sha256(repr((each.model, each.seed)).encode())
    for key, array in outcome.arrays.items():
        content.update(key.encode() + np.asarray(array).tobytes())
    return content.hexdigest()[:16]


def _manifest(
    runs: Runs, criteria: Mapping[str, Criterion], notes: list[str], name: str
) -> Manifest:
    given, outcomes = zip(*runs.values(), strict=True)
    target = replace(given[0].target, name=given[0].target.name or "target")
    known = "training" if outcomes[0].has("train") else "validation"
    models = {each.model: each.source for each in given}
    return Manifest(
        command="compare",
        name=name,
        summary=f"{plural(len(models), 'model')}, {split_sizes(outcomes[0].splits)}",
        notes=notes,
        started=datetime.now(UTC),
        spec={
            "models": models,
            "criteria": [{key: c.model_dump(mode="json")} for key, c in criteria.items()],
        },
        versions=library_versions(),
        targets=[target],
        trivial_predictors={
            target.name: "commonest class" if target.classes else f"{known} median"
        },
        score_keys={key: score_key(key, criterion) for key, criterion in criteria.items()},
        runs=[
            RunEntry(
                id=identity,
                target=target.name,
                model=each.model,
                seed=each.seed,
                parameters=each.parameters,
                seconds=each.seconds,
            )
            for identity, (each, _) in runs.items()
        ],
    )
