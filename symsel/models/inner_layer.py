"""A network seen at a last linear layer that lies inside it, where `capture` would find that."""

import torch
from torch import Tensor, nn

from symsel.models.batches import Batch
from symsel.models.last_layer import LastLayer, NoLastLayerError
from symsel.models.network import Network

TOLERANCE = 1e-3


class AtInnerLayer(Network):
    """Its features are that layer's input, pooled as its outputs are."""

    def __init__(self, network: Network, batch: Batch) -> None:
        """Raises `NoLastLayerError` unless the layer alone gives the outputs on this batch."""
        super().__init__()
        self.network, self.wiring = network.eval(), network.wiring
        with torch.no_grad():
            self._layer = LastLayer.find(network, lambda: network(batch).flatten(0, -2), None)
            outputs = network(batch).cpu().double()
        pooled = self._pooled(batch)
        # Where the layer acts on atoms that are then summed, its bias is one more weight.
        counts = pooled[batch.real.cpu(), -1] if pooled.ndim == 3 else pooled[:, -1]
        self._counted = not torch.allclose(counts, torch.ones_like(counts))
        weight = torch.column_stack([self._layer.weight, self._layer.bias])
        if (pooled @ weight.T - outputs).norm() > TOLERANCE * outputs.norm():
            raise NoLastLayerError("the outputs are not linear in its input")
        head = nn.utils.skip_init(nn.Linear, weight.shape[1] - (not self._counted), len(weight))
        like = network.head.weight
        head.weight = nn.Parameter(weight[:, : head.in_features].to(like))
        head.bias = nn.Parameter(weight[:, -1].to(like) * (not self._counted))
        self.head = head

    @property
    def is_local(self) -> bool:
        return self.network.is_local

    def features(self, batch: Batch) -> Tensor:
        return self._pooled(batch)[..., : self.head.weight.shape[1]].to(self.head.weight)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return []

    def structures_at_once(self, batch: Batch) -> int:
        return self.network.structures_at_once(batch)

    @torch.enable_grad()
    def _pooled(self, batch: Batch) -> Tensor:
        seen: list[Tensor] = []
        with self._layer.watching(seen):
            outputs = self.network(batch)
        rows = self._layer.features(seen, outputs.flatten(0, -2), logits=False)
        return rows.unflatten(0, outputs.shape[:-1])
