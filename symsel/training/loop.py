"""The training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from symsel.data.batches import Batcher
from symsel.data.problem import Problem
from symsel.spec.plan import Run
from symsel.training.model import Model, pooled_features
from symsel.training.stepper import Stepper


class DivergedError(Exception):
    pass


@dataclass(frozen=True)
class History:
    """One value an epoch."""

    train_loss: list[float]
    val_mae: list[float]


def train(
    run: Run,
    problem: Problem,
    *,
    device: str = "cpu",
    on_step: Callable[[float], None] = lambda share_done: None,
) -> tuple[Model, History]:
    """Train on the training split. The last weights are kept, so validation chooses nothing."""
    model = Model.fresh(run, problem, seed=run.seed)
    network, recipe, scaling = model.network.to(device), run.recipe, problem.scaling
    training, validation = problem.structures["train"], problem.structures["val"]
    batcher = Batcher(training, scaling.elements, device=device)
    val_batcher = Batcher(validation, scaling.elements, device=device)
    targets, val_targets = (
        torch.tensor(standard[:, None], dtype=torch.float32, device=device)
        for standard in (
            scaling.standardise(training, problem.labels["train"]),
            scaling.standardise(validation, problem.labels["val"]),
        )
    )
    steps = math.ceil(len(training) / recipe.batch_size)
    stepper = Stepper(network, recipe, total_steps=steps * recipe.epochs)
    # Separate streams give every variant the same batches, augmented or not.
    order_rng, turn_rng = np.random.default_rng(run.seed).spawn(2)
    group = run.variant.group if run.variant.name == "augment" else None

    history = History([], [])
    for epoch in range(1, recipe.epochs + 1):
        network.train()
        turns = torch.tensor(group.sample(len(training), turn_rng)).to(targets) if group else None
        total_loss = targets.new_zeros(())
        for batch in batcher.shuffled(recipe.batch_size, order_rng):
            seen = batch if turns is None else batch.transformed(turns[batch.rows])
            total_loss += stepper.step(seen, targets[batch.rows])
            on_step(stepper.steps_taken / stepper.total_steps)
        with torch.no_grad():
            outputs = network.head(pooled_features(network, val_batcher, recipe.batch_size))
        history.train_loss.append(total_loss.item() / steps)
        history.val_mae.append((outputs - val_targets).abs().mean().item() * scaling.spread)
        if not math.isfinite(history.train_loss[-1] + history.val_mae[-1]):
            raise DivergedError(f"not finite in epoch {epoch}; lower training.learning_rate")
    return model, history
