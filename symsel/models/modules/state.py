"""The global state in which a user's module is built and called."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import e3nn
import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode


class CreatingGraphs(TorchFunctionMode):
    """Evidence differentiates a module in evaluation, where `create_graph=self.training` is off."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kept = {"create_graph": True, "retain_graph": True} if func is torch.autograd.grad else {}
        return func(*args, **(kwargs or {}) | kept)


@contextmanager
def evaluating(layers: list[nn.Module]) -> Iterator[None]:
    training = [layer.eval() for layer in layers if layer.training]
    try:
        yield
    finally:
        for layer in training:
            layer.train()


def seed_all(seed: int) -> None:
    """A random constant that is no buffer is not stored, so it must come out the same again."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def own_global_state() -> Iterator[None]:
    """The random generators and e3nn's defaults, which some packages set as they build."""
    states, options = (np.random.get_state(), random.getstate()), e3nn.get_optimization_defaults()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])
        e3nn.set_optimization_defaults(**options)


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    """Some code changes it for good, and other models are trained in the same process."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
