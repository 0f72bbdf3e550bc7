"""Which model to use. Columns that saw a test label are dropped before anything is decided."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from symsel.core.errors import InputError, suggest
from symsel.selection.columns import ERROR_SCORES, Column, error_column, evidence_column
from symsel.selection.estimates import STANDARD_ERRORS_IN_A_TIE
from symsel.symmetry.groups import Group

LATE_SHARE = 0.2
NOTABLE_GAIN = 0.03


@dataclass(frozen=True)
class Recommendation:
    by: str
    column: Column | None
    """What it rests on; None when it is withheld."""
    caveats: Sequence[str]
    """Why it is provisional, or why it is withheld."""
    promoted: str | None = None
    """A model that is tied with the best, and goes before it for the sake of its group."""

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


def recommend(
    columns: Sequence[Column], reference: Sequence[Column], *, by: str, caveats: Sequence[str]
) -> Recommendation:
    errors, trivial = error_column(columns, "val"), error_column(reference, "val")
    if errors is None or trivial is None:
        return Recommendation(by, None, ["no model has been scored"])
    [(name, baseline)] = trivial.cells.items()
    ahead = (model for model in errors.ranking if errors.loss(model) < trivial.loss(name))
    if all(errors.cells[model].estimate.ties(baseline.estimate) for model in ahead):
        reason = "no model clearly beats the trivial predictor on validation data"
        return Recommendation(by, None, [reason])
    return _decide(columns, by, caveats)


def recommend_untrained(
    columns: Sequence[Column],
    groups: Mapping[str, Group | None],
    *,
    by: str,
    caveats: Sequence[str],
) -> Recommendation:
    if (gains := evidence_column(columns, "gain_over_noise")) is None:
        return Recommendation(by, None, ["no model has been scored"])
    estimates = (cell.estimate for cell in gains.cells.values())
    if all(gain.value <= STANDARD_ERRORS_IN_A_TIE * (gain.stderr or 0) for gain in estimates):
        reason = "the evidence cannot tell, since no model explains these labels better than noise"
        return Recommendation(by, None, [reason])
    decided = _decide(columns, by, caveats)
    razor = evidence_column(columns, "prior_evidence")
    if not (razor and decided.column and decided.column is evidence_column(columns)):
        return decided
    # Anchoring hides most of the cost of needless freedom, so among ties it cannot name a group.
    leaders = [decided.ranking[0], *decided.tied]
    in_running = {groups[model] for model in leaders}
    group = _shaved(razor, {m: groups[m] for m in razor.ranking if groups[m] in in_running})
    chosen = next(model for model in leaders if groups[model] == group)
    return decided if chosen == decided.model else replace(decided, promoted=chosen)


def _shaved(evidence: Column, ranked: Mapping[str, Group | None]) -> Group | None:
    """Occam's razor: the first model's group, or a larger one within a standard error of it."""
    first, chosen = next(iter(ranked.items()))
    best = evidence.cells[first].estimate
    for model, group in ranked.items():
        estimate = evidence.cells[model].estimate
        level = best.value - estimate.value <= best.gap_stderr(estimate)
        if level and group and group.exceeds(chosen):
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
