"""Applying a criterion, and holding it to its contract."""

from symsel.core.outcome import Lacking, Outcome
from symsel.criteria.interface import Criterion, CriterionError, Score


def apply(criterion: Criterion, outcome: Outcome) -> list[Score]:
    if lacking := [need for need in criterion.needs if not outcome.has(need)]:
        raise Lacking(lacking[0])
    scores = list(criterion.score(outcome) or ())
    if not scores:
        raise CriterionError("it gave no score; score() must yield one or more Score objects")
    seen = set()
    for score in scores:
        if not isinstance(score, Score):
            raise CriterionError(f"it gave a {type(score).__name__}, not a Score")
        if (score.name, score.split) in seen:
            raise CriterionError(f"it gave '{score.name}' twice for {score.split}")
        seen.add((score.name, score.split))
    groups = {name: split.groups for name, split in outcome.splits.items()}
    return [score.by_groups(groups.get(score.split)) for score in scores]
