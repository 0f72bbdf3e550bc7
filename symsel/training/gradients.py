"""The gradient of each structure's own output, with respect to every weight."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call

from symsel.models.batches import Batch
from symsel.models.network import Network

NUMBERS_AT_ONCE = 2**22


@torch.enable_grad()
def gradients(
    network: Network, batch: Batch, outputs: Sequence[int] | Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Part by part: rows of the split, and their `(structures, outputs, weights)` Jacobian.

    `outputs` are indices, or `(structures, width, outputs)` directions among the first `width`.
    """
    wanted = range(outputs.shape[2]) if isinstance(outputs, Tensor) else outputs
    weights: dict[str, Tensor] = {
        name: w for name, w in network.named_parameters() if w.requires_grad
    }
    fitting = NUMBERS_AT_ONCE // (len(wanted) * sum(w.numel() for w in weights.values()))
    size = min(fitting, network.structures_at_once(batch)) if network.takes_weight_copies else 1
    for places, part in batch.parts(size):
        count = len(part.rows)
        if count == 1:
            sources, values = weights, network(part)
        else:
            sources = {name: w.expand(count, *w.shape) for name, w in weights.items()}
            values = functional_call(network, sources, part)
        if isinstance(outputs, Tensor):
            values = (values[:, : outputs.shape[1], None] * outputs[places]).sum(dim=1)
        blocks = [
            torch.autograd.grad(
                values[:, output].sum(),
                list(sources.values()),
                retain_graph=True,
                materialize_grads=True,
            )
            for output in wanted
        ]
        flat = [gradient.reshape(count, -1) for block in blocks for gradient in block]
        yield part.rows, torch.cat(flat, dim=1).view(count, len(wanted), -1)


class AtPoints(Network):
    """A network for a per-point target, read at one point of each structure.

    It then has one output a structure, which is what `gradients` differentiates. A structure is
    repeated for each of its points that is wanted, so the cost follows their number alone.
    """

    def __init__(self, network: Network, points: NDArray[np.int64]) -> None:
        """`points` has, for each structure of the split, the number from 0 of one of its own."""
        super().__init__()
        self.network, self.wiring, self._points = network, network.wiring, torch.from_numpy(points)
        self.takes_weight_copies = network.takes_weight_copies  # type: ignore[misc]

    @property
    def head(self) -> Any:  # type: ignore[override]
        return self.network.head

    def features(self, batch: Batch) -> Tensor:
        return self._chosen(self.network.features(batch), batch)

    def forward(self, batch: Batch) -> Tensor:
        return self._chosen(self.network(batch), batch)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return self.network.hidden_matrices()

    def calibrate(self, batch: Batch) -> None:
        self.network.calibrate(batch)

    def structures_at_once(self, batch: Batch) -> int:
        return self.network.structures_at_once(batch)

    def _chosen(self, values: Tensor, batch: Batch) -> Tensor:
        # A batch may hold a structure's points in any order, and its padding repeats one of them.
        places = batch.points - batch.points.amin(dim=1, keepdim=True)
        slots = ((places == self._points[batch.rows, None]) & batch.real).int().argmax(dim=1)
        return values[torch.arange(len(values)), slots]
