"""Which points each layer reads and writes, on clouds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from symsel.data.problem import DataShape
from symsel.data.wiring import Search

FIRST_SAMPLE = 64
THINNING = 4
FEWEST_POINTS = 4
FEWEST_NEIGHBOURS = 16
OVERLAP = 4
"""How many kept points have each point as a neighbour, by default, where a layer down-samples."""
NEIGHBOURS_ON_THE_WAY_BACK = 8
REACH = 2.5
"""The default cut-off, in units of radius × √(neighbours / senders)."""


@dataclass(frozen=True)
class Stage:
    search: Search
    cutoff: float


def plan_stages(
    shape: DataShape,
    *,
    layers: int,
    samples: Sequence[int] | None,
    neighbours: Sequence[int] | None,
    cutoff: float | None,
) -> tuple[Stage, ...]:
    """For a per-point target, further layers lead back through the same levels to every point."""
    searches, senders = [], shape.largest
    for layer in range(layers):
        kept = samples[layer] if samples else max(FIRST_SAMPLE // THINNING**layer, FEWEST_POINTS)
        receivers = min(kept, senders)
        usual = max(OVERLAP * senders // receivers, FEWEST_NEIGHBOURS)
        searches.append(
            Search(receivers, senders, min(neighbours[layer] if neighbours else usual, senders))
        )
        senders = receivers
    if shape.output.per_point:
        searches += [
            Search(search.among, search.queries, min(NEIGHBOURS_ON_THE_WAY_BACK, search.queries))
            for search in reversed(searches)
            if search.queries < search.among
        ]
    # On a surface, the distance to the k-th of n points grows as √(k / n).
    return tuple(
        Stage(search, cutoff or REACH * shape.radius * math.sqrt(search.neighbours / search.among))
        for search in searches
    )
