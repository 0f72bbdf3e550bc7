"""Which models cannot be told from the best, allowing for the luck of being the best of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import comb
from statistics import fmean

from symsel.selection.estimates import LEVEL, Estimate, Gap, Variance


def tied_with_best(ranked: Mapping[str, Estimate]) -> list[str]:
    """Given the models best first, the others that tie with the first.

    Any pair could have come out first and last, so the level is shared among the pairs. It is
    shared again whenever models drop out, so a clearly worse model does not blur the others.
    """
    if len(ranked) < 2:
        return []
    first, *tied = ranked
    best = ranked[first]
    gaps = {model: best.gap(ranked[model]) for model in tied}
    while tied:
        running = [best, *(ranked[model] for model in tied)]
        tail, pooled = LEVEL / 2 / comb(len(running), 2), _pooled_seed_variance(running)
        kept = [m for m in tied if best.within(_margin(gaps[m], pooled, tail), ranked[m])]
        if kept == tied:
            break
        tied = kept
    return tied


def _pooled_seed_variance(estimates: Sequence[Estimate]) -> Variance | None:
    """Of a gap, were all these models alike. It has more degrees of freedom than one pair's."""
    spare = min(len(estimate.values) for estimate in estimates) - 1
    if len(estimates) < 3 or not spare:
        return None
    mean = fmean(a.seed_variance_of_gap(b).value for a, b in combinations(estimates, 2))
    return Variance(mean, spare * (len(estimates) - estimates[0].paired))


def _margin(gap: Gap, pooled: Variance | None, tail: float) -> float:
    """Pooling neither lends a pair another's steadiness, nor burdens it with another's outlier."""
    if pooled is None:
        return gap.margin(tail)
    shared = replace(pooled, value=max(pooled.value, gap.seeds.value))
    return min(gap.margin(tail), replace(gap, seeds=shared).margin(tail))
