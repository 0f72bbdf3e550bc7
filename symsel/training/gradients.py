"""The gradient of each structure's own output, with respect to every weight."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.func import functional_call

from symsel.models.batches import Batch
from symsel.models.network import Network

NUMBERS_AT_ONCE = 2**22


@torch.enable_grad()
def gradients(
    network: Network, batch: Batch, outputs: Sequence[int]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Part by part: rows of the split, and their `(structures, outputs, weights)` Jacobian."""
    weights: dict[str, Tensor] = dict(network.named_parameters())
    fitting = NUMBERS_AT_ONCE // (len(outputs) * sum(w.numel() for w in weights.values()))
    size = min(fitting, network.structures_at_once(batch)) if network.takes_weight_copies else 1
    for _, part in batch.parts(size):
        count = len(part.rows)
        if count == 1:
            sources, values = weights, network(part)
        else:
            sources = {name: w.expand(count, *w.shape) for name, w in weights.items()}
            values = functional_call(network, sources, part)
        blocks = [
            torch.autograd.grad(
                values[:, output].sum(),
                list(sources.values()),
                retain_graph=True,
                materialize_grads=True,
            )
            for output in outputs
        ]
        flat = [gradient.reshape(count, -1) for block in blocks for gradient in block]
        yield part.rows, torch.cat(flat, dim=1).view(count, len(outputs), -1)
