"""Applying a criterion, and holding it to its contract."""

import math
from collections.abc import Sequence

from symsel.core.outcome import Lacking, Outcome
from symsel.criteria.interface import Criterion, CriterionError, NotApplicable, Score

NOT_APPLICABLE = "(not applicable)"
"""The name of the one score that is stored for a criterion that does not apply."""


def apply(criterion: Criterion, outcome: Outcome) -> list[Score]:
    """Its scores; or, if it does not apply, a record of why, which `why_not_applicable` reads."""
    if lacking := [need for need in criterion.needs if not outcome.has(need)]:
        raise Lacking(lacking[0])
    try:
        _check_target(criterion, outcome)
        scores = list(criterion.score(outcome) or ())
    except NotApplicable as error:
        reason = " ".join(str(error).split()).removesuffix(".") or "it gave no reason"
        return [Score(NOT_APPLICABLE, math.nan, better=None, split="train", note=reason)]
    if not scores:
        raise CriterionError("it gave no score; score() must yield one or more Score objects")
    seen = set()
    for score in scores:
        if not isinstance(score, Score):
            raise CriterionError(f"it gave a {type(score).__name__}, not a Score")
        if (score.name, score.split) in seen:
            raise CriterionError(f"it gave '{score.name}' twice for {score.split}")
        seen.add((score.name, score.split))
    groups = {name: split.group_index for name, split in outcome.splits.items()}
    return [score.by_groups(groups.get(score.split)) for score in scores]


def why_not_applicable(scores: Sequence[Score]) -> str | None:
    return next((score.note for score in scores if score.name == NOT_APPLICABLE), None)


def _check_target(criterion: Criterion, outcome: Outcome) -> None:
    """Code that was written for one number would often run on a vector, and give nonsense."""
    target, regression = outcome.target, outcome.task == "regression"
    width = next(iter(outcome.splits.values())).outputs.shape[1]
    if regression and width != target.width:
        raise CriterionError(f"the outputs have {width} columns, but the target is a {target.kind}")
    if criterion.any_target:
        return
    # Points are sound as rows in groups, but no longer line up with structures or predictions.
    reads_geometry = not {"structures", "model"}.isdisjoint(criterion.needs)
    moves = target.per_point or not target.is_invariant
    if (regression and width > 1) or (reads_geometry and moves):
        raise NotApplicable(
            f"it is written for one scalar or class for each structure, not for a {target.kind}"
        )
