"""Training steps beside the stock-e3nn reference, and beside Rapidash on a plain edge list.

Both sides get the same weights, batches, neighbour lists and optimiser. A round is the same few
batches, cut from the data and put through geometry, forward, backward and the update.
"""

from functools import cache
from itertools import islice

import numpy as np
import pytest
import torch
from ase.build import bulk

from symsel.core.fields import Target
from symsel.core.splits import SPLITS
from symsel.data.builtin.modelnet import ModelNet40
from symsel.data.builtin.qm9 import QM9
from symsel.data.problem import Problem
from symsel.models.batches import Batcher
from symsel.models.family import Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.models.rapidash.family import RapidashFamily
from symsel.symmetry.groups import GROUPS
from symsel.training.recipe import Recipe
from symsel.training.stepper import Stepper
from tests.reference_irreps import ReferenceNetwork
from tests.reference_rapidash import DirectRapidash
from tests.samples import molecules, structures_of

LOW, HIGH = "32x0e+32x1o", "32x0e+32x1o+32x2e"
CLOUD_SPEC = {"irreps": "32x0e+16x1o+8x2e", "samples": [128, 16, 4], "neighbours": [48, 32, 16]}
IRREPS_CASES = {
    "QM9, degree 1": ("qm9", 32, 10, {"irreps": LOW}),
    "QM9, degree 2": ("qm9", 32, 5, {"irreps": HIGH}),
    "QM9, degree 3, batches of 8": ("qm9", 8, 5, {"irreps": "16x0e+16x1o+16x2e+16x3o"}),
    "clouds, degree 1": ("modelnet", 32, 3, {"irreps": LOW}),
    "clouds, as specs/modelnet40.yaml": ("modelnet", 32, 2, CLOUD_SPEC | {"radial": 4}),
    "cells of 8 atoms, degree 1": ("cells of 8", 32, 3, {"irreps": LOW}),
    "cells of 64 atoms, degree 1": ("cells of 64", 8, 3, {"irreps": LOW}),
    "cells of 64 atoms, degree 2": ("cells of 64", 8, 1, {"irreps": HIGH}),
    "cells of 288 atoms, degree 1": ("cells of 288", 2, 3, {"irreps": LOW}),
    "3 atoms, degree 1": ("triatomics", 32, 10, {"irreps": LOW}),
}
REPEATS = {"cells of 8": 1, "cells of 64": 2, "cells of 288": (3, 3, 4)}


@cache
def problem_of(data):
    if data == "qm9":
        return QM9(name="qm9", split={"train": 4000, "val": 2, "test": 2}).problem("homo")
    if data == "modelnet":
        dataset = ModelNet40(name="modelnet40", split={"train": 128, "val": 2, "test": 2})
        return (
            dataset.problem("class") if dataset.is_at_hand() else pytest.skip("needs SYMSEL_DATA")
        )
    if data == "triatomics":
        structures = molecules(320, sizes=(3, 4))
    else:
        frames = [bulk("SiC", "zincblende", 4.36, cubic=True) * REPEATS[data] for _ in range(96)]
        for seed, atoms in enumerate(frames):
            atoms.rattle(0.1, seed)
        structures = structures_of(frames)
    labels = np.random.default_rng(0).normal(size=len(structures))
    return Problem(
        Target("y", extensive=True), *(dict.fromkeys(SPLITS, x) for x in (structures, labels))
    )


def timed(benchmark, network, problem, recipe, steps, **rounds):
    structures, labels = problem.structures["train"], problem.labels["train"]
    batcher = Batcher(structures, problem.shape.elements, wiring=network.wiring)
    if scaling := problem.scaling():
        labels = scaling.standardise(structures, labels)[:, None].astype(np.float32)
    targets, stepper = torch.tensor(labels), Stepper(network, recipe, steps_per_epoch=1000)

    def round_of_steps():
        batches = islice(batcher.shuffled(recipe.batch_size, np.random.default_rng(0)), steps)
        return torch.stack([stepper.step(batch, targets[batch.rows]) for batch in batches])

    assert benchmark.pedantic(round_of_steps, **rounds).isfinite().all()


@pytest.mark.parametrize("case", IRREPS_CASES)
def test_irreps(benchmark, case, side):
    data, batch_size, steps, options = IRREPS_CASES[case]
    problem, family = problem_of(data), IrrepsFamily(family="irreps", **options)
    variant = Variant("equivariant", GROUPS["O3"], GROUPS["O3"])
    network = family.build(variant, problem.shape, seed=0)
    if side != "symsel":
        network = ReferenceNetwork(network, family.blueprint(variant, problem.shape))
    benchmark.group = f"irreps, {case}: {steps} steps"
    timed(
        benchmark, network, problem, Recipe(batch_size=batch_size), steps, rounds=5, warmup_rounds=2
    )


@pytest.mark.parametrize("name", ["invariant", "plain", "equivariant"])
@pytest.mark.parametrize(("data", "batch_size"), [("qm9", 96), ("modelnet", 10)])
def test_rapidash(benchmark, data, batch_size, name, side):
    """At the paper's sizes. `augment` is the network of `plain`."""
    problem, family = problem_of(data), RapidashFamily(family="rapidash", pooling="sum")
    network = family.build(Variant(name, GROUPS["SO3"], GROUPS["SO3"]), problem.shape, seed=0)
    network = network if side == "symsel" else DirectRapidash(network)
    recipe = Recipe(batch_size=batch_size, optimiser="adamw", learning_rate=5e-4, clip=0.5)
    benchmark.group = f"rapidash, {data}, {name}: 1 step"
    rounds = 1 if name == "equivariant" else 3
    timed(benchmark, network, problem, recipe, 1, rounds=rounds, warmup_rounds=1)
