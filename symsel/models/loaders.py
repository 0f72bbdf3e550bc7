"""Reading a user's own data loaders and batches, whatever containers they use."""

from collections.abc import Iterable, Mapping, MutableMapping
from copy import copy
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler

from symsel.core.errors import InputError

Batches = Iterable[Any]


def in_order(loader: Batches) -> Batches:
    """A training loader shuffles and may drop a batch, and no two models would then line up."""
    if not (isinstance(loader, DataLoader) and loader.batch_size):
        return loader
    shuffles = type(loader.sampler) is RandomSampler
    if not (shuffles or loader.drop_last):
        return loader
    sampler = None if shuffles else loader.sampler
    return DataLoader(
        loader.dataset, loader.batch_size, sampler=sampler, collate_fn=loader.collate_fn
    )


def copied_to(batch: Any, device: torch.device) -> Any:
    """A copy, since models add entries to a batch, edit it, and leave gradients in it."""
    if isinstance(batch, Tensor):
        # MPS has no float64, so such a tensor is a label and not an input.
        stays = device.type == "mps" and batch.dtype == torch.float64
        moved = batch.detach().to(batch.device if stays else device, copy=True)
        return moved.requires_grad_(batch.requires_grad)
    if callable(getattr(batch, "to", None)):
        return copy(batch).to(device)
    if isinstance(batch, list | tuple):
        parts = [copied_to(part, device) for part in batch]
        return type(batch)(*parts) if hasattr(batch, "_fields") else type(batch)(parts)
    if isinstance(batch, Mapping):
        mapping = copy(batch) if isinstance(batch, MutableMapping) else {}
        mapping.update({key: copied_to(part, device) for key, part in batch.items()})
        return mapping
    if is_dataclass(batch) or isinstance(batch, SimpleNamespace):
        batch = copy(batch)
        for name in getattr(batch, "__dict__", None) or batch.__dataclass_fields__:
            object.__setattr__(batch, name, copied_to(getattr(batch, name), device))
    return batch


def usual_inputs(batch: Any) -> tuple[Any, ...]:
    return tuple(batch[:-1]) if isinstance(batch, list | tuple) else (batch,)


def usual_targets(batch: Any) -> Any:
    found = batch[-1] if isinstance(batch, list | tuple) else _entry(batch, "y")
    if found is None:
        raise InputError("a batch has no targets in 'y'; pass targets=lambda batch: ...")
    return found


def usual_sizes(batch: Any) -> Any:
    """From PyTorch Geometric's `batch`, which gives each point's structure."""
    index = _entry(next(iter(usual_inputs(batch)), None), "batch")
    if not isinstance(index, Tensor) or index.ndim != 1 or index.dtype != torch.int64:
        return None
    return index.cpu().bincount() if (index.diff() >= 0).all() else None


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        values = values.detach().cpu()  # First, since MPS has no float64.
        values = (values.double() if values.is_floating_point() else values).numpy()
    return np.array(values, ndmin=1)


def _entry(batch: Any, name: str) -> Any:
    return batch.get(name) if isinstance(batch, Mapping) else getattr(batch, name, None)
