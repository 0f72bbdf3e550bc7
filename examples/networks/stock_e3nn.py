"""e3nn's own gated message-passing network, for scalars, classes, vectors and any irreps."""

import torch
from e3nn.math import soft_one_hot_linspace
from e3nn.nn.models.v2106.gate_points_message_passing import MessagePassing
from e3nn.o3 import spherical_harmonics as harmonics


class StockE3nn(torch.nn.Module):
    def __init__(self, task, hidden="16x0e + 8x1o", layers=2):
        super().__init__()
        self.task, irreps = task, [f"{len(task.elements)}x0e", *[hidden] * layers, task.irreps]
        self.network = MessagePassing(irreps, "0e", "0e + 1o", [8, 32], task.average_neighbours)

    def forward(self, batch):
        edges, types = batch.edge_vectors, torch.eye(len(self.task.elements)).to(batch.pos)
        radial = soft_one_hot_linspace(edges.norm(dim=1), 0, self.task.cutoff, 8, "cosine", True)
        inputs = types[batch.types], torch.ones_like(batch.pos[:, :1]), *batch.edge_index
        outputs = self.network(*inputs, harmonics([0, 1], edges, True, "component"), radial * 3)
        return outputs if self.task.per_point else batch.pool(outputs)
