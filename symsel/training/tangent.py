"""A network linearised at its initial weights is a Gaussian process. This is its kernel."""

from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from symsel.core.fields import Field
from symsel.core.structures import Structures
from symsel.models.batches import Batch, transformed
from symsel.models.network import Network
from symsel.symmetry.groups import Group
from symsel.training.gradients import AtPoints, gradients
from symsel.training.model import Model
from symsel.training.processor import fast_products

MOST_COLUMNS = 2**16
"""Of the Jacobian. More weights than these are sketched."""
COLUMNS_AT_ONCE = 2**12
BATCH_SIZE = 128
STRUCTURES_PROBED = 16
ROUNDING = 1e-5


def tangent_kernel(
    model: Model,
    structures: Structures,
    points: NDArray[np.int64] | None = None,
    *,
    averaged_over: Group | None,
    rounds: int,
    seed: int,
) -> NDArray[np.float64]:
    """J Jᵀ, where J is the Jacobian by each weight in units of its initial spread.

    J has a row for each structure (at one of its `points`, if given) and each direction of the
    output's `basis`. Scalars and classes all have the prior of the first, which stands for them.
    """
    network = (model.network if points is None else AtPoints(model.network, points)).eval()
    output, batcher = model.shape.output, model.batcher(structures)
    rng = np.random.default_rng(seed)
    network.calibrate(first := next(batcher.shuffled(model.batch_size, rng)))
    if averaged_over and _respects(network, first, averaged_over, output):
        averaged_over = None
    scales = _spreads(network) / (rounds * len(averaged_over.subgroup()) if averaged_over else 1)
    if sketched := len(scales) > MOST_COLUMNS:
        scales *= torch.from_numpy(1 - 2 * rng.integers(2, size=len(scales), dtype=np.int8))
    jacobian = scales.new_zeros(
        len(structures), output.basis.shape[1], min(len(scales), MOST_COLUMNS)
    )
    # A small network would not earn back the time that it takes to prepare faster products.
    with fast_products() if sketched else nullcontext():
        for batch in batcher.by_size(BATCH_SIZE):
            for moved, matrices in _poses(batch, averaged_over, rounds, rng):
                # Augmentation learns the mean of g⁻¹ f(g x), so each output is rotated back.
                directions = torch.from_numpy(output.action(matrices) @ output.basis).to(scales)
                for rows, part in gradients(network, moved, directions):
                    jacobian.index_add_(0, rows, _folded(part.mul_(scales)))
    blocks = (b.double().numpy() for b in jacobian.flatten(0, 1).split(COLUMNS_AT_ONCE, dim=1))
    return np.asarray(sum(block @ block.T for block in blocks))


@torch.no_grad()
def _respects(network: Network, batch: Batch, group: Group, output: Field) -> bool:
    """Constrained variants may be augmented too, and averaging those would only waste time."""
    _, part = next(batch.parts(STRUCTURES_PROBED))
    sample = group.sample(len(part.rows), np.random.default_rng(0))
    matrices = torch.from_numpy(sample).to(part.positions)
    read = network.features if output.is_invariant else network
    expected = transformed(output, read(part), matrices)
    return bool((read(part.transformed(matrices)) - expected).norm() < ROUNDING * expected.norm())


def _poses(
    batch: Batch, group: Group | None, rounds: int, rng: np.random.Generator
) -> Iterator[tuple[Batch, NDArray[np.float64]]]:
    """A subgroup cancels low harmonics exactly. Independent rotations would leave them as noise."""
    if group is None:
        yield batch, np.tile(np.eye(3), (len(batch.rows), 1, 1))
        return
    for _ in range(rounds):
        starts = group.sample(len(batch.rows), rng)
        for matrices in group.subgroup()[:, None] @ starts:
            yield batch.transformed(torch.from_numpy(matrices).to(batch.positions)), matrices


def _spreads(network: Network) -> Tensor:
    """For each weight, its tensor's root mean square; 1 where that starts as zeros."""
    weights = [weight.detach() for weight in network.parameters() if weight.requires_grad]
    spreads = [weight.square().mean().sqrt().item() or 1.0 for weight in weights]
    return torch.cat([w.new_full((w.numel(),), s) for w, s in zip(weights, spreads, strict=True)])


def _folded(rows: Tensor) -> Tensor:
    """A count sketch: with random signs, summing columns keeps inner products on average."""
    if rows.shape[-1] <= MOST_COLUMNS:
        return rows
    return pad(rows, (0, -rows.shape[-1] % MOST_COLUMNS)).unflatten(-1, (-1, MOST_COLUMNS)).sum(-2)
