"""The sum of kernel × sender over each point's edges."""

from typing import Any

import torch
from torch import Tensor

from symsel.models.rapidash.edges import EdgeList


def sum_messages(kernels: Tensor, state: Tensor, edges: EdgeList) -> Tensor:
    """From `(edges, ...)` and `(senders, ...)` to `(receivers, ...)`."""
    return _Messages.apply(kernels, state, edges)  # type: ignore[no-untyped-call,unused-ignore]


def sum_by_species(basis: Tensor, species: Tensor, kinds: int, edges: EdgeList) -> Tensor:
    """(receivers, kinds, ...) Senders of one kind can be summed before any kernel is made."""
    summed = basis.new_zeros(edges.heard.numel() * kinds, *basis.shape[1:])
    for senders, receivers in zip(edges.senders, edges.receivers, strict=True):
        summed.index_add_(0, receivers * kinds + species.take(senders), basis)
    return summed.unflatten(0, (-1, kinds))


class _Messages(torch.autograd.Function):
    """Autograd would keep a copy of each edge's sender, and allocate twice as much."""

    @staticmethod
    def forward(context: Any, kernels: Tensor, state: Tensor, edges: EdgeList) -> Tensor:
        context.save_for_backward(kernels, state)
        context.edges = edges
        summed = state.new_zeros(edges.heard.numel(), *state.shape[1:])
        for senders, receivers in zip(edges.senders, edges.receivers, strict=True):
            summed.index_add_(0, receivers, state.index_select(0, senders).mul_(kernels))
        return summed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (kernels, state), edges = context.saved_tensors, context.edges
        for_state, for_kernels = torch.zeros_like(state), []
        for senders, receivers in zip(edges.senders, edges.receivers, strict=True):
            arriving = gradient.index_select(0, receivers)
            for_kernels.append(state.index_select(0, senders).mul_(arriving))
            for_state.index_add_(0, senders, arriving.mul_(kernels))
        return sum(for_kernels[1:], for_kernels[0]), for_state, None
