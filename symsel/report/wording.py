"""What a report says in sentences, whatever it is written in."""

from collections import defaultdict

from symsel.core.prose import listing, shared_format
from symsel.report.layout import TRIVIAL
from symsel.selection.comparison import Comparison, TargetComparison
from symsel.selection.data_efficiency import DataEfficiency, verdicts

SPLIT_WORDS = {"train": "training", "val": "validation"}
RANK_AGREEMENT = (
    "Rank agreement is Kendall's tau with test error: 1 for the same order, -1 for the reverse."
)


def heading(comparison: Comparison) -> str:
    return f"{comparison.manifest.name}: {comparison.manifest.summary}"


def legend(comparison: Comparison, *, preferred: str, tied: str) -> str:
    predictors = dict.fromkeys(block.trivial_predictor for block in comparison.blocks)
    marks = (
        f"{preferred} is the model that a score prefers, and {tied} one tied with it (within two "
        "standard errors). ↓ lower is better, ↑ higher is better."
    )
    if comparison.manifest.command == "screen":
        return f"{marks} Evidence is per example, and ± is one standard error."
    return f"{marks} The {TRIVIAL} predictor is the {' or '.join(predictors)}."


def sentence(block: TargetComparison) -> str:
    """The recommendation, in one plain sentence."""
    recommendation, column = block.recommendation, block.recommendation.column
    caveats = "; ".join(recommendation.caveats)
    if column is None:
        return f"No recommendation for {block.target.name}: {caveats}."
    best, *others = recommendation.ranking
    style = shared_format([cell.estimate.value for cell in column.cells.values()])
    values = {model: f"{cell.estimate.value:{style}}" for model, cell in column.cells.items()}
    measure = column.score if block.screened else f"{SPLIT_WORDS[column.split]} {column.score}"
    value = f"{values[best]} {column.unit}".strip()
    provisional = f" (provisional: {caveats})" if caveats else ""
    if block.screened and recommendation.tied:
        lead = "the razor favours its group" if recommendation.promoted else "it leads"
        reason = f"{lead}, but {measure} cannot tell it from {listing(recommendation.tied)}"
    elif recommendation.tied:
        verb = "is" if len(recommendation.tied) == 1 else "are"
        tie = f"{listing(recommendation.tied)} {verb} tied with it"
        reason = f"it has the best {measure}, {value}, but {tie}"
    elif others:
        reason = f"its {measure} is {value}, against {values[others[0]]} for {others[0]}"
    else:
        reason = f"it is the only model with a {measure}, {value}"
    return f"Use {best} for {block.target.name}: {reason}{provisional}."


def worth(block: TargetComparison) -> list[str]:
    gaps = [f"Note: at size {b.train_size:,}, {gap}" for b in block.smaller for gap in b.gaps]
    return [*gaps, *map(verdict_sentence, verdicts(block))]


def verdict_sentence(verdict: DataEfficiency) -> str:
    saved = f"{abs(verdict.error_saved):.0%} ± {100 * verdict.stderr:.0f}"
    error = f"{saved} {'lower' if verdict.error_saved >= 0 else 'higher'} validation error"
    parts = [error + " (a tie)" * verdict.tied]
    if ratio := verdict.time_ratio:
        factor = f"{max(ratio, 1 / ratio):.1f}"
        parts.append(
            "as fast" if factor == "1.0" else f"{factor}× {'slower' if ratio > 1 else 'faster'}"
        )
    if verdict.data_share:
        parts.append(
            f"matches it with {'at most ' * verdict.at_most}{verdict.data_share:.0%} of the data"
        )
    return f"{verdict.model} against {verdict.rival}: {', '.join(parts)}."


def notes(block: TargetComparison) -> list[str]:
    """The gaps, then what criteria remarked, even on scores that the table leaves out."""
    remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for column in block.columns:
        for model, cell in column.cells.items():
            if cell.note:
                remarks[f"{column.split} {column.score}", cell.note].append(model)
    lines = list(block.gaps)
    if any(not block.is_whole(column) for column in block.columns):
        lines.append("the marks compare only the results that are there")
    for (score, note), models in remarks.items():
        whose = "every model" if len(models) == len(block.models) else listing(models)
        lines.append(f"{score} of {whose}: {note}")
    return [f"Note: {line}" for line in lines]
