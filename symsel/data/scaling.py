"""Between a field's own unit and the standard values that a network reads and learns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Field
from symsel.core.irreps import SCALAR
from symsel.core.structures import Structures

Array = NDArray[np.float64]
Matrix = tuple[tuple[float, ...], ...]

FAR = 20
"""Robust standard deviations, past which a label is left out of the least-squares fit."""
MOST_FAR = 0.1
"""The share of labels that may lie so far out. More than that are a part of the distribution."""
REWEIGHTINGS = 12
ROWS_REWEIGHTED = 20_000
ROUNDING = 1e-9


@dataclass(frozen=True)
class Scaling:
    """label = baseline + spread × standard value, all in float64.

    The baseline is linear in the atom counts for an extensive target, and otherwise in their
    fractions, which stay the same when a structure is doubled. With no `elements` it is the mean.
    Only the scalar part of a label has one, since any other constant would not rotate with the
    structure. The baseline of a position is where the point, or the centroid, is.
    """

    target: Field
    elements: tuple[int, ...]
    per_element: Matrix
    """(elements, scalars)"""
    intercept: tuple[float, ...]
    spread: float
    additive: bool = False
    """Whether nothing is added once for a whole structure, so that its parts' predictions add."""
    undetermined: Matrix = ()
    """Orthonormal changes of composition whose effect the training labels cannot show."""
    isolated: Mapping[int, float] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        target: Field,
        structures: Structures,
        labels: Array,
        *,
        elements: tuple[int, ...],
        isolated: Mapping[int, float] | None = None,
    ) -> "Scaling":
        """`isolated` atoms' values stand wherever the labels cannot tell elements apart."""
        additive = bool(target.extensive and elements)
        known = dict(isolated or {}) if additive and target.width == 1 else {}
        labelled = ~target.is_missing(labels)
        amounts = _amounts(target, structures, elements)[labelled]
        values, scalars = displacements(target, structures, labels)[labelled], _scalars(target)
        start = np.array([[known.get(element, 0.0)] for element in elements] or [[0.0]])
        values = values - amounts @ start
        distances = robust_distances(amounts, values, scalars)
        usual = distances <= FAR * np.median(distances) / 0.6745
        usual |= usual.mean() < 1 - MOST_FAR
        weights, intercept = _least_squares(amounts[usual], values[usual] @ scalars, additive)
        left = values - (amounts @ weights + intercept) @ scalars.T
        unknown = [element not in known for element in elements]
        return cls(
            target,
            elements,
            _as_tuples(start + weights),
            tuple(intercept.tolist()),
            # Far labels count only linearly, and still do where all the others are zero.
            float(max(np.sqrt(np.mean(left[usual] ** 2)), np.abs(left).mean())),
            additive,
            _as_tuples(_undetermined(amounts, unknown)) if additive else (),
            known,
        )

    def baseline(self, structures: Structures) -> Array:
        """(rows, width)"""
        amounts = _amounts(self.target, structures, self.elements)
        constants = amounts @ np.array(self.per_element) + self.intercept
        values = constants @ _scalars(self.target).T
        return (
            values + structures.origins(self.target) if self.target.type == "position" else values
        )

    def standardise(self, structures: Structures, labels: Array) -> Array:
        """(rows, width)"""
        return (labels.reshape(len(labels), -1) - self.baseline(structures)) / self.spread

    def is_determined(self, structures: Structures) -> NDArray[np.bool_]:
        """(structures,) Whether the training labels settle the baseline of each."""
        if not self.undetermined:
            return np.ones(len(structures), dtype=bool)
        changes = np.zeros((256, len(self.undetermined)))
        changes[list(self.elements)] = np.transpose(self.undetermined)
        beyond = np.add.reduceat(changes[structures.elements], structures.starts)
        return np.abs(beyond).max(axis=1) <= 1e-6


