"""Five charged particles, simulated by the protocol of EGNN (Satorras et al., 2021)."""

import numpy as np
import pydantic
from numpy.typing import NDArray

from symsel.core.cache import Arrays, remembered
from symsel.core.errors import SpecError
from symsel.core.fields import Field
from symsel.core.options import Seed
from symsel.core.splits import SPLITS, Rows
from symsel.core.structures import FIRST_TYPE, Structures
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset
from symsel.data.targets import FieldOptions, Inputs

Array = NDArray[np.float64]
PARTICLES, SYSTEMS, CUTS = 5, 7_000, (3_000, 5_000)
SPEED, TIME_STEP, LARGEST_FORCE = 0.5, 0.001, 100.0
STEPS_BEFORE, STEPS_AHEAD = 3_100, 1_000
SYSTEMS_AT_ONCE = 700
"""So many stay within the processor's cache."""


class NBody(Dataset):
    """Five charged particles, and where they are 1,000 steps later."""

    vetted = True

    inputs: Inputs = pydantic.Field(
        default=[FieldOptions(name="charge"), FieldOptions(name="velocity")]
    )
    seed: Seed = 0

    def read(self) -> Contents:
        if self.path:
            raise SpecError(("path",), "simulated data comes from no file; remove it")
        arrays = remembered("nbody-1", str(self.seed), lambda: _trajectories(self.seed))
        rows, points = np.arange(SYSTEMS), SYSTEMS * PARTICLES
        structures = Structures(
            rows.astype(str),
            np.full(SYSTEMS, PARTICLES),
            np.full(points, FIRST_TYPE, np.uint8),
            arrays["positions"],
        )
        later = Field(
            "later", description="position 1,000 steps later", type="position", per_point=True
        )
        labels = {
            later: arrays["later"],
            Field("velocity", type="vector", per_point=True): arrays["velocities"],
            Field("charge", per_point=True): arrays["charges"],
        }
        official: Rows = dict(zip(SPLITS, np.split(rows, CUTS), strict=True))
        return Contents(structures, labels, official, usual=[later.name])


def advance(positions: Array, velocities: Array, charges: Array, steps: int) -> tuple[Array, Array]:
    """Leapfrog steps, each a kick and then a drift, on arrays of (3, particles, systems)."""
    one, other = np.triu_indices(len(charges), 1)
    incidence = np.eye(len(charges))[one] - np.eye(len(charges))[other]
    products = charges[one] * charges[other]
    for _ in range(steps):
        edges = incidence @ positions
        squares = np.einsum("xes,xes->es", edges, edges)
        forces = incidence.T @ (edges * (products / (squares * np.sqrt(squares))))
        velocities = velocities + TIME_STEP * forces.clip(-LARGEST_FORCE, LARGEST_FORCE)
        positions = positions + TIME_STEP * velocities
    return positions, velocities


def _trajectories(seed: int) -> Arrays:
    rng, parts = np.random.default_rng(seed), []
    for _ in range(SYSTEMS // SYSTEMS_AT_ONCE):
        charges = rng.choice([-1.0, 1.0], (PARTICLES, SYSTEMS_AT_ONCE))
        positions, directions = rng.normal(size=(2, 3, *charges.shape))
        velocities = SPEED * directions / np.linalg.norm(directions, axis=0)
        now = advance(positions, velocities, charges, STEPS_BEFORE)
        later, _ = advance(*now, charges, STEPS_AHEAD)
        parts.append(np.concatenate([*now, later, charges[None]]).T.reshape(-1, 10))
    positions, velocities, later, charges = np.split(np.concatenate(parts), [3, 6, 9], axis=1)
    return {
        "positions": positions.copy(),
        "velocities": velocities,
        "later": later,
        "charges": charges[:, 0],
    }
