"""Training steps on QM9 beside the stock-e3nn twin: `pytest tests/benchmarks --benchmark-only`.

Both sides get the same weights, batches, optimiser and single thread. A round is the same ten
batches of 32, cut from the data and put through geometry, forward, backward and the update.
"""

from itertools import islice

import numpy as np
import pytest
import torch

from symsel.data.batches import Batcher
from symsel.data.qm9 import QM9
from symsel.groups import GROUPS
from symsel.models.family import Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.training.recipe import Recipe
from symsel.training.stepper import Stepper
from tests.twin import Twin

STEPS = 10


@pytest.fixture(scope="module")
def problem():
    return QM9(name="qm9", split={"train": 4000, "val": 2, "test": 2}).problem("homo")


@pytest.mark.parametrize("side", ["symsel", "e3nn"])
@pytest.mark.parametrize("irreps", ["32x0e+32x1o", "32x0e+32x1o+32x2e"])
def test_training_step(benchmark, problem, irreps, side):
    family = IrrepsFamily(family="irreps", irreps=irreps)
    variant = Variant("equivariant", GROUPS["O3"], GROUPS["O3"])
    network = family.build(variant, problem.shape, seed=0)
    if side == "e3nn":
        network = Twin(network, family.blueprint(variant, problem.shape))
    structures = problem.structures["train"]
    batcher = Batcher(structures, problem.shape.elements)
    standard = problem.scaling().standardise(structures, problem.labels["train"])
    targets = torch.tensor(standard[:, None], dtype=torch.float32)
    stepper = Stepper(network, Recipe(), steps_per_epoch=125)

    def steps():
        batches = islice(batcher.shuffled(32, np.random.default_rng(0)), STEPS)
        return torch.stack([stepper.step(batch, targets[batch.rows]) for batch in batches])

    benchmark.group = f"{STEPS} training steps, {irreps}"
    losses = benchmark.pedantic(steps, rounds=7, warmup_rounds=2)
    assert losses.isfinite().all()
