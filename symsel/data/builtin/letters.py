"""Generated letters as 2D point sets, in random poses."""

from typing import Annotated

import numpy as np
import pydantic

from symsel.core.fields import Field
from symsel.core.irreps import Array
from symsel.core.options import Count, Seed
from symsel.core.splits import SPLITS, Rows
from symsel.core.structures import NO_ELEMENT, Structures
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset
from symsel.symmetry.groups import GROUPS

STROKES = {
    "F": [(0, 0), (0, 4), (2.5, 4), (0, 4), (0, 2.2), (1.7, 2.2)],
    "G": [(2.5, 4), (0, 4), (0, 0), (2.5, 0), (2.5, 2), (1.3, 2)],
    "J": [(2, 4), (2, 0.6), (1, 0), (0, 0.6), (0, 1.4)],
    "L": [(0, 4), (0, 0), (2.3, 0)],
    "P": [(0, 0), (0, 4), (2.2, 4), (2.2, 2.2), (0, 2.2)],
}
"""The path of a pen. No rotation or reflection takes any of these letters to itself."""
LETTERS, CUTS = 3_000, (2_000, 2_500)
WOBBLE, JITTER = 0.12, 0.04
"""The standard deviations by which each corner, and then each point, is moved."""


class Letters(Dataset):
    """Letters in the plane, rotated and reflected at random, with targets of known symmetry."""

    vetted = True

    points: Annotated[Count, pydantic.Field(ge=12, le=1024)] = 24
    seed: Seed = 0

    def read(self) -> Contents:
        self._refuse_path()
        rng, rows = np.random.default_rng(self.seed), np.arange(LETTERS)
        kinds, paths = rng.integers(len(STROKES), size=LETTERS), list(STROKES.values())
        drawn = np.concatenate([_drawn(np.array(paths[kind]), self.points, rng) for kind in kinds])
        upright = Structures(
            rows.astype(str),
            np.full(LETTERS, self.points),
            np.full(len(drawn), NO_ELEMENT, np.uint8),
            np.pad(drawn, [(0, 0), (0, 1)]),
            planar=True,
        )
        poses = GROUPS["O2"].sample(LETTERS, rng)
        up = poses[:, :2, 1]
        fourfold = (up @ [1, 1j]) ** 4
        reflected = (np.linalg.det(poses) < 0).astype(np.int64)
        labels = {
            Field("letter", classes=tuple(STROKES)): kinds,
            Field("reflected", classes=("no", "yes")): reflected,
            Field("up", description="from its foot to its head", type="vector", shape=(2,)): up,
            Field("cos4", description="of four times its angle"): fourfold.real,
            Field("sin4", description="of four times its angle"): fourfold.imag,
        }
        official: Rows = dict(zip(SPLITS, np.split(rows, CUTS), strict=True))
        return Contents(upright.centred().transformed(poses), labels, official, usual=["letter"])


def _drawn(path: Array, count: int, rng: np.random.Generator) -> Array:
    """(count, 2) About evenly along the path, in a random order."""
    corners = path + rng.normal(0, WOBBLE, path.shape)
    ends = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    along = (rng.permutation(count) + rng.random(count)) / count * ends[-1]
    points = np.column_stack([np.interp(along, ends, values) for values in corners.T])
    return points + rng.normal(0, JITTER, points.shape)
