"""A subsample of the training labels, for criteria that differentiate a network at each."""

import numpy as np
from numpy.typing import NDArray

from symsel import Outcome, Structures

Index = NDArray[np.int64]


def structures_of(outcome: Outcome, rows: Index) -> tuple[Structures, Index | None]:
    """A structure for each of these training rows and, per point, the point's number in it."""
    train, structures = outcome.train, outcome.structures("train")
    if train.structure_index is None:
        return structures.select(rows), None
    chosen = train.structure_index[rows]
    points = rows if train.point_index is None else train.point_index[rows]
    return structures.select(chosen), points - structures.starts[chosen]
