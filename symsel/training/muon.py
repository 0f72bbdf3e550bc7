"""Muon (Jordan et al., 2024): momentum whose matrices are made nearly orthogonal.

`torch.optim.Muon` takes one matrix at a time, in bfloat16. These matrices are many and small, so
here all those of one shape are stacked, in full precision.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
MOMENTUM = 0.9
STEP_SIZE = 0.7
"""The root mean square of a step, relative to the learning rate."""


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[nn.Parameter], *, lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[_wide(matrix).shape].append(matrix)
        groups = [{"params": alike} for alike in by_shape.values()]
        super().__init__(groups, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([_wide(matrix.grad) for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
            steps = _orthogonalise(gradients.lerp_(momentum, MOMENTUM))
            rate = group["lr"] * STEP_SIZE * math.sqrt(steps.shape[-1])
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(list(map(_wide, matrices)), steps.unbind(), alpha=rate)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalise(matrices: Tensor) -> Tensor:
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
