"""What training and criteria may assume of any family's network."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from symsel.core.fields import Field
from symsel.core.irreps import SCALAR
from symsel.data.wiring import NearestNeighbours, Radius
from symsel.models.batches import Batch
from symsel.models.constants import constant


class EquivariantHead(nn.Module):
    """A last layer that weighs the channels of each irrep alike in all its components.

    It reads features as `Head.equivariant` lays them out, and shows itself as one ordinary matrix.
    """

    def __init__(self, output: Field, channels: int, generator: torch.Generator | None) -> None:
        super().__init__()
        self.blocks, self.out_features = output.blocks, output.width
        self.weights = nn.ParameterList(
            torch.randn(block.shape[1], channels, generator=generator) * channels**-0.5
            for block in self.blocks.values()
        )
        if SCALAR in self.blocks:
            self.scalar_bias = nn.Parameter(torch.zeros(self.blocks[SCALAR].shape[1]))

    @property
    def weight(self) -> Tensor:
        parts = [
            torch.einsum("kcm,...cd->...kmd", constant(block, weight), weight).flatten(-2)
            for block, weight in zip(self.blocks.values(), self.weights, strict=True)
        ]
        return torch.cat(parts, dim=-1)

    @property
    def bias(self) -> Tensor:
        if SCALAR not in self.blocks:
            return self.weights[0].new_zeros(*self.weights[0].shape[:-2], self.out_features)
        return self.scalar_bias @ constant(self.blocks[SCALAR][..., 0].T, self.scalar_bias)

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.weight, self.bias)


class IdentityHead(nn.Module):
    """For a network that gives its outputs itself."""

    weight: Tensor
    bias: Tensor

    def __init__(self, outputs: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.out_features = outputs
        self.register_buffer("weight", torch.eye(outputs, dtype=dtype), persistent=False)
        self.register_buffer("bias", torch.zeros(outputs, dtype=dtype), persistent=False)

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs


class Network(nn.Module, ABC):
    """Gives features for each structure or each point, and ends in one linear layer."""

    head: nn.Linear | EquivariantHead | IdentityHead
    wiring: NearestNeighbours | Radius | None = None
    """The neighbours that its batches must carry."""
    mixes_structures = False
    """Whether it uses statistics of a training batch, which must then be a fair sample."""
    takes_weight_copies: ClassVar[bool] = False
    """Whether `features` works when each weight has a first axis with a copy for each structure.

    One backward pass then gives every structure's own gradient, which makes evidence faster.
    """

    @property
    def is_local(self) -> bool:
        """Whether points interact only along the edges that it asked for."""
        return self.wiring is not None

    @abstractmethod
    def features(self, batch: Batch) -> Tensor:
        """The input of the head: (structures, d), or (structures, points, d) for each point."""

    @abstractmethod
    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights that map hidden channels to hidden channels."""

    def calibrate(self, batch: Batch) -> None:
        """Called once, with the first training batch, for any initialisation that needs data."""

    def structures_at_once(self, batch: Batch) -> int:
        """A large batch is faster, and needs less memory, in parts that stay within the cache."""
        return len(batch.rows)

    def forward(self, batch: Batch) -> Tensor:
        """(structures, outputs), or (structures, points, outputs)."""
        features, weight = self.features(batch), self.head.weight
        if weight.ndim == 2:
            return self.head(features)
        rows = features.reshape(len(features), -1, features.shape[-1])
        return (rows @ weight.mT + self.head.bias[:, None]).view(*features.shape[:-1], -1)
