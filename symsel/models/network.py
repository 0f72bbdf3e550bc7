"""What training and criteria may assume of any family's network."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from symsel.data.wiring import NearestNeighbours, Radius
from symsel.models.batches import Batch


class Network(nn.Module, ABC):
    """Pools over points, then ends in one linear layer."""

    head: nn.Linear
    wiring: NearestNeighbours | Radius | None = None
    """The neighbours that its batches must carry."""
    takes_weight_copies: ClassVar[bool] = False
    """Whether `features` works when each weight has a first axis with a copy for each structure.

    One backward pass then gives every structure's own gradient, which makes evidence faster.
    """

    @abstractmethod
    def features(self, batch: Batch) -> Tensor:
        """(structures, d) The input of the head."""

    @abstractmethod
    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights that map hidden channels to hidden channels."""

    def calibrate(self, batch: Batch) -> None:
        """Called once, with the first training batch, for any initialisation that needs data."""

    def structures_at_once(self, batch: Batch) -> int:
        """A large batch is faster, and needs less memory, in parts that stay within the cache."""
        return len(batch.rows)

    def forward(self, batch: Batch) -> Tensor:
        """(structures, k)"""
        features = self.features(batch)
        if self.head.weight.ndim == 2:
            return self.head(features)
        return (self.head.weight @ features[..., None])[..., 0] + self.head.bias
