"""EGNN (Satorras et al., 2021): messages of distances, which also move the points."""

import torch
from torch import nn


def mlp(inputs, width, outputs):
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, outputs))


class Layer(nn.Module):
    def __init__(self, width, scale):
        super().__init__()
        self.message = nn.Sequential(mlp(2 * width + 1, width, width), nn.SiLU())
        self.push, self.update = mlp(width, width, 1), mlp(2 * width, width, width)
        self.scale = scale

    def forward(self, features, moves, edge_index, edge_vectors):
        senders, receivers = edge_index
        edges = edge_vectors + moves[senders] - moves[receivers]
        squares = edges.square().sum(1, keepdim=True)
        messages = self.message(torch.cat([features[receivers], features[senders], squares], 1))
        pushes = edges * self.push(messages) / (1 + squares).sqrt() / self.scale
        summed = torch.zeros_like(features).index_add(0, receivers, messages) / self.scale
        features = features + self.update(torch.cat([features, summed], 1))
        return features, moves.index_add(0, receivers, pushes)


class EGNN(nn.Module):
    """For scalars, classes and vectors."""

    def __init__(self, task, width=32, layers=3):
        super().__init__()
        self.task, self.vectors = task, task.target.type in ("vector", "position")
        self.embedding = nn.Embedding(len(task.elements), width)
        self.layers = nn.ModuleList(
            Layer(width, task.average_neighbours**0.5) for _ in range(layers)
        )
        self.head = None if self.vectors else mlp(width, width, task.outputs)

    def forward(self, batch):
        features, moves = self.embedding(batch.types), torch.zeros_like(batch.pos)
        edge_vectors = 5 * batch.edge_vectors / self.task.cutoff
        for layer in self.layers:
            features, moves = layer(features, moves, batch.edge_index, edge_vectors)
        outputs = moves if self.vectors else self.head(features)
        return outputs if self.task.per_point else batch.pool(outputs)
