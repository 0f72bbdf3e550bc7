"""NequIP from its own package (`pip install nequip`), for one scalar a structure."""

import torch
from nequip.model import NequIPGNNModel
from nequip.utils.global_state import set_global_state


class NequIP(torch.nn.Module):
    def __init__(self, task, **options):
        super().__init__()
        set_global_state()
        names, near = [f"Z{number}" for number in task.elements], task.average_neighbours
        options |= {"seed": torch.initial_seed(), "model_dtype": "float32", "do_derivatives": False}
        self.network = NequIPGNNModel(
            type_names=names, r_max=task.cutoff, avg_num_neighbors=near, **options
        )

    def forward(self, batch):
        graph = {
            "pos": batch.pos,
            "atom_types": batch.types,
            "edge_index": batch.edge_index.flip(0),
        }
        return batch.pool(
            self.network(graph | {"edge_vectors": batch.edge_vectors})["atomic_energy"]
        )
