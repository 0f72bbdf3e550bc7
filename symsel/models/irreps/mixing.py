"""Operations on the channels of each point."""

import math
from functools import cache

import numpy as np
import torch
from e3nn import o3
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional


class Mix(nn.Module):
    """A linear map of channels, stored as N(0, 1) and scaled by fan-in as e3nn's are."""

    def __init__(
        self, inputs: int, outputs: int, generator: torch.Generator, *, bias: bool = False
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, generator=generator))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.scale = inputs**-0.5

    def forward(self, channels: Tensor) -> Tensor:
        if self.weight.ndim == 2:
            return functional.linear(channels, self.weight * self.scale, self.bias)
        mixed = (channels * self.scale).flatten(1, -2) @ self.weight.mT
        mixed = mixed if self.bias is None else mixed + self.bias[:, None]
        return mixed.view(*channels.shape[:-1], -1)


@cache
def clebsch_gordan(left: int, right: int, degree: int) -> NDArray[np.float64]:
    """(m₁, m₂, m₃) Scaled so that the product's components are as large as its factors'."""
    return o3.wigner_3j(left, right, degree, dtype=torch.float64).numpy() * math.sqrt(
        2 * degree + 1
    )


def normalise(scalars: Tensor) -> Tensor:
    return functional.layer_norm(scalars, scalars.shape[-1:])


def join(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, dim=-1) if len(parts) > 1 else parts[0]
