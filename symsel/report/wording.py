"""What a report says in sentences, whatever it is written in."""

from collections import defaultdict

from symsel.comparison.study import Block, Comparison
from symsel.prose import listing, shared_format
from symsel.report.layout import TRIVIAL

SPLIT_WORDS = {"train": "training", "val": "validation"}
RANK_AGREEMENT = (
    "Rank agreement is Kendall's tau with test error: 1 for the same order, -1 for the reverse."
)


def heading(comparison: Comparison) -> str:
    return f"{comparison.manifest.name}: {comparison.manifest.summary}"


def legend(comparison: Comparison, *, preferred: str, tied: str) -> str:
    predictors = dict.fromkeys(block.trivial_predictor for block in comparison.blocks)
    return (
        f"{preferred} is the model that a score prefers, and {tied} one tied with it (within two "
        f"standard errors). ↓ lower is better, ↑ higher is better. The {TRIVIAL} predictor is the "
        f"{' or '.join(predictors)}."
    )


def sentence(block: Block) -> str:
    """The recommendation, in one plain sentence."""
    recommendation, column = block.recommendation, block.recommendation.column
    caveats = "; ".join(recommendation.caveats)
    if column is None:
        return f"No recommendation for {block.target.name}: {caveats}."
    best, *others = column.ranking
    style = shared_format([cell.estimate.value for cell in column.cells.values()])
    values = {model: f"{cell.estimate.value:{style}}" for model, cell in column.cells.items()}
    measure = f"{SPLIT_WORDS[column.split]} {column.score}"
    value = f"{values[best]} {column.unit}".strip()
    if recommendation.tied:
        verb = "is" if len(recommendation.tied) == 1 else "are"
        tie = f"{listing(recommendation.tied)} {verb} tied with it"
        reason = f"it has the best {measure}, {value}, but {tie}"
    elif others:
        reason = f"its {measure} is {value}, against {values[others[0]]} for {others[0]}"
    else:
        reason = f"it is the only model with a {measure}, {value}"
    provisional = f" (provisional: {caveats})" if caveats else ""
    return f"Use {best} for {block.target.name}: {reason}{provisional}."


def notes(block: Block) -> list[str]:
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
