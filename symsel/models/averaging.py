"""Making any function of a batch equivariant, by averaging over a few poses of each structure."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor

from symsel.core.fields import Field
from symsel.models.batches import Batch, transformed
from symsel.models.constants import constant
from symsel.symmetry.groups import Group


def poses_needed(group: Group) -> int:
    if group.elements is not None:
        return len(group.elements)
    return (2 if group.axis else 4) * (1 + group.reflections)


def averaged(
    function: Callable[[Batch], Tensor], batch: Batch, group: Group, output: Field
) -> Tensor:
    """The mean of g f(g⁻¹ x) over a finite group's elements, or over a continuous one's frames."""
    count, structures = poses_needed(group), len(batch.rows)
    if group.elements is None:
        poses = _frames(batch, group)
    else:
        poses = constant(group.elements, batch.positions)[:, None].expand(-1, structures, -1, -1)
    poses = poses.flatten(0, 1)
    outputs = function(batch.repeated(count).transformed(poses.mT))
    return transformed(output, outputs, poses).unflatten(0, (count, structures)).mean(0)


@torch.no_grad()
def _frames(batch: Batch, group: Group) -> Tensor:
    """(poses, structures, 3, 3) Principal axes as columns, with every choice of their signs.

    The set rotates with its structure (Puny et al., 2022), unless two moments are equal.
    """
    plane = _plane(group)
    # In float64 and on the CPU, since close moments magnify rounding and MPS has no `eigh`.
    moments = plane.T @ _moments(batch).cpu().double().numpy() @ plane
    axes = np.linalg.eigh(moments)[1]
    axes[..., 0] *= np.sign(np.linalg.det(axes))[:, None]
    signs = np.array(
        [s for s in product((1, -1), repeat=plane.shape[1]) if group.reflections or np.prod(s) > 0]
    )
    within = plane @ (axes * signs[:, None, None]) @ plane.T
    return torch.from_numpy(within + np.eye(3) - plane @ plane.T).to(batch.positions)


def _plane(group: Group) -> np.ndarray:
    """(3, 2) Directions across the axis, or (3, 3) where there is none."""
    return np.linalg.svd(np.array(group.direction)[:, None])[0][:, 1:] if group.axis else np.eye(3)


def _moments(batch: Batch) -> Tensor:
    """(structures, 3, 3) Of the points and of any input vectors, which settle more cases."""
    real = batch.real[..., None]
    centroids = (batch.positions * real).sum(1, keepdim=True) / real.sum(1, keepdim=True)
    moments = _second_moment((batch.positions - centroids) * real)
    if batch.cells is not None and batch.links:
        # A crystal has no centre, and its edges do not depend on how its cell is chosen.
        edges = batch.displacements(batch.links)
        products = edges[:, :, None] * edges[:, None]
        own = torch.zeros_like(moments).index_add_(0, batch.links.structures, products)
        moments = torch.where(batch.cells.flatten(1).any(1)[:, None, None], _unit(own), moments)
    for of in (of for of in batch.fields if of.type in ("vector", "pseudovector", "position")):
        values = batch.inputs[of.name]
        moments = moments + _second_moment(values * real if of.per_point else values[:, None]) / 3
    return moments


def _second_moment(vectors: Tensor) -> Tensor:
    return _unit(vectors.mT @ vectors)


def _unit(moments: Tensor) -> Tensor:
    return moments / torch.linalg.matrix_norm(moments, keepdim=True).clamp(min=1e-30)
