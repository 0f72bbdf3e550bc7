"""Which model to use. Columns that saw a test label are dropped before anything is decided."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from symsel.core.errors import InputError, suggest
from symsel.selection.columns import ERROR_SCORES, Column, error_column, evidence_column
from symsel.selection.estimates import LEVEL, Estimate, critical_t
from symsel.selection.learning import learners
from symsel.symmetry.groups import Group

LATE_SHARE = 0.2
NOTABLE_GAIN = 0.03
STANDARD_ERRORS_OF_A_CONTENDER = 2
"""How far behind a screen's best a model may be for its group to be considered."""


@dataclass(frozen=True)
class Recommendation:
    by: str
    column: Column | None
    """What it rests on; None when it is withheld."""
    caveats: Sequence[str]
    """Why it is provisional, or why it is withheld."""
    promoted: str | None = None
    """A model that is tied with the best, and goes before it for its cost or its group."""
    cheapest: str | None = None
    """Of the best and those tied with it, the cheapest that has learnt something."""

    @property
    def ranking(self) -> list[str]:
        scored = self.column.ranking if self.column else []
        return sorted(scored, key=lambda model: model != self.promoted)

    @property
    def model(self) -> str | None:
        return next(iter(self.ranking), None)

    @property
    def tied(self) -> list[str]:
        cells = self.column.cells if self.column else {}
        return [model for model in self.ranking[1:] if cells[model].tied or cells[model].preferred]

    @property
    def all_tie(self) -> bool:
        return bool(self.tied) and self.tied == self.ranking[1:]


def recommend(
    columns: Sequence[Column],
    rivals: Sequence[Estimate],
    costs: Mapping[str, float],
    *,
    by: str,
    caveats: Sequence[str],
) -> Recommendation:
    """`rivals` are the validation errors that can be had without learning anything."""
    errors = error_column(columns, "val")
    if errors is None or not rivals:
        return Recommendation(by, None, ["no model has been scored"])
    if not (learnt := learners(errors, rivals)):
        reason = "no model clearly beats the trivial predictor on validation data"
        return Recommendation(by, None, [reason])
    decided = _decide(columns, by, caveats)
    # A model with wild seeds ties with everything, the trivial predictor included.
    leaders = [model for model in (decided.model, *decided.tied) if model in learnt]
    if not (decided.tied and costs):
        return decided
    cheapest = min(filter(None, leaders), key=costs.__getitem__, default=None)
    return replace(decided, cheapest=cheapest, promoted=cheapest if decided.all_tie else None)


def recommend_untrained(
    columns: Sequence[Column],
    groups: Mapping[str, Group | None],
    *,
    by: str,
    caveats: Sequence[str],
) -> Recommendation:
    if (gains := evidence_column(columns, "gain_over_noise")) is None:
        return Recommendation(by, None, ["no model has been scored"])
    if not any(_above_zero(cell.estimate) for cell in gains.cells.values()):
        reason = "the evidence cannot tell, since no model explains these labels better than noise"
        return Recommendation(by, None, [reason])
    decided = _decide(columns, by, caveats)
    prior, anchored = evidence_column(columns, "prior_evidence"), decided.column
    if not (prior and anchored and anchored is evidence_column(columns)):
        return decided
    # Anchoring hides most of the cost of needless freedom, so among ties it cannot name a group.
    first, *tied = [anchored.ranking[0], *decided.tied]
    close = (m for m in tied if _within(anchored, first, m, STANDARD_ERRORS_OF_A_CONTENDER))
    leaders = [first, *close]
    running = {groups[model] for model in leaders}
    group = _largest_group(prior, {m: groups[m] for m in prior.ranking if groups[m] in running})
    chosen = next(model for model in leaders if groups[model] == group)
    return decided if chosen == decided.model else replace(decided, promoted=chosen)


def _above_zero(gain: Estimate) -> bool:
    return gain.value > critical_t(gain.independent - 1, LEVEL / 2) * (gain.stderr or 0)


def _within(column: Column, best: str, model: str, standard_errors: float) -> bool:
    ours, theirs = column.cells[best].estimate, column.cells[model].estimate
    return ours.within(standard_errors * ours.gap(theirs).stderr, theirs)


def _largest_group(evidence: Column, ranked: Mapping[str, Group | None]) -> Group | None:
    """The first model's group, or a larger one within a standard error of it."""
    first, chosen = next(iter(ranked.items()))
    for model, group in ranked.items():
        if group and group.exceeds(chosen) and _within(evidence, first, model, 1):
            chosen = group
    return chosen


def _decide(columns: Sequence[Column], by: str, caveats: Sequence[str]) -> Recommendation:
    deciding = _deciding_columns(columns, by)
    if not (deciding and deciding[0].ranking):
        return Recommendation(by, None, [f"no model has a finite {by}"])
    return Recommendation(deciding[0].score, deciding[0], caveats)


def check_deciding_score(columns: Sequence[Column], by: str) -> None:
    """Refuse a score that is unknown, ambiguous, a diagnostic or known on test data only."""
    criteria = {column.criterion for column in _deciding_columns(columns, by)}
    if len(criteria) == 1:
        return
    named = [column for column in columns if is_called(by, column.criterion, column.score)]
    usable = dict.fromkeys(column.score for column in columns if _may_decide(column))
    if criteria:
        problem = "several criteria give it; write " + " or ".join(
            f"{c}.{by}" for c in sorted(criteria)
        )
    elif not named:
        problem = f"this study has no such score; {suggest(by, usable)}"
    elif any(column.better for column in named):
        problem = f"it is known on test data only, which must not choose; use {', '.join(usable)}"
    else:
        problem = f"it is a diagnostic and prefers no model; use {', '.join(usable)}"
    raise InputError(f"--by {by}: {problem}")


def still_improving(val_errors: Sequence[float]) -> bool:
    """Whether the last fifth of the epochs improved notably on all that came before."""
    late = max(round(LATE_SHARE * len(val_errors)), 1)
    earlier = val_errors[:-late]
    return not earlier or min(val_errors[-late:]) < (1 - NOTABLE_GAIN) * min(earlier)


def _deciding_columns(columns: Sequence[Column], by: str) -> list[Column]:
    """Validation before training. A plugin's own `mae` does not take the default's place."""
    name = f"error.{by}" if by in ERROR_SCORES else by
    usable = [c for c in columns if is_called(name, c.criterion, c.score) and _may_decide(c)]
    return sorted(usable, key=lambda column: column.split != "val")


def is_called(name: str, criterion: str, score: str) -> bool:
    return name in (score, f"{criterion}.{score}")


def _may_decide(column: Column) -> bool:
    return column.split != "test" and column.better is not None
