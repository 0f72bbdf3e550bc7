"""Eigenvalues of a whole network's Gauss-Newton matrix, JᵀΛJ.

J is the Jacobian of the outputs, and Λ = R Rᵀ the likelihood's curvature, which reads no label.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from symsel import CriterionError, Structures
from symsel.models.batches import Batch
from symsel.training.gradients import AtPoints, gradients
from symsel.training.model import Model

if TYPE_CHECKING:
    from symsel.criteria.network_laplace import Structure

LARGEST_JACOBIAN = 2**26
LARGEST_KERNEL = 6_000


def curvature(
    model: Model,
    structures: Structures,
    structure: "Structure",
    points: NDArray[np.int64] | None = None,
) -> NDArray[np.float64]:
    """Summed over the structures or, for a per-point target, over one of the `points` of each."""
    if points is not None:
        model = replace(model, network=AtPoints(model.network, points))
    model.network.eval()
    if structure == "diagonal":
        jacobians = _jacobians(model, model.batcher(structures).by_size(model.batch_size))
        values = sum(rows.square().sum(dim=0).double() for rows in jacobians)
    else:
        model.network.double()
        values = (_kronecker if structure == "kronecker" else _function_space)(model, structures)
    return np.asarray(values).clip(min=0)


def _roots(model: Model, outputs: Tensor) -> Tensor:
    """(examples, outputs, degrees of freedom) R for each example."""
    if model.scaling:
        return torch.from_numpy(model.scaling.target.basis).to(outputs).expand(len(outputs), -1, -1)
    probabilities, identity = outputs.detach().softmax(dim=1), torch.eye(outputs.shape[1])
    return (identity.to(outputs) - probabilities[:, :, None]) * probabilities.sqrt()[:, None]


def _jacobians(model: Model, batches: Iterable[Batch]) -> Iterator[Tensor]:
    """The rows of RᵀJ, a few at a time."""
    for batch in batches:
        with torch.no_grad():
            roots = _roots(model, model.network(batch))
        yield from (part.flatten(0, 1) for _, part in gradients(model.network, batch, roots))


def _function_space(model: Model, structures: Structures) -> Tensor:
    """JᵀΛJ and Rᵀ J Jᵀ R have the same eigenvalues. Only two blocks of J are held at once."""
    count = len(structures)
    outputs = model.scaling.target.basis.shape[1] if model.scaling else model.shape.outputs
    if count * outputs > LARGEST_KERNEL:
        most = LARGEST_KERNEL // outputs
        raise CriterionError(f"the function-space form takes at most 'examples: {most}' here")
    numbers = outputs * sum(weight.numel() for weight in model.network.parameters())
    size, batcher = max(LARGEST_JACOBIAN // numbers, 1), model.batcher(structures)
    by_size = np.argsort(structures.sizes, kind="stable")

    def block(start: int) -> tuple[slice, Tensor]:
        rows = by_size[start : start + size]
        batches = map(batcher.take, np.array_split(rows, -(-len(rows) // model.batch_size)))
        places = slice(start * outputs, (start + size) * outputs)
        return places, torch.cat(list(_jacobians(model, batches)))

    kernel = torch.zeros(count * outputs, count * outputs, dtype=torch.float64)
    for first, second in combinations_with_replacement(range(0, count, size), 2):
        rows, left = block(second)
        if first == second:
            columns, right = rows, left
        kernel[rows, columns] = left @ right.T
    return torch.linalg.eigvalsh(kernel, UPLO="L")


@torch.enable_grad()
def _kronecker(model: Model, structures: Structures) -> Tensor:
    """Each layer's block is taken as (mean of input products) ⊗ (sum of gradient products)."""
    layers = [layer for layer in model.network.modules() if list(layer.parameters(False))]
    calls: dict[nn.Module, list[tuple[Tensor, Tensor]]] = defaultdict(list)

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        calls[layer].append((inputs[0].detach().reshape(-1, inputs[0].shape[-1]).clone(), output))
        return output.clone()  # The next layer may work in place.

    of_inputs: dict[nn.Module, Tensor] = defaultdict(lambda: torch.zeros(()))
    of_gradients: dict[nn.Module, Tensor] = defaultdict(lambda: torch.zeros(()))
    with ExitStack() as hooks:
        for layer in filter(lambda layer: isinstance(layer, nn.Linear), layers):
            hooks.enter_context(layer.register_forward_hook(record))
        for batch in model.batcher(structures).by_size(model.batch_size):
            calls.clear()
            outputs = model.network(batch)
            if any(sum(len(rows) for rows, _ in calls[layer]) != len(outputs) for layer in layers):
                raise CriterionError(
                    "the Kronecker form is unsound for this network, whose weights are shared "
                    "between points or lie outside linear layers; use 'structure: diagonal' or "
                    "'function-space'"
                )
            met = [(layer, *call) for layer in layers for call in calls[layer]]
            for layer, rows, _ in met:
                of_inputs[layer] = of_inputs[layer] + rows.T @ rows / len(structures)
            for root in _roots(model, outputs).unbind(dim=2):
                found = torch.autograd.grad(outputs, [m[2] for m in met], root, retain_graph=True)
                for (layer, *_), gradient in zip(met, found, strict=True):
                    rows = gradient.reshape(-1, gradient.shape[-1])
                    of_gradients[layer] = of_gradients[layer] + rows.T @ rows
    values = []
    for layer in layers:
        left, right = (torch.linalg.eigvalsh(each[layer]) for each in (of_gradients, of_inputs))
        values += [torch.outer(left, right).flatten(), *[left] * (layer.bias is not None)]
    return torch.cat(values)