@dataclass(frozen=True)
class InputScaling:
    """How one input is standardised. Each copy of an irrep has its own spread."""

    field: Field
    mean: tuple[float, ...]
    """(width,) Only scalars have one."""
    spreads: tuple[float, ...]
    """In the order of `field.blocks`."""

    @classmethod
    def fit(cls, of: Field, structures: Structures) -> "InputScaling":
        if of.classes:
            return cls(of, (0.0,) * of.width, (1.0,) * of.width)
        values, scalars = displacements(of, structures, structures.inputs[of]), _scalars(of)
        mean = values.mean(axis=0) @ scalars @ scalars.T
        parts = (np.tensordot(values - mean, block, 1) for block in of.blocks.values())
        spreads = np.concatenate([np.sqrt(np.mean(part**2, axis=(0, 2))) for part in parts])
        varies = spreads > ROUNDING * np.abs(values).max()
        return cls(of, tuple(mean.tolist()), tuple(np.where(varies, spreads, 1).tolist()))


def displacements(of: Field, structures: Structures, values: NDArray[Any]) -> Array:
    """(rows, width) The values, with positions measured so that no translation changes them."""
    rows = values.reshape(len(values), -1)
    return rows - structures.origins(of) if of.type == "position" else rows


def distances_from_baseline(target: Field, structures: Structures, labels: Array) -> Array:
    """(rows,) How far each label lies from a baseline that no outlier can move. NaN if missing."""
    labelled, distances = ~target.is_missing(labels), np.full(len(labels), np.nan)
    amounts = _amounts(target, structures, tuple(sorted(structures.present)))[labelled]
    values = displacements(target, structures, labels)[labelled]
    distances[labelled] = robust_distances(amounts, values, _scalars(target))
    return distances


def robust_distances(amounts: Array, values: Array, scalars: Array) -> Array:
    """From the fit of least absolute deviations, which reweighted least squares nears."""
    design = np.column_stack([amounts, np.ones(len(amounts))])
    centred = values - np.median(values @ scalars, axis=0) @ scalars.T
    sample = slice(None, None, -(-len(values) // ROWS_REWEIGHTED))
    some, their = design[sample], centred[sample]
    fit = np.zeros((design.shape[1], values.shape[1]))
    for _ in range(REWEIGHTINGS * bool(scalars.size)):
        distances = np.linalg.norm(their - some @ fit, axis=1, keepdims=True)
        roots = distances.clip(min=np.median(distances) or distances.mean() or 1) ** -0.5
        fit = np.linalg.lstsq(some * roots, their @ scalars * roots, ROUNDING)[0] @ scalars.T
    return np.linalg.norm(centred - design @ fit, axis=1)


def _least_squares(amounts: Array, values: Array, additive: bool) -> tuple[Array, Array]:
    """Where the labels leave a choice, the elements are treated as nearly alike as they can be."""
    if additive:
        sizes = amounts.sum(axis=1, keepdims=True)
        per_atom = values.sum(axis=0) / sizes.sum()
        weights = per_atom + _solve(amounts, values - sizes * per_atom, amounts)
        return weights, np.zeros(values.shape[1])
    # Centring keeps the fit blind to where the target's zero lies, even at low rank.
    weights = _solve(amounts - amounts.mean(axis=0), values - values.mean(axis=0), amounts)
    return weights, values.mean(axis=0) - amounts.mean(axis=0) @ weights


def _solve(design: Array, values: Array, amounts: Array) -> Array:
    # Rounding leaves a little in constant columns, and in the sum of the fractions.
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    kept = singular > 1e-10 * np.linalg.norm(amounts)
    return right[kept].T @ (left[:, kept].T @ values / singular[kept, None])


def _undetermined(counts: Array, unknown: list[bool]) -> Array:
    """The null space of the compositions, among the elements that no isolated atom settles."""
    stacked = np.vstack([counts, np.diag(np.logical_not(unknown))])
    _, singular, right = np.linalg.svd(stacked, full_matrices=False)
    return right[singular <= 1e-10 * singular[0]]


def _scalars(of: Field) -> Array:
    """(width, scalars) The directions that no rotation or reflection changes."""
    return of.blocks[SCALAR][..., 0] if SCALAR in of.blocks else np.zeros((of.width, 0))


def _amounts(target: Field, structures: Structures, elements: tuple[int, ...]) -> Array:
    if not elements:
        return np.zeros((len(structures.elements if target.per_point else structures), 1))
    if target.per_point:
        return np.eye(len(elements))[structures.species(elements)]
    counts = structures.composition(elements).astype(np.float64)
    return counts if target.extensive else counts / structures.sizes[:, None]


def _as_tuples(matrix: Array) -> Matrix:
    return tuple(map(tuple, matrix.tolist()))
