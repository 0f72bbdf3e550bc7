"""Scoring entrants into a study, which is then reported like any other."""

import hashlib
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from symsel.core.errors import InputError, describe
from symsel.core.fields import Target
from symsel.core.outcome import Lacking, Outcome
from symsel.core.prose import listing, plural, split_sizes
from symsel.criteria.interface import Criterion, CriterionError, Score
from symsel.criteria.scoring import apply
from symsel.criteria.trivial import TrivialError
from symsel.data.predictions.alignment import align
from symsel.data.predictions.external import Predictions
from symsel.execution.machine import library_versions
from symsel.execution.plan import score_key
from symsel.spec.loading import criteria_from
from symsel.spec.plugins import CRITERIA
from symsel.spec.schema import DEFAULT_CRITERIA
from symsel.store import REFERENCE, Study
from symsel.store.records import Manifest, RunEntry

Runs = Mapping[str, tuple[Predictions, Outcome]]
"""By identity."""


@dataclass
class _Scored:
    """One criterion's results, by run."""

    scores: dict[str, list[Score]] = field(default_factory=dict)
    failures: dict[str, tuple[str, str]] = field(default_factory=dict)


class _LeftOut(Exception):
    """A score of only some models would prefer one that met no rival."""


def score_predictions(
    entrants: Sequence[Predictions],
    study: Study,
    *,
    criteria: Sequence[object] = (),
    name: str = "",
) -> int:
    """By every installed criterion that they allow, unless some are named. Returns the failures."""
    study.check_usable("compare")
    entrants, notes = align(entrants)
    chosen = criteria_from(criteria) if criteria else dict(_installed(notes))
    unit = next((entrant.target.unit for entrant in entrants if entrant.target.unit), "")
    pairs = [
        (each, each.outcome().changed(target=replace(each.target, unit=unit))) for each in entrants
    ]
    runs = {_identity(*pair): pair for pair in pairs}
    results, left_out = {}, defaultdict(list)
    for criterion in list(chosen):
        try:
            results[criterion] = _score(criterion, chosen[criterion], runs, study, bool(criteria))
        except _LeftOut as reason:
            if criteria:
                raise InputError(f"criterion '{criterion}' cannot be used: {reason}") from reason
            left_out[str(reason)].append(f"'{criterion}'")
            del chosen[criterion]
    for why, (first, *others) in left_out.items():
        likewise = f" So {'are' if others[1:] else 'is'} {listing(others)}." if others else ""
        notes.append(f"{first} is left out: {why}.{likewise}")
    manifest = _manifest(runs, chosen, notes, name or study.folder.resolve().name)
    # Each model has an offset of its own, so the reference that they share can use none.
    reference = apply(TrivialError(with_offset=False), pairs[0][1])
    with study.writing("compare"):
        for identity, (_, outcome) in runs.items():
            folder = study.run(identity)
            folder.save_outcome(outcome)
            folder.save_scores(REFERENCE, reference)
            for criterion, result in results.items():
                key = manifest.score_keys[criterion]
                if identity in result.failures:
                    folder.save_failure(key, *result.failures[identity])
                else:
                    folder.save_scores(key, result.scores[identity])
        study.save_manifest(manifest)
    return sum(len(result.failures) for result in results.values())


def _installed(notes: list[str]) -> Iterator[tuple[str, Criterion]]:
    for name in dict.fromkeys([*DEFAULT_CRITERIA, *(entry.name for entry in CRITERIA.installed())]):
        try:
            yield name, criteria_from([name])[name.lower()]
        except InputError as error:
            notes.append(f"'{name}' is left out: {error}.")


def _score(name: str, criterion: Criterion, runs: Runs, study: Study, asked: bool) -> _Scored:
    for need in criterion.needs:
        if lacking := [e.model for e, outcome in runs.values() if not outcome.has(need)]:
            raise _LeftOut(f"{Lacking(need)}, {_not_given(lacking, runs)}")
    result, declined = _Scored(), []
    for identity, (entrant, outcome) in runs.items():
        try:
            # Standard output is for results, whatever a plugin prints.
            with redirect_stdout(sys.stderr):
                stored = study.run(identity).scores(score_key(name, criterion))
                result.scores[identity] = stored or apply(criterion, outcome)
        except Lacking as error:
            raise _LeftOut(f"{error}, {_not_given([entrant.model], runs)}") from error
        except (Exception, SystemExit) as error:
            declined += [describe(error)] * isinstance(error, CriterionError)
            result.failures[identity] = describe(error), traceback.format_exc()
    if len(declined) == len(runs) and not asked:
        raise _LeftOut(declined[0])
    return result


def _not_given(models: Sequence[str], runs: Runs) -> str:
    everyone = len(models) == len(runs) > 1
    return f"not given for {'any model' if everyone else listing(list(dict.fromkeys(models)))}"


def _identity(entrant: Predictions, outcome: Outcome) -> str:
    content = hashlib.sha256(repr((entrant.model, entrant.seed)).encode())
    for key, array in outcome.arrays.items():
        content.update(key.encode() + np.asarray(array).tobytes())
    return content.hexdigest()[:16]


def _manifest(
    runs: Runs, criteria: Mapping[str, Criterion], notes: list[str], name: str
) -> Manifest:
    entrants, outcomes = zip(*runs.values(), strict=True)
    stated, width = [entrant.target for entrant in entrants], entrants[0].width
    numbered = tuple(map(str, range(width))) if width > 1 else ()
    target = Target(
        next((target.name for target in stated if target.name), "target"),
        outcomes[0].unit,
        description=next((target.description for target in stated if target.description), ""),
        classes=next((target.classes for target in stated if target.classes), numbered),
    )
    known = "training" if outcomes[0].has("train") else "validation"
    models = {entrant.model: entrant.source for entrant in entrants}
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
        trivial_predictors={target.name: "commonest class" if width > 1 else f"{known} median"},
        score_keys={key: score_key(key, criterion) for key, criterion in criteria.items()},
        runs=[
            RunEntry(
                id=identity,
                target=target.name,
                model=entrant.model,
                seed=entrant.seed,
                parameters=entrant.parameters,
                seconds=entrant.seconds,
            )
            for identity, (entrant, _) in runs.items()
        ],
    )
