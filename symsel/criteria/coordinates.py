"""A target's independent components, and the linear regressions that a last layer solves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel import Field, Outcome, Split
from symsel.core.irreps import SCALAR

Array = NDArray[np.float64]


def invariant_mean(target: Field, split: Split) -> Array:
    """(width,) The scalar part of the mean label less its offset; the rest has a true zero."""
    scalars = target.blocks.get(SCALAR, np.zeros((target.width, 0, 1)))[:, :, 0]
    return scalars @ (scalars.T @ (split.targets - split.offset).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Block:
    """Outputs that are read from the same features, with one set of weights for each copy.

    An equivariant head has a block for each irrep, whose components count as further examples.
    Any other head is a single block, in which every output is a copy with one component.
    """

    directions: Array
    """(width, copies, components)"""
    columns: slice
    """Its features, which are `(components, channels)` laid flat."""
    has_bias: bool
    used: Array | None = None
    """For a planar target, which directions of the features' components are its own."""

    @property
    def copies(self) -> int:
        return self.directions.shape[1]

    @property
    def components(self) -> int:
        return self.directions.shape[2]

    def design(self, split: Split) -> Array:
        """(n × components, channels), and a column of ones for a bias."""
        rows = self._own(split.features).reshape(len(split) * self.components, -1)
        return np.column_stack([rows, np.ones(len(rows))]) if self.has_bias else rows

    def coordinates(self, values: Array) -> Array:
        """From `(n, width)` to `(n × components, copies)`."""
        by_component = self.directions.swapaxes(1, 2).reshape(len(self.directions), -1)
        return (values @ by_component).reshape(-1, self.copies)

    def weights(self, weight: Array) -> Array:
        """(copies, channels) Its own, from the head's matrix, which repeats them."""
        repeated = self._own(weight).reshape(len(weight), self.components, -1)
        return np.einsum("wkm,wmc->kc", self.directions, repeated) / self.components

    def _own(self, rows: Array) -> Array:
        own = rows[:, self.columns]
        return own if self.used is None else self.used.T @ own.reshape(len(own), len(self.used), -1)


def free_block(directions: Array) -> Block:
    return Block(directions[:, :, None], slice(None), has_bias=True)


def head_blocks(outcome: Outcome) -> list[Block]:
    """Of a regression. Together they cover each degree of freedom once, whatever the head."""
    target = outcome.target
    if not (outcome.has("head") and outcome.head.equivariant):
        return [free_block(target.basis)]
    channels = outcome.head.weight.shape[1] // sum(irrep.dim for irrep in target.blocks)
    blocks, end = [], 0
    for irrep, directions in target.blocks.items():
        columns = slice(end, end := end + irrep.dim * channels)
        used = target.components(irrep)
        blocks.append(
            Block(directions @ used, columns, irrep == SCALAR, used if target.planar else None)
        )
    return blocks
