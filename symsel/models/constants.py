"""Constant arrays as tensors, copied to each device once.

They are no buffers, since casting a network to float32 and back would round those.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def constant(array: NDArray[np.float64], like: Tensor) -> Tensor:
    return _cast(array.tobytes(), array.shape, like.dtype, like.device)


@lru_cache(maxsize=4096)
@torch.inference_mode(False)
def _cast(
    content: bytes, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Tensor:
    return torch.tensor(np.frombuffer(content).reshape(shape), dtype=dtype, device=device)
