"""Generated shapes in random poses, whose points are labelled by the part that they lie on."""

from typing import Annotated

import numpy as np
import pydantic
from numpy.typing import NDArray

from symsel.core.fields import Field
from symsel.core.options import Count, Seed
from symsel.core.splits import SPLITS, Rows
from symsel.core.structures import NO_ELEMENT, Structures
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset
from symsel.symmetry.groups import GROUPS

Array = NDArray[np.float64]
PARTS = ("rod", "ball", "disc", "ring")
SHAPES, CUTS = 1_200, (800, 1_000)
ROD_RADIUS, RING_THICKNESS = 0.06, 0.05


class Parts(Dataset):
    """Rods with a ball, a disc or a ring at each end, for segmentation."""

    vetted = True

    points: Annotated[Count, pydantic.Field(ge=32, le=4096)] = 256
    seed: Seed = 0

    def read(self) -> Contents:
        self._refuse_path()
        rng, rows = np.random.default_rng(self.seed), np.arange(SHAPES)
        shapes = zip(*(_shape(self.points, rng) for _ in rows), strict=True)
        positions, normals, parts = map(np.concatenate, shapes)
        elements = np.full(len(parts), NO_ELEMENT, np.uint8)
        upright = Structures(rows.astype(str), np.full(SHAPES, self.points), elements, positions)
        poses, normal = (
            GROUPS["SO3"].sample(SHAPES, rng),
            Field("normal", type="vector", per_point=True),
        )
        labels = {
            Field("part", classes=PARTS, per_point=True): parts,
            normal: upright.transformed_values(normal, normals, poses),
        }
        official: Rows = dict(zip(SPLITS, np.split(rows, CUTS), strict=True))
        return Contents(upright.transformed(poses), labels, official, usual=["part"])


def _shape(count: int, rng: np.random.Generator) -> tuple[Array, Array, NDArray[np.int64]]:
    """A rod along z, and a part of a random kind, size and tilt on each of its ends."""
    half, counts = rng.uniform(0.4, 0.8), rng.multinomial(count, rng.dirichlet([12, 16, 16]))
    around = _circle(counts[0], rng)
    heights = rng.uniform(-half, half, (counts[0], 1)) * [0, 0, 1]
    pieces = [(ROD_RADIUS * around + heights, around, np.zeros(counts[0], np.int64))]
    for end, size in zip((-half, half), counts[1:], strict=True):
        kind, radius = rng.integers(1, len(PARTS)), rng.uniform(0.2, 0.45)
        positions, normals = _surface(PARTS[kind], radius, size, rng)
        [tilt] = GROUPS["SO3"].sample(1, rng)
        centre = [0, 0, end + np.sign(end) * radius]
        pieces.append((positions @ tilt.T + centre, normals @ tilt.T, np.full(size, kind)))
    order = rng.permutation(count)
    positions, normals, parts = (np.concatenate(each)[order] for each in zip(*pieces, strict=True))
    return positions, normals, parts


def _surface(part: str, radius: float, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points and their normals, about the origin."""
    around, up = _circle(count, rng), np.array([0.0, 0.0, 1.0])
    if part == "disc":
        return radius * np.sqrt(rng.random((count, 1))) * around, rng.choice(
            [-1, 1], (count, 1)
        ) * up
    if part == "ball":
        heights = rng.uniform(-1, 1, (count, 1))
        normals = np.sqrt(1 - heights**2) * around + heights * up
        return radius * normals, normals
    outwards, upwards, _ = _circle(count, rng).T[..., None]
    normals = outwards * around + upwards * up
    return radius * around + RING_THICKNESS * normals, normals


def _circle(count: int, rng: np.random.Generator) -> Array:
    angles = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([np.cos(angles), np.sin(angles), np.zeros(count)])
