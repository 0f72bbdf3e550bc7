"""The comparison of a stored study: a block for each target."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean

from symsel.core.fields import Target
from symsel.core.prose import listing, plural
from symsel.criteria.interface import Score
from symsel.criteria.scoring import why_not_applicable
from symsel.selection.agreement import Agreement, agreements
from symsel.selection.columns import Column, compare_scores, error_column, error_score
from symsel.selection.estimates import Estimate
from symsel.selection.learning import constant_rivals
from symsel.selection.recommendation import (
    Recommendation,
    check_deciding_score,
    is_called,
    recommend,
    recommend_untrained,
    still_improving,
)
from symsel.store import MISSING_OR_DAMAGED, REFERENCE, TRAINING, Study
from symsel.store.records import SCREENING_SCORE, Manifest, RunEntry, TrainingRecord


@dataclass(frozen=True)
class ModelSummary:
    name: str
    parameters: int | None
    seeds: int
    """How many have been trained."""
    seconds: float | None
    """The wall time of one training, on average."""
    improving: bool
    val_errors: Sequence[float] = ()
    """After each epoch, on average."""
    cost: float | None = None
    """Seconds of processor time, which other load leaves alone; on a GPU, of wall time."""


@dataclass(frozen=True)
class TargetComparison:
    target: Target
    models: Sequence[ModelSummary]
    columns: Sequence[Column]
    trivial_predictor: str
    reference: Sequence[Column]
    """The trivial predictor's errors."""
    recommendation: Recommendation
    gaps: Sequence[str]
    """What failed or has not been done."""
    unfinished: Collection[str] = ()
    """The criteria that some run lacks."""
    screened: bool = False
    train_size: int | None = None
    smaller: Sequence["TargetComparison"] = ()
    """The same comparison at each lesser training size."""
    not_applicable: Collection[tuple[str, str]] = ()
    """The criteria that have no meaning for this target, each with its reason."""

    @property
    def sizes(self) -> list["TargetComparison"]:
        return [*self.smaller, self]

    def is_whole(self, column: Column) -> bool:
        return column.criterion not in self.unfinished


@dataclass(frozen=True)
class Comparison:
    manifest: Manifest
    blocks: Sequence[TargetComparison]
    agreements: Sequence[Agreement]


@dataclass(frozen=True)
class _Result:
    entry: RunEntry
    training: TrainingRecord | None
    scores: Mapping[str, list[Score]]
    reference: list[Score] | None
    gaps: Sequence[str]
    not_applicable: Sequence[tuple[str, str]] = ()


def compare_study(
    study: Study, manifest: Manifest | None = None, *, by: str | None = None
) -> Comparison:
    """A command gives its own manifest, since another may since have replaced it."""
    manifest = manifest or study.manifest()
    blocks = []
    for target in manifest.targets:
        deciding = by or (SCREENING_SCORE if manifest.command == "screen" else error_score(target))
        sizes = manifest.runs_by_size(target.name)
        *smaller, largest = (_block(study, manifest, target, runs, deciding) for runs in sizes)
        blocks.append(replace(largest, smaller=smaller))
    if by and (columns := [column for block in blocks for column in block.columns]):
        check_deciding_score(columns, by)
    # A score that met only some of the models says nothing of how well it chooses.
    whole = [[column for column in block.columns if block.is_whole(column)] for block in blocks]
    notes = [*manifest.notes, *_not_applicable_notes(blocks)]
    return Comparison(manifest.model_copy(update={"notes": notes}), blocks, agreements(whole))


def _not_applicable_notes(blocks: Sequence[TargetComparison]) -> Iterator[str]:
    for pair in dict.fromkeys(pair for block in blocks for pair in block.not_applicable):
        targets = [f"'{block.target.name}'" for block in blocks if pair in block.not_applicable]
        yield f"criterion '{pair[0]}' does not apply to {listing(targets)}: {pair[1]}."


def _block(
    study: Study, manifest: Manifest, target: Target, entries: Sequence[RunEntry], by: str
) -> TargetComparison:
    screened = manifest.command == "screen"
    results: dict[str, list[_Result]] = defaultdict(list)
    for entry in entries:
        results[entry.model].append(_load(study, manifest, entry))
    models = [_summarise(seeds) for seeds in results.values()]
    runs = [result for seeds in results.values() for result in seeds]
    columns = compare_scores(
        {model: [r.scores for r in seeds] for model, seeds in results.items()}, paired=screened
    )
    # The trivial predictor is the same in every run of a target.
    trivial = next((r.reference for r in runs if r.reference), [])
    predictor = manifest.trivial_predictors[target.name]
    reference = compare_scores({predictor: [{"error": trivial}]})
    caveats = list(_caveats(models, results, by))
    if screened:
        recommendation = recommend_untrained(
            columns,
            {entry.model: entry.group for entry in entries},
            by=by,
            caveats=["nothing is trained", *caveats],
        )
    else:
        rivals = _rivals(study, manifest, runs, error_column(reference, "val"))
        recommendation = recommend(columns, rivals, costs(models), by=by, caveats=caveats)
    unfinished = {name for name in manifest.score_keys if any(name not in r.scores for r in runs)}
    gaps = _gaps(results)
    return TargetComparison(
        target,
        models,
        columns,
        predictor,
        reference,
        recommendation,
        gaps,
        unfinished,
        screened,
        entries[0].train_size,
        not_applicable=[pair for result in runs for pair in result.not_applicable],
    )


