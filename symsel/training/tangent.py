"""A network linearised at its initial weights is a Gaussian process. This is its kernel."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from symsel.core.structures import Structures
from symsel.models.batches import Batch
from symsel.models.network import Network
from symsel.symmetry.groups import Group
from symsel.training.gradients import gradients
from symsel.training.model import Model
from symsel.training.processor import fast_products

MOST_COLUMNS = 2**16
"""Of the Jacobian. More weights than these are sketched."""
COLUMNS_AT_ONCE = 2**12
BATCH_SIZE = 128
STRUCTURES_PROBED = 16
ROUNDING = 1e-5


def tangent_kernel(
    model: Model, structures: Structures, *, averaged_over: Group | None, rounds: int, seed: int
) -> NDArray[np.float64]:
    """J Jᵀ for the first output, where J is by each weight in units of its initial spread."""
    network, batcher = model.network.eval(), model.batcher(structures)
    rng = np.random.default_rng(seed)
    network.calibrate(first := next(batcher.shuffled(model.batch_size, rng)))
    if averaged_over and _respects(network, first, averaged_over):
        averaged_over = None
    scales = _spreads(network) / (rounds * len(averaged_over.subgroup()) if averaged_over else 1)
    if sketched := len(scales) > MOST_COLUMNS:
        scales *= torch.from_numpy(1 - 2 * rng.integers(2, size=len(scales), dtype=np.int8))
    jacobian = scales.new_zeros(len(structures), min(len(scales), MOST_COLUMNS))
    # A small network would not earn back the time that it takes to prepare faster products.
    with fast_products() if sketched else nullcontext():
        for batch in batcher.by_size(BATCH_SIZE):
            for moved in _poses(batch, averaged_over, rounds, rng) if averaged_over else [batch]:
                for rows, part in gradients(network, moved, [0]):
                    jacobian.index_add_(0, rows, _folded(part[:, 0].mul_(scales)))
    blocks = (block.double().numpy() for block in jacobian.split(COLUMNS_AT_ONCE, dim=1))
    return sum((block @ block.T for block in blocks), np.zeros((len(structures),) * 2))


@torch.no_grad()
def _respects(network: Network, batch: Batch, group: Group) -> bool:
    """Constrained variants may be augmented too, and averaging those would only waste time."""
    _, part = next(batch.parts(STRUCTURES_PROBED))
    turns = group.sample(len(part.rows), np.random.default_rng(0))
    features = network.features(part)
    moved = network.features(part.transformed(torch.from_numpy(turns).to(part.positions)))
    return bool((moved - features).norm() <= ROUNDING * features.norm())


def _poses(batch: Batch, group: Group, rounds: int, rng: np.random.Generator) -> Iterator[Batch]:
    """A subgroup cancels low harmonics exactly. Independent turns would leave them as noise."""
    for _ in range(rounds):
        starts = group.sample(len(batch.rows), rng)
        for element in group.subgroup():
            yield batch.transformed(torch.from_numpy(element @ starts).to(batch.positions))


def _spreads(network: Network) -> Tensor:
    """For each weight, its tensor's root mean square; 1 where that starts as zeros."""
    weights = [weight.detach() for weight in network.parameters()]
    spreads = [weight.square().mean().sqrt().item() or 1.0 for weight in weights]
    return torch.cat([w.new_full((w.numel(),), s) for w, s in zip(weights, spreads, strict=True)])


def _folded(rows: Tensor) -> Tensor:
    """A count sketch: with random signs, summing columns keeps inner products on average."""
    if rows.shape[1] <= MOST_COLUMNS:
        return rows
    return pad(rows, (0, -rows.shape[1] % MOST_COLUMNS)).unflatten(1, (-1, MOST_COLUMNS)).sum(1)
