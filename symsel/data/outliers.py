"""Labels that lie so far from all the others that they would decide every score."""

import re

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Field
from symsel.core.structures import Structures
from symsel.data.scaling import MOST_FAR, distances_from_baseline

GAP, GAP_OF_A_PLACEHOLDER = 50, 5
"""How many times as far from the baseline as any ordinary label an outlier lies."""
PLACEHOLDER = re.compile(r"-?9{3,}(\.9*)?")
FEWEST_LABELS = 10


def outliers(
    target: Field, structures: Structures, labels: NDArray[np.float64]
) -> NDArray[np.int64]:
    """The rows of those past a wide gap, farthest first. A long tail has no such gap."""
    distances = distances_from_baseline(target, structures, labels)
    order = np.argsort(-distances)[: np.isfinite(distances).sum()]
    most = int(MOST_FAR * len(order)) if len(order) >= FEWEST_LABELS else 0
    farthest = distances[order[: most + 1]]
    for last in np.flatnonzero(farthest[:-1] > GAP_OF_A_PLACEHOLDER * farthest[1:])[::-1].tolist():
        far, rest = np.split(order, [last + 1])
        stand_ins = all(PLACEHOLDER.fullmatch(f"{x:.12g}") for x in np.unique(labels[far]))
        # Labels that are nearly all zero have a gap too, and it is what there is to learn.
        varied = np.ptp(labels[rest], axis=0).any()
        if varied and (stand_ins or farthest[last] > GAP * farthest[last + 1]):
            return far
    return order[:0]
