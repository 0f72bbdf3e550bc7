"""A stranger's family: it pools first, so each of its layers meets a structure once."""

import torch
from torch import nn

from symsel import Family
from symsel.models.network import Network


class PooledNetwork(Network):
    def __init__(self, free, outputs):
        super().__init__()
        self.free = free
        self.hidden, self.head = nn.Linear(3, 6), nn.Linear(6, outputs)

    def features(self, batch):
        squares = batch.positions.square() * batch.real[..., None]
        if not self.free:
            squares = squares.sum(2, keepdim=True) ** torch.tensor([0.5, 1, 1.5])
        return self.hidden(squares.sum(1) / batch.real.sum(1, keepdim=True)).tanh()

    def hidden_matrices(self):
        return [self.hidden.weight]


class Pooled(Family):
    version = 1
    groups = ("O3",)

    def count_parameters(self, variant, shape):
        return 24 + 7 * shape.outputs

    def build(self, variant, shape, *, seed):
        torch.manual_seed(seed)
        return PooledNetwork(variant.name in ("plain", "augment"), shape.outputs)
