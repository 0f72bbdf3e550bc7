"""Making points with no elements ready for a network: as particles, or as clouds of one size."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import SpecError
from symsel.core.fields import Field
from symsel.core.structures import FIRST_TYPE, SMALL_MOLECULE, Structures
from symsel.data.contents import Contents
from symsel.data.files.shapes import of_unit_radius, points_of_one_size

UNLIKE_SIZES = 4
"""The ratio of large to small radii past which shapes are taken to come in units of their own."""


def as_particles(structures: Structures) -> Structures:
    """As atoms of one unnamed type, which are never resampled and may differ in number."""
    return replace(structures, elements=np.full_like(structures.elements, FIRST_TYPE))


def nearest_kept(clouds: Structures, sampled: Structures) -> NDArray[np.int64]:
    """(points,) For each point, the place of the nearest one of its cloud in `sampled`."""
    from scipy.spatial import KDTree

    whole, kept = (np.split(each.positions, each.starts[1:]) for each in (clouds, sampled))
    each = zip(sampled.starts, kept, whole, strict=True)
    return np.concatenate([start + KDTree(few).query(many)[1] for start, few, many in each])


def prepared_clouds(
    contents: Contents,
    *,
    targets: Sequence[Field],
    inputs: Sequence[Field],
    points: int | None,
    rescale: bool | None,
    deciding: NDArray[np.bool_],
    notes: list[str],
) -> tuple[Contents, dict[str, Any]]:
    """With the options that the `deciding` rows settled. Per-point keys follow their points."""
    structures = contents.structures
    settled: dict[str, Any] = {}
    fields, sizes = [*targets, *inputs], structures.sizes[deciding]
    few = sizes.max() <= SMALL_MOLECULE and not (points or rescale)
    if few and any(each.per_point for each in fields):
        return replace(contents, structures=as_particles(structures)), settled
    count, labels = points or int(np.median(sizes)), contents.labels
    if short := int((structures.sizes < count).sum()):
        notes.append(f"Each shape has {count:,} points; {short:,} had fewer, and repeat some.")
    if (structures.sizes != count).any():
        kept, rows = points_of_one_size(structures, count), np.arange(len(structures))
        structures = structures.regrouped(rows, kept, np.full(len(rows), count))
        settled["points"] = count
        labels = {of: values[kept] if of.per_point else values for of, values in labels.items()}
    placed = [each.name for each in fields if each.type == "position"]
    if rescale and placed:
        raise SpecError(("rescale",), f"would part the shapes from the positions in '{placed[0]}'")
    # A quantity may well depend on a shape's size.
    if rescale is None and not placed and all(target.classes for target in targets):
        small, large = np.quantile(structures.radii()[deciding], [0.1, 0.9])
        if rescale := bool(large > UNLIKE_SIZES * small):
            settled["rescale"] = True
            notes.append(
                f"The shapes differ {large / small:,.0f}-fold in size, so each is scaled to "
                "radius 1; 'rescale: false' keeps their sizes."
            )
    structures = of_unit_radius(structures) if rescale else structures
    return replace(contents, structures=structures, labels=labels), settled
