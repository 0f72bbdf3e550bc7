"""The training loop."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from symsel.core.errors import StepError
from symsel.core.fields import NO_CLASS
from symsel.core.splits import SplitName
from symsel.data.problem import Problem
from symsel.models.batches import Batcher
from symsel.training.augmentation import augmented
from symsel.training.checkpoint import History, Position, restore, snapshot
from symsel.training.model import Model, features_of
from symsel.training.stepper import Stepper
from symsel.training.trial import Trial

FIRST_CHECKPOINT = 5
"""Seconds."""


@dataclass(frozen=True)
class Checkpoints:
    last: Mapping[str, Any] | None = None
    save: Callable[[Mapping[str, Any]], None] = lambda arrays: None
    every: float = math.inf
    """Seconds."""
    keep: Callable[[int, Mapping[str, Any]], None] = lambda epochs, arrays: None
    """Takes the state after so many epochs: before the rate decays, and at a pause."""


def train(
    run: Trial,
    problem: Problem,
    *,
    device: str = "cpu",
    on_step: Callable[[float], None] = lambda share_done: None,
    checkpoints: Checkpoints | None = None,
    until: int | None = None,
) -> tuple[Model, History]:
    """Train on the training split. The last weights are kept, so validation chooses nothing.

    It pauses after `until` epochs, and the state that is kept then goes on as if it had not.
    """
    torch.manual_seed(run.seed)
    model, checkpoints = Model.fresh(run, problem, seed=run.seed), checkpoints or Checkpoints()
    network, recipe = model.network.to(device), run.recipe
    batcher, val_batcher = (model.batcher(problem.structures[split]) for split in ("train", "val"))
    targets, val_targets = _targets(model, problem, "train"), _targets(model, problem, "val")
    steps = math.ceil(batcher.structures / recipe.batch_size)
    if model.scaling and model.scaling.additive:
        # A bias counts once for a structure, however large, so an extensive target has none.
        for name, weight in network.head.named_parameters():
            if name.endswith("bias"):
                weight.requires_grad_(False).zero_()
    stepper = Stepper(network, recipe, steps_per_epoch=steps)
    # Separate streams give every variant the same batches, augmented or not.
    streams = order_rng, move_rng = np.random.default_rng(run.seed).spawn(2)
    position = Position(History(), [], torch.zeros((), device=device))
    if checkpoints.last:
        position = restore(stepper, checkpoints.last, device)
        for stream, state in zip(streams, position.streams, strict=True):
            stream.bit_generator.state = state

    # The clock starts only now, since imports and neighbour tables serve all of a worker's runs.
    history, saved = position.history, time.perf_counter()
    start, cpu_start = saved - history.seconds, time.process_time() - history.cpu_seconds
    # The first ones come sooner, so that even a job that is always cut short gets on.
    interval = min(checkpoints.every, FIRST_CHECKPOINT)

    def timed_snapshot() -> dict[str, Any]:
        history.seconds = time.perf_counter() - start
        history.cpu_seconds = time.process_time() - cpu_start
        return snapshot(stepper, position)

    for epoch in range(len(history.val_error), recipe.epochs):
        network.train()
        position.streams = [stream.bit_generator.state for stream in streams]
        if epoch in (until, recipe.stable_epochs or None) and stepper.steps_taken == epoch * steps:
            checkpoints.keep(epoch, timed_snapshot())
        if epoch == until:
            break
        batches = batcher.shuffled(recipe.batch_size, order_rng, mixed=network.mixes_structures)
        moved = augmented(
            batches, problem.target, targets, run, move_rng, structures=batcher.structures
        )
        for batch, labels in islice(moved, stepper.steps_taken - epoch * steps, None):
            position.epoch_loss += stepper.step(batch, labels)
            on_step(stepper.steps_taken / stepper.total_steps)
            if time.perf_counter() - saved >= interval:
                checkpoints.save(timed_snapshot())
                saved, interval = time.perf_counter(), min(checkpoints.every, 2 * interval)
        history.train_loss.append(position.epoch_loss.item() / steps)
        history.val_error.append(_error(model, val_batcher, val_targets))
        position.epoch_loss.zero_()
        if not math.isfinite(history.train_loss[-1] + history.val_error[-1]):
            raise StepError(f"diverged in epoch {epoch + 1}; lower training.learning_rate")
    history.seconds = time.perf_counter() - start
    history.cpu_seconds = time.process_time() - cpu_start
    network.head.requires_grad_()
    return model, history


@torch.no_grad()
def _error(model: Model, batcher: Batcher, targets: Tensor) -> float:
    """The error rate, or the mean absolute error; for vectors and tensors, the mean distance."""
    outputs = model.network.head(features_of(model.network, batcher, model.batch_size))
    if not outputs.isfinite().all():
        return math.nan
    if not model.scaling:
        return ((outputs.argmax(1) != targets) & (targets != NO_CLASS)).sum().item() / (
            targets != NO_CLASS
        ).sum().item()
    errors = outputs - targets
    sizes = errors.abs() if model.scaling.target.is_invariant else errors.norm(dim=1)
    return sizes.nanmean().item() * model.scaling.spread


def _targets(model: Model, problem: Problem, split: SplitName) -> Tensor:
    labels, device = problem.labels[split], model.network.head.weight.device
    if model.scaling is None:
        return torch.tensor(labels, dtype=torch.int64, device=device)
    standard = model.scaling.standardise(problem.structures[split], labels)
    standard[problem.target.is_missing(labels)] = np.nan
    return torch.tensor(standard, dtype=torch.float32, device=device)
