"""Between a target's own unit and the standard values that a network learns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.core.structures import Structures


@dataclass(frozen=True)
class Scaling:
    """target = baseline + spread × standard value, all in float64.

    The baseline is linear in the atom counts for an extensive target, and otherwise in their
    fractions, which stay the same when a structure is doubled. With no `elements` it is the mean.
    """

    elements: tuple[int, ...]
    extensive: bool
    per_element: tuple[float, ...]
    intercept: float
    spread: float

    @classmethod
    def fit(
        cls,
        structures: Structures,
        labels: NDArray[np.float64],
        *,
        elements: tuple[int, ...],
        extensive: bool,
        isolated: Mapping[int, float] | None = None,
    ) -> "Scaling":
        """`isolated` atoms' values stand wherever the labels cannot tell elements apart."""
        amounts = _amounts(structures, elements, extensive)
        known = (isolated or {}) if extensive else {}
        start = np.array([known.get(element, 0.0) for element in elements] or [0.0])
        labels = labels - amounts @ start
        # Centring keeps the fit blind to where the target's zero lies, even at low rank.
        design, centred = amounts - amounts.mean(axis=0), labels - labels.mean()
        # Rounding leaves a little in constant columns, and in the sum of the fractions.
        left, singular, right = np.linalg.svd(design, full_matrices=False)
        kept = singular > 1e-10 * np.linalg.norm(amounts)
        per_element = right[kept].T @ (left[:, kept].T @ centred / singular[kept])
        intercept = float(labels.mean() - amounts.mean(axis=0) @ per_element)
        spread = float((centred - design @ per_element).std())
        return cls(elements, extensive, tuple((start + per_element).tolist()), intercept, spread)

    def baseline(self, structures: Structures) -> NDArray[np.float64]:
        amounts = _amounts(structures, self.elements, self.extensive)
        return amounts @ np.array(self.per_element) + self.intercept

    def standardise(
        self, structures: Structures, labels: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        return (labels - self.baseline(structures)) / self.spread


def _amounts(
    structures: Structures, elements: tuple[int, ...], extensive: bool
) -> NDArray[np.float64]:
    if not elements:
        return np.zeros((len(structures), 1))
    counts = structures.composition(elements).astype(np.float64)
    return counts if extensive else counts / structures.sizes[:, None]
