"""What a report says in sentences, whatever it is written in."""

from collections import defaultdict

from symsel.core.prose import duration, listing, shared_format
from symsel.report.layout import TRIVIAL
from symsel.selection.comparison import Comparison, TargetComparison, costs
from symsel.selection.data_efficiency import DataEfficiency, data_efficiencies

SPLIT_WORDS = {"train": "training", "val": "validation"}
RANK_AGREEMENT = (
    "Rank agreement is Kendall's tau-b with test error: 1 for the same order, -1 for the reverse."
)


def heading(comparison: Comparison) -> str:
    return f"{comparison.manifest.name}: {comparison.manifest.summary}"


def legend(comparison: Comparison, *, preferred: str, tied: str) -> str:
    marks = (
        f"{preferred} is the model that a score prefers, and {tied} one tied with it (at the 5% "
        "level). ↓ lower is better, ↑ higher is better."
    )
    if comparison.manifest.command == "screen":
        return f"{marks} Evidence is per example, and ± is one standard error."
    if comparison.manifest.command == "run":
        marks += " Time is processor time (on a GPU, wall time)."
    predictors = dict.fromkeys(
        block.trivial_predictor if block.target.is_invariant else "best frame-independent constant"
        for block in comparison.blocks
    )
    return f"{marks} The {TRIVIAL} predictor is the {' or '.join(predictors)}."


def sentence(block: TargetComparison) -> str:
    """The recommendation, in plain words."""
    advice, column, name = block.recommendation, block.recommendation.column, block.target.name
    caveats = "; ".join(advice.caveats)
    if column is None:
        return f"No recommendation for {name}: {caveats}."
    best, *others = advice.ranking
    style = shared_format([cell.estimate.value for cell in column.cells.values()])
    values = {model: f"{cell.estimate.value:{style}}" for model, cell in column.cells.items()}
    measure = column.score if block.screened else f"{SPLIT_WORDS[column.split]} {column.score}"
    value = f"{values[best]} {column.unit}".strip()
    provisional = f" (provisional: {caveats})" if caveats else ""
    if advice.all_tie:
        ends = dict.fromkeys(values[column.ranking[end]] for end in (0, -1))
        span = f"{' to '.join(ends)} {column.unit}".strip()
        tie = f"The models tie for {name}: {measure} ({span}) cannot tell them apart"
        if {model.seeds for model in block.models} == {2}:
            tie += f" with only two {'draws' if block.screened else 'seeds'}"
        return f"{tie}. {_choice_among_equals(block)}{provisional}."
    if block.screened and advice.tied:
        lead = "prior_evidence prefers its group" if advice.promoted else "it leads"
        reason = f"{lead}, but {measure} cannot tell it from {listing(advice.tied)}"
    elif advice.tied:
        tie = f"{listing(advice.tied)} {'are' if advice.tied[1:] else 'is'} tied with it"
        reason = f"it has the best {measure}, {value}, but {tie}"
        if advice.cheapest and advice.cheapest != best:
            who = f", and {advice.cheapest} is" if advice.tied[1:] else " and"
            reason += f"{who} cheaper, {_costs(block, advice.cheapest, best)}"
    elif others:
        reason = f"its {measure} is {value}, against {values[others[0]]} for {others[0]}"
    else:
        reason = f"it is the only model with a {measure}, {value}"
    return f"Use {best} for {name}: {reason}{provisional}."


def _choice_among_equals(block: TargetComparison) -> str:
    advice = block.recommendation
    chosen, *others = advice.ranking
    if block.screened:
        lead = "has the group that prior_evidence prefers" if advice.promoted else "leads"
        return f"A screen cannot tell which is cheapest, and {chosen} {lead}"
    if advice.cheapest is None:
        return f"Which is cheapest is not known, and {chosen} leads"
    known = costs(block.models)
    dearest = max(others, key=known.__getitem__)
    passed_over = any(known[model] < known[chosen] for model in others)
    which = "cheapest that clearly beats the trivial predictor" if passed_over else "cheapest"
    return f"The {which} is {chosen}, {_costs(block, chosen, dearest)} for {dearest}"


def _costs(block: TargetComparison, model: str, rival: str) -> str:
    known = costs(block.models)
    if all(each.cost is not None for each in block.models if each.seeds):
        return f"at {duration(known[model])} against {duration(known[rival])}"
    return f"with {known[model]:,.0f} parameters against {known[rival]:,.0f}"


def data_efficiency(block: TargetComparison) -> list[str]:
    gaps = [f"Note: at size {b.train_size:,}, {gap}" for b in block.smaller for gap in b.gaps]
    return [*gaps, *map(efficiency_sentence, data_efficiencies(block))]


def efficiency_sentence(found: DataEfficiency) -> str:
    saved = f"{abs(found.error_saved):.0%} ± {100 * found.stderr:.0f}"
    error = f"{saved} {'lower' if found.error_saved >= 0 else 'higher'} validation error"
    parts = [error + " (a tie)" * found.tied]
    if ratio := found.time_ratio:
        factor = f"{max(ratio, 1 / ratio):.1f}"
        parts.append(
            "as fast" if factor == "1.0" else f"{factor}× {'slower' if ratio > 1 else 'faster'}"
        )
    if found.data_share:
        parts.append(
            f"matches it with {'at most ' * found.at_most}{found.data_share:.0%} of the data"
        )
    return f"{found.model} against {found.rival}: {', '.join(parts)}."


def notes(block: TargetComparison) -> list[str]:
    """The gaps, then what criteria remarked, even on scores that the table leaves out."""
    remarks: dict[tuple[str, str], list[str]] = defaultdict(list)
    for column in block.columns:
        for model, cell in column.cells.items():
            if cell.note:
                remarks[f"{column.where} {column.score}", cell.note].append(model)
    lines = list(block.gaps)
    if any(not block.is_whole(column) for column in block.columns):
        lines.append("the marks compare only the results that are there")
    for (score, note), models in remarks.items():
        whose = "every model" if len(models) == len(block.models) else listing(models)
        lines.append(f"{score} of {whose}: {note}")
    return [f"Note: {line}" for line in lines]
