"""NequIP from its own package (`pip install nequip`), for one scalar a structure."""

import torch
from nequip.model import NequIPGNNModel
from nequip.utils.global_state import set_global_state


class NequIP(torch.nn.Module):
    def __init__(self, task, **options):
        super().__init__()
        set_global_state()
        options |= {"type_names": [f"Z{z}" for z in task.elements], "r_max": task.cutoff}
        options |= {"avg_num_neighbors": task.average_neighbours, "seed": torch.initial_seed()}
        self.network = NequIPGNNModel(model_dtype="float32", do_derivatives=False, **options)

    def forward(self, b):
        graph = {"pos": b.pos, "atom_types": b.types, "edge_index": b.edge_index.flip(0)}
        return b.pool(self.network(graph | {"edge_vectors": b.edge_vectors})["atomic_energy"])
