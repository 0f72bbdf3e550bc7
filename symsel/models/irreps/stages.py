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
"""How many receivers hear each sender, by default, where a layer down-samples."""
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
    stages, senders = [], shape.largest
    for layer in range(layers):
        kept = samples[layer] if samples else max(FIRST_SAMPLE // THINNING**layer, FEWEST_POINTS)
        receivers = min(kept, senders)
        heard = (
            neighbours[layer]
            if neighbours
            else max(OVERLAP * senders // receivers, FEWEST_NEIGHBOURS)
        )
        heard = min(heard, senders)
        # On a surface, the distance to the k-th of n points grows as √(k / n).
        natural = REACH * shape.radius * math.sqrt(heard / senders)
        stages.append(Stage(Search(receivers, senders, heard), cutoff or natural))
        senders = receivers
    return tuple(stages)
