"""The sum of kernel × sender over each point's edges."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from symsel.models.rapidash.edges import Graph


def sum_messages(kernels: Sequence[Tensor], state: Tensor, graph: Graph) -> Tensor:
    """From `(edges, ...)` for each list, and `(senders, ...)`, to `(receivers, ...)`."""
    return _Messages.apply(graph, state, *kernels)[: graph.nowhere]  # type: ignore[no-untyped-call]


def sum_by_species(bases: Sequence[Tensor], species: Tensor, kinds: int, graph: Graph) -> Tensor:
    """(receivers, kinds, ...) Senders of one kind can be summed before any kernel is made."""
    summed = bases[0].new_zeros((graph.nowhere + 1) * kinds, *bases[0].shape[1:])
    for place, senders, receivers in _ways(graph):
        basis = bases[place].expand(len(senders), -1, -1)
        summed.index_add_(0, receivers * kinds + species.flatten()[senders], basis)
    return summed.unflatten(0, (-1, kinds))[: graph.nowhere]


class _Messages(torch.autograd.Function):
    """Autograd would keep a copy of each edge's sender, and allocate twice as much."""

    @staticmethod
    def forward(context: Any, graph: Graph, state: Tensor, *kernels: Tensor) -> Tensor:
        context.save_for_backward(state, *kernels)
        context.graph = graph
        summed = state.new_zeros(graph.nowhere + 1, *state.shape[1:])
        for place, senders, receivers in _ways(graph):
            summed.index_add_(0, receivers, state.index_select(0, senders).mul_(kernels[place]))
        return summed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        state, *kernels = context.saved_tensors
        for_state = torch.zeros_like(state)
        for_kernels: dict[int, Tensor] = {}
        for place, senders, receivers in _ways(context.graph):
            arriving = gradient.index_select(0, receivers)
            share = state.index_select(0, senders).mul_(arriving).sum_to_size(kernels[place].shape)
            for_kernels[place] = share.add_(for_kernels[place]) if place in for_kernels else share
            for_state.index_add_(0, senders, arriving.mul_(kernels[place]))
        return None, for_state, *for_kernels.values()


def _ways(graph: Graph) -> Iterator[tuple[int, Tensor, Tensor]]:
    for place, edges in enumerate(graph.lists):
        for senders, receivers in zip(edges.senders, edges.receivers, strict=True):
            yield place, senders, receivers
