"""Generated data, whose true symmetry is known."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from symsel.core.fields import Target
from symsel.core.options import Number, Seed
from symsel.core.splits import SPLITS, Rows
from symsel.core.structures import Structures
from symsel.data.builtin.generators import GENERATORS, Array, Quantities
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset
from symsel.symmetry.axes import frame_of

CUTS = (8_000, 10_000)
STRUCTURES = 12_000
TRUE_GROUPS = {
    "O3": "no rotation or reflection changes it",
    "SO3": "mirror images differ",
    "O2": "up matters",
    "SO2": "up matters, and mirror images differ",
    "none": "every direction matters",
}
POINT_GROUPS = {
    "C2": "a twofold axis",
    "C3v": "a threefold axis and three mirror planes",
    "C4": "a fourfold axis",
    "D4h": "the symmetry of a square prism",
    "Oh": "the symmetry of a cube",
}


class Generated(Dataset):
    """Small random structures, with a target named after each symmetry that it may have."""

    vetted = True

    generator: Literal["tetrads", "chains", "clusters"] = "tetrads"
    dial: Annotated[Number, Field(ge=0, le=1)] = 0.3
    """The share of the spread of the target `broken` that has no symmetry."""
    noise: Annotated[Number, Field(ge=0)] = 0.05
    """Beside a signal of spread 1."""
    seed: Seed = 0

    def read(self) -> Contents:
        self._refuse_path()
        rng = np.random.default_rng(self.seed)
        grow, measure = GENERATORS[self.generator]
        elements, positions = grow(STRUCTURES, rng)
        sample = measure(elements, positions)
        shape, heading = _mixed(sample.shape), _mixed(sample.heading)
        signals = {
            "O3": shape,
            "SO3": _mixed(shape, sample.handedness),
            "O2": _mixed(shape, sample.height),
            "SO2": _mixed(shape, sample.height, sample.swirl),
            "none": _mixed(shape, sample.height, heading),
            "broken": math.sqrt(1 - self.dial**2) * shape + self.dial * heading,
            **with_point_groups(sample),
        }
        about = TRUE_GROUPS | POINT_GROUPS | {"broken": f"O3, broken by {self.dial:g}"}
        labels = {
            Target(name, "", True, about[name]): signal + rng.normal(0, self.noise, STRUCTURES)
            for name, signal in signals.items()
        }
        real, rows = elements > 0, np.arange(STRUCTURES)
        structures = Structures(
            rows.astype(str),
            real.sum(axis=1),
            elements[real].astype(np.uint8),
            positions[real] @ frame_of(self.axis or "z").T,
        )
        official: Rows = dict(zip(SPLITS, np.split(rows, CUTS), strict=True))
        return Contents(structures, labels, official, usual=list(TRUE_GROUPS))


def with_point_groups(sample: Quantities) -> dict[str, Array]:
    twofold = sample.over_bonds(lambda x, y, z: x * x - y * y)
    threefold = sample.over_bonds(lambda x, y, z: x * (x * x - 3 * y * y))
    fourfold = sample.over_bonds(lambda x, y, z: (x * x - y * y) ** 2 - (2 * x * y) ** 2)
    steepness = sample.over_bonds(lambda x, y, z: z * z - 1 / 3)
    cubic = sample.over_bonds(lambda x, y, z: (x * x) ** 2 + (y * y) ** 2 + (z * z) ** 2 - 3 / 5)
    return {
        "C2": _mixed(sample.shape, sample.height, sample.swirl, twofold),
        "C3v": _mixed(sample.shape, sample.height, threefold),
        "C4": _mixed(sample.shape, sample.height, sample.swirl, fourfold),
        "D4h": _mixed(sample.shape, steepness, fourfold),
        "Oh": _mixed(sample.shape, cubic),
    }


def _mixed(*parts: Array) -> Array:
    """In equal shares, with mean 0 and spread near 1."""
    return np.sum([(part - part.mean()) / part.std() for part in parts], 0) / math.sqrt(len(parts))
