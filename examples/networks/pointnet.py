"""PointNet (Qi et al., 2017): one MLP for every point, then a maximum. It has no symmetry."""

import torch
from torch import nn


class PointNet(nn.Module):
    def __init__(self, task, width=64):
        super().__init__()
        self.task = task
        self.embedding = nn.Embedding(len(task.elements), width)
        self.lift = nn.Linear(3, width)
        self.local = nn.Sequential(nn.SiLU(), nn.Linear(width, width))
        self.mixed = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU())
        self.head = nn.Linear(width, task.outputs)

    def forward(self, batch):
        local = self.local(
            self.lift(batch.positions / self.task.radius) + self.embedding(batch.species)
        )
        real = batch.real[..., None]
        whole = local.masked_fill(~real, -torch.inf).amax(1, keepdim=True)
        points = self.mixed(torch.cat([local, whole.expand_as(local)], dim=2))
        if self.task.per_point:
            return self.head(points)
        count = self.task.mean_size if self.task.extensive else real.sum(1)
        return self.head((points * real).sum(1) / count)
