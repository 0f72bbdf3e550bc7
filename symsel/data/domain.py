"""The structures that a trained model can be trusted with."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Field
from symsel.core.prose import printable
from symsel.core.structures import Structures
from symsel.data.neighbours import fragments, nearest_distances
from symsel.data.problem import Problem
from symsel.data.remarks import name_elements
from symsel.data.scaling import Scaling, displacements

SAMPLED_POINTS = 20_000
MARGINS = (1.6, 10.0)
"""The least and the largest factor by which a length may lie outside those of training."""
INPUT_ROUNDING = 1e-5
DIMER_MARGIN = 3
"""Two atoms have no other length to be measured against, and their whole curve is of interest."""
UNDETERMINED = (
    "the training compositions do not determine each element's share of its value; train on "
    "other compositions too, or add each element's atom with config_type=IsolatedAtom"
)


@dataclass(frozen=True)
class Domain:
    elements: tuple[int, ...]
    sizes: tuple[int, int]
    """The fewest and the most points of a training structure."""
    lengths: tuple[float, float]
    """The range allowed for a cloud's radius, or for the shortest distance between two atoms."""
    unit_radius: bool
    """Whether the training clouds were each scaled to radius 1."""
    inputs: tuple[tuple[tuple[float, ...], float], ...] = ()
    """For each input, its mean and how far from that any training value lies."""

    @classmethod
    def of(cls, problem: Problem) -> "Domain":
        train = problem.structures["train"]
        sample = train.select(np.arange(0, len(train), 1 + len(train.elements) // SAMPLED_POINTS))
        lengths = (
            train.radii() if train.is_cloud else _shortest(sample, problem.shape.spacing.cutoff)
        )
        known = lengths[np.isfinite(lengths)].tolist() or [problem.shape.spacing.nearest]
        margin = float(np.clip(max(known) / min(known), *MARGINS)) * (2 if train.is_cloud else 1)
        return cls(
            tuple(sorted(train.present)),
            (int(train.sizes.min()), int(train.sizes.max())),
            (min(known) / margin, max(known) * margin),
            train.is_cloud and bool(np.allclose(lengths, 1, atol=1e-3)),
            tuple(
                (each.mean, float(_distances(each.field, train, each.mean).max()))
                for each in problem.shape.inputs
            ),
        )

    def check(self, structures: Structures, scaling: Scaling | None, *, cutoff: float) -> None:
        """Refuse the first structure for which a prediction would be a guess."""

        def refuse(rows: NDArray[np.bool_], problem: str) -> None:
            if rows.any():
                others = f" (and {rows.sum() - 1:,} more)" if rows.sum() > 1 else ""
                raise InputError(f"{printable(structures.ids[rows.argmax()])}{others}: {problem}")

        for of, (mean, reach) in zip(structures.inputs, self.inputs, strict=False):
            slack = INPUT_ROUNDING * np.linalg.norm(mean)
            far = _distances(of, structures, mean) > MARGINS[1] * reach + slack
            constant = " ".join(f"{number:g}" for number in mean)
            refuse(
                np.logical_or.reduceat(far, structures.starts) if of.per_point else far,
                f"its '{of.name}' lies far outside the training values; check the unit"
                if reach > slack
                else f"'{of.name}' was {constant} throughout training, so the effect of another "
                "value is not known",
            )
        given = list(scaling.isolated) if scaling else []
        alone = np.zeros(len(structures.elements), dtype=bool)
        if given:
            alone = np.isinf(nearest_distances(structures, cutoff)) & np.isin(
                structures.elements, given
            )
        if unknown := sorted(set(structures.elements[~alone].tolist()) - set(self.elements)):
            raise InputError(f"this model was trained on nothing with {name_elements(unknown)}")
        low, high = self.lengths
        if structures.is_cloud:
            lengths, margins, measure = structures.radii(), np.ones(len(structures)), "its radius"
        else:
            lengths, measure = _shortest(structures, high * DIMER_MARGIN), "its shortest distance"
            margins = np.where((structures.sizes == 2) & (self.sizes[0] > 2), DIMER_MARGIN, 1)
        # A few atoms apart are a fair question; a whole molecule of them is in another unit.
        apart = np.logical_and.reduceat(alone, structures.starts) & (
            structures.sizes < max(self.sizes[0], 3)
        )
        lone = (structures.sizes == 1) & np.isinf(lengths)
        refuse(
            lone & ~apart & (self.sizes[0] > 1),
            "training had no lone atom, so its value is not known; add one with "
            "config_type=IsolatedAtom to the training data",
        )
        outside = ~(apart | lone) & ((lengths < low / margins) | (lengths > high * margins))
        length = lengths[outside.argmax()]
        found = f"{length:.3g}" if np.isfinite(length) else f"over {high * DIMER_MARGIN:.3g}"
        refuse(
            outside,
            f"{measure} is {found}, and this model's training allows {low:.3g} to {high:.3g}; "
            "check the unit of length",
        )
        if scaling is None or structures.is_cloud:
            return
        if scaling.additive:
            refuse(~scaling.is_determined(structures), UNDETERMINED)
        elif scaling.target.extensive is not False:
            cause = (
                "this model adds a constant for each structure, so it does not add up over atoms; "
                "run its spec again with the per-element baseline"
                if scaling.target.extensive
                else f"that cannot show whether {scaling.target.name} grows with size; set its "
                "'extensive' and run the spec again"
            )
            sizes = " to ".join(dict.fromkeys(f"{size:,}" for size in self.sizes))
            other = (structures.sizes < self.sizes[0]) | (structures.sizes > self.sizes[1])
            if scaling.target.extensive:
                parts = np.bincount(fragments(structures, cutoff)[1])
                refuse(parts > 1, f"it has parts that are far apart, and {cause}")
            refuse(other, f"the training structures had {sizes} atoms, and {cause}")


def _distances(of: Field, structures: Structures, mean: tuple[float, ...]) -> NDArray[np.float64]:
    """(rows,) Of an input from its training mean. Classes have none."""
    values = structures.inputs[of]
    if of.classes:
        return np.zeros(len(values))
    return np.linalg.norm(displacements(of, structures, values) - mean, axis=1)


def _shortest(structures: Structures, reach: float) -> NDArray[np.float64]:
    return np.minimum.reduceat(nearest_distances(structures, reach), structures.starts)
