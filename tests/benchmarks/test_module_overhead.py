"""A user's module trained by symsel, beside a bare PyTorch loop on tensors that are already padded.

Both take the same steps of fused AdamW, and measure the validation error after each epoch.
"""

import runpy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from symsel.models.batches import Batcher
from symsel.models.modules.task import ModuleTask
from symsel.training.loop import train
from tests.models.test_modules import EXAMPLES, problem_of, trial_of
from tests.samples import molecules

CASES = {
    "3 points, width 16": (1024, (3, 4), 16, 30),
    "9 to 29 points, width 64": (1024, (9, 30), 64, 30),
    "1,024 points, width 128": (96, (1024, 1025), 128, 5),
}


def bare_loop(module, tensors, recipe):
    optimiser = torch.optim.AdamW(module.parameters(), recipe.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 1000)

    def error(split, rows):
        positions, species, real, labels = (each[rows] for each in tensors[split])
        batch = SimpleNamespace(positions=positions, species=species, real=real)
        return (module(batch) - labels).abs().mean()

    for _ in range(recipe.epochs):
        for rows in torch.randperm(len(tensors["train"][0])).split(recipe.batch_size):
            optimiser.zero_grad()
            error("train", rows).backward()
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            parts = torch.arange(len(tensors["val"][0])).split(recipe.batch_size)
            errors = [error("val", rows).item() for rows in parts]
    return errors


@pytest.mark.parametrize("side", ["symsel", "bare loop"])
@pytest.mark.parametrize("case", CASES)
def test_pointnet(benchmark, case, side):
    count, sizes, width, epochs = CASES[case]
    problem, file = problem_of(molecules(count, sizes=sizes), None), EXAMPLES / "pointnet.py"
    trial = trial_of(f"{file}:PointNet", epochs=epochs, width=width)
    usual = trial.recipe.model_copy(update={"batch_size": 32})
    trial = replace(trial, candidate=replace(trial.candidate, recipe=usual))
    network, task = runpy.run_path(str(file))["PointNet"], ModuleTask.of(problem.shape, None)
    tensors = {}
    for split in ("train", "val"):
        structures = problem.structures[split]
        whole = Batcher(structures, task.elements, wiring=None).take(np.arange(len(structures)))
        labels = torch.tensor(problem.labels[split], dtype=torch.float32).view(-1, 1)
        tensors[split] = whole.positions, whole.species, whole.real, labels

    def work():
        if side == "symsel":
            return train(trial, problem)[1].val_error
        return bare_loop(network(task, width), tensors, trial.recipe)

    benchmark.group = f"PointNet, {case}"
    assert np.isfinite(benchmark.pedantic(work, rounds=3, warmup_rounds=1)).all()