def _rivals(
    study: Study, manifest: Manifest, runs: Sequence[_Result], trivial: Column | None
) -> list[Estimate]:
    """The best constants, from any run's labels; with none left, the trivial predictor alone."""
    if trivial is None:
        return []
    # External models each have an offset of their own, which is part of what they predict.
    with_offset = manifest.command == "run"
    for result in (result for result in runs if result.reference):
        with suppress(*MISSING_OR_DAMAGED):
            outcome = study.run(result.entry.id).outcome()
            return constant_rivals(outcome, trivial.score, with_offset=with_offset)
    return [cell.estimate for cell in trivial.cells.values()]


def costs(models: Sequence[ModelSummary]) -> dict[str, float]:
    """In time; or in parameters, where the time of some external model is not known."""
    scored = [model for model in models if model.seeds]
    times = {model.name: model.cost for model in scored if model.cost is not None}
    sizes = {model.name: float(model.parameters) for model in scored if model.parameters}
    return next((known for known in (times, sizes) if len(known) == len(scored)), {})


def _load(study: Study, manifest: Manifest, entry: RunEntry) -> _Result:
    folder = study.run(entry.id)

    def gap(what: str, *steps: str) -> str:
        if reason := next(filter(None, map(folder.failure, steps)), None):
            return f"{what} failed ({reason})"
        if damaged := [file for step in steps for file in folder.damaged(step)]:
            return f"{damaged[0].relative_to(study.folder)} is damaged; run the spec again"
        return f"{what} is not done"

    if (training := folder.training()) is None and manifest.command == "run":
        return _Result(entry, None, {}, None, [gap("training", TRAINING)])
    scores: dict[str, list[Score]] = {}
    gaps, not_applicable = [], []
    for criterion, key in manifest.score_keys.items():
        scorings = manifest.scorings(entry.target, key)
        if (stored := folder.scores_on_all(scorings)) is None:
            gaps.append(gap(f"criterion '{criterion}'", *(each.key for each in scorings)))
        elif reason := why_not_applicable(stored):
            scores[criterion] = []
            not_applicable.append((criterion, reason))
        else:
            scores[criterion] = stored
    scorings = manifest.scorings(entry.target, REFERENCE)
    if (reference := folder.scores_on_all(scorings)) is None and not gaps:
        gaps.append(gap("the trivial predictor", *(each.key for each in scorings)))
    return _Result(entry, training, scores, reference, gaps, not_applicable)


def _summarise(seeds: Sequence[_Result]) -> ModelSummary:
    model, parameters = seeds[0].entry.model, seeds[0].entry.parameters
    records = [result.training for result in seeds if result.training]
    if not records:
        times = [result.entry.seconds for result in seeds if result.entry.seconds is not None]
        scored = sum(bool(result.scores) for result in seeds)
        stated = fmean(times) if times else None
        return ModelSummary(model, parameters, scored, stated, False, cost=stated)
    curve = [fmean(epoch) for epoch in zip(*(record.val_error for record in records), strict=True)]
    seconds = fmean(record.seconds for record in records)
    cost = fmean(r.cpu_seconds if r.device == "cpu" else r.seconds for r in records)
    improving = still_improving(curve)
    return ModelSummary(model, parameters, len(records), seconds, improving, curve, cost)


def _caveats(
    models: Sequence[ModelSummary], results: Mapping[str, Sequence[_Result]], by: str
) -> Iterator[str]:
    def decides(result: _Result) -> bool:
        return any(
            is_called(by, criterion, score.name)
            for criterion, scores in result.scores.items()
            for score in scores
        )

    if lacking := [model for model, seeds in results.items() if not all(map(decides, seeds))]:
        yield f"results are missing for {listing(lacking)}"
    if lone := [model.name for model in models if model.seeds == 1]:
        yield "one seed" if max(m.seeds for m in models) == 1 else f"one seed of {listing(lone)}"
    if improving := [model.name for model in models if model.improving]:
        everyone = len(improving) == len(models) > 1
        yield f"{'every variant' if everyone else listing(improving)} still improving"


def _gaps(results: Mapping[str, Sequence[_Result]]) -> list[str]:
    affected: dict[str, list[str]] = defaultdict(list)
    for model, seeds in results.items():
        gaps = [gap for result in seeds for gap in result.gaps]
        for gap in dict.fromkeys(gaps):
            some = gaps.count(gap) < len(seeds)
            affected[gap].append(f"{model} ({plural(gaps.count(gap), 'seed')})" if some else model)
    return [f"{listing(models)}: {gap}" for gap, models in affected.items()]
