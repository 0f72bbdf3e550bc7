"""The training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from symsel.data.problem import Problem
from symsel.data.splits import SplitName
from symsel.spec.plan import Run
from symsel.training.augmentation import augmented
from symsel.training.model import Model, pooled_features
from symsel.training.stepper import Stepper


class DivergedError(Exception):
    pass


@dataclass(frozen=True)
class History:
    """One value an epoch."""

    train_loss: list[float]
    val_error: list[float]
    """The mean absolute error, or the share of wrong classes."""


def train(
    run: Run,
    problem: Problem,
    *,
    device: str = "cpu",
    on_step: Callable[[float], None] = lambda share_done: None,
) -> tuple[Model, History]:
    """Train on the training split. The last weights are kept, so validation chooses nothing."""
    model = Model.fresh(run, problem, seed=run.seed)
    network, recipe = model.network.to(device), run.recipe
    batcher, val_batcher = (model.batcher(problem.structures[split]) for split in ("train", "val"))
    targets, val_targets = _targets(model, problem, "train"), _targets(model, problem, "val")
    steps = math.ceil(len(targets) / recipe.batch_size)
    stepper = Stepper(network, recipe, steps_per_epoch=steps)
    # Separate streams give every variant the same batches, augmented or not.
    order_rng, move_rng = np.random.default_rng(run.seed).spawn(2)

    history = History([], [])
    for epoch in range(1, recipe.epochs + 1):
        network.train()
        total_loss = torch.zeros((), device=device)
        batches = batcher.shuffled(recipe.batch_size, order_rng)
        for batch in augmented(batches, run, move_rng, examples=len(targets), device=device):
            total_loss += stepper.step(batch, targets[batch.rows])
            on_step(stepper.steps_taken / stepper.total_steps)
        with torch.no_grad():
            outputs = network.head(pooled_features(network, val_batcher, recipe.batch_size))
        if not (total_loss.isfinite() and outputs.isfinite().all()):
            raise DivergedError(f"not finite in epoch {epoch}; lower training.learning_rate")
        history.train_loss.append(total_loss.item() / steps)
        if model.scaling:
            history.val_error.append(
                (outputs - val_targets).abs().mean().item() * model.scaling.spread
            )
        else:
            history.val_error.append((outputs.argmax(1) != val_targets).sum().item() / len(outputs))
    return model, history


def _targets(model: Model, problem: Problem, split: SplitName) -> Tensor:
    labels, device = problem.labels[split], model.network.head.weight.device
    if model.scaling is None:
        return torch.tensor(labels, dtype=torch.int64, device=device)
    standard = model.scaling.standardise(problem.structures[split], labels)
    return torch.tensor(standard[:, None], dtype=torch.float32, device=device)
