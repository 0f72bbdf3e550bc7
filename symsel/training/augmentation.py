"""Moving training structures at random."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch

from symsel.models.batches import Batch
from symsel.training.trial import Trial


def augmented(
    batches: Iterable[Batch], run: Trial, rng: np.random.Generator, *, examples: int, device: str
) -> Iterator[Batch]:
    """One epoch's batches as `run` sees them. All its moves go to the device at once."""
    recipe = run.recipe
    group = run.variant.group if run.augmented else None
    turns = shifts = None
    if group:
        turns = torch.tensor(group.sample(examples, rng), dtype=torch.float32, device=device)
    if recipe.shift:
        drawn = rng.uniform(-recipe.shift, recipe.shift, (examples, 1, 3))
        shifts = torch.tensor(drawn, dtype=torch.float32, device=device)
    for batch in batches:
        if turns is not None:
            batch = batch.transformed(
                turns[batch.rows[:1] if recipe.augment_per == "batch" else batch.rows]
            )
        if shifts is not None:
            batch = replace(batch, positions=batch.positions + shifts[batch.rows])
        yield batch
