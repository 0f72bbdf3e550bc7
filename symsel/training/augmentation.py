"""Rotating and reflecting training structures at random, together with their labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from symsel.core.fields import Field
from symsel.models.batches import Batch, transformed
from symsel.training.trial import Trial


def augmented(
    batches: Iterable[Batch],
    output: Field,
    labels: Tensor,
    trial: Trial,
    rng: np.random.Generator,
    *,
    structures: int,
) -> Iterator[tuple[Batch, Tensor]]:
    """One epoch's batches and their labels. All the random matrices go to the device at once."""
    recipe, device = trial.recipe, labels.device
    group = trial.variant.group if trial.augmented else None
    matrices = shifts = None
    if group:
        matrices = torch.tensor(group.sample(structures, rng), dtype=torch.float32, device=device)
    if recipe.shift:
        drawn = rng.uniform(-recipe.shift, recipe.shift, (structures, 1, 3))
        shifts = torch.tensor(drawn, dtype=torch.float32, device=device)
    for batch in batches:
        targets = batch.rows_of(output, labels)
        if matrices is not None:
            chosen = matrices[batch.rows[:1] if recipe.augment_per == "batch" else batch.rows]
            batch, targets = (
                batch.transformed(chosen.to(batch.positions)),
                transformed(output, targets, chosen),
            )
        if shifts is not None:
            batch = replace(batch, positions=batch.positions + shifts[batch.rows])
        yield batch, targets
