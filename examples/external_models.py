"""NequIP and a plain e3nn network beside symsel's variants, on QM9's heat capacity.

Needs `pip install nequip`.
"""

import numpy as np
import torch
from e3nn import o3
from e3nn.math import soft_one_hot_linspace
from e3nn.nn import FullyConnectedNet, NormActivation
from nequip.data import AtomicDataDict, from_ase
from nequip.data.transforms import ChemicalSpeciesToAtomTypeMapper, NeighborListTransform
from nequip.model import NequIPGNNModel
from nequip.utils.global_state import set_global_state
from torch.utils.data import DataLoader

import symsel

ELEMENTS, CUTOFF, EPOCHS = ["H", "C", "N", "O", "F"], 5.0, 10
SPEC = {
    "name": "cv",
    "dataset": {"name": "qm9", "targets": "cv", "split": {"train": 1000, "val": 500, "test": 500}},
    "training": {"epochs": EPOCHS},
}


class PlainE3nn(torch.nn.Module):
    """Two convolutions, and an `o3.Linear` for each atom's share of the target."""

    def __init__(self, shifts, scale):
        super().__init__()
        self.shifts, self.scale = torch.tensor(shifts).float(), scale
        self.harmonics, hidden = o3.Irreps("0e + 1o"), o3.Irreps("8x0e + 8x1o")
        self.embedding = torch.nn.Embedding(len(ELEMENTS), 8)
        self.products = torch.nn.ModuleList(
            o3.FullyConnectedTensorProduct(inputs, self.harmonics, hidden, shared_weights=False)
            for inputs in ("8x0e", hidden)
        )
        self.filters = torch.nn.ModuleList(
            FullyConnectedNet([16, 32, product.weight_numel], torch.nn.functional.silu)
            for product in self.products
        )
        self.activation = NormActivation(hidden, torch.nn.functional.silu)
        self.readout = o3.Linear(hidden, "0e")

    def forward(self, batch):
        (receivers, senders), types = batch["edge_index"], batch["atom_types"].flatten()
        edges = (batch["pos"][senders] - batch["pos"][receivers]).float()
        harmonics = o3.spherical_harmonics(self.harmonics, edges, True, "component")
        radial = 4 * soft_one_hot_linspace(edges.norm(dim=1), 0, CUTOFF, 16, "gaussian", True)
        features = self.embedding(types)
        for product, weights in zip(self.products, self.filters, strict=True):
            messages = product(features[senders], harmonics, weights(radial)) / 4
            summed = messages.new_zeros(len(types), messages.shape[1])
            features = self.activation(summed.index_add(0, receivers, messages))
        atoms = self.readout(features) * self.scale + self.shifts[types, None]
        return atoms.new_zeros(len(batch["num_atoms"]), 1).index_add(0, batch["batch"], atoms)


def loader_of(outcome, split):
    """The molecules that symsel used, in NequIP's own form."""
    types = ChemicalSpeciesToAtomTypeMapper(ELEMENTS, dict(zip(ELEMENTS, ELEMENTS, strict=True)))
    edges = NeighborListTransform(CUTOFF)
    molecules, targets = outcome.structures(split).to_atoms(), outcome.splits[split].targets
    examples = [
        (edges(types(from_ase(atoms, exclude_keys=["id"]))), target, atoms.info["id"])
        for atoms, target in zip(molecules, targets, strict=True)
    ]

    def collate(chosen):
        graphs, targets, ids = zip(*chosen, strict=True)
        return AtomicDataDict.batched_from_list(graphs), torch.tensor(np.array(targets)), ids

    return DataLoader(examples, batch_size=16, shuffle=split == "train", collate_fn=collate)


def per_element_fit(outcome):
    """Shifts and a scale for each atom's share, from the training split."""
    counts = outcome.structures("train").composition((1, 6, 7, 8, 9))
    shifts = np.linalg.lstsq(counts, outcome.train.targets[:, 0])[0]
    return shifts, float(np.std(outcome.train.targets[:, 0] - counts @ shifts)) / 4


def train(model, predict, loader):
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, EPOCHS * len(loader))
    for _ in range(EPOCHS):
        for batch in loader:
            (predict(batch) - batch[1]).abs().mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()


def main():
    ours = symsel.run(SPEC)
    outcome = ours.outcome("equivariant")

    set_global_state()
    torch.manual_seed(0)
    loaders = {split: loader_of(outcome, split) for split in ("train", "val", "test")}
    shifts, scale = per_element_fit(outcome)
    nequip = NequIPGNNModel(
        seed=0,
        model_dtype="float32",
        type_names=ELEMENTS,
        r_max=CUTOFF,
        num_layers=3,
        parity=False,
        avg_num_neighbors=16.0,
        per_type_energy_shifts=dict(zip(ELEMENTS, shifts.tolist(), strict=True)),
        per_type_energy_scales=scale,
        do_derivatives=False,
    )
    torch.set_default_dtype(torch.float32)  # NequIP has changed it.
    plain = PlainE3nn(shifts, scale)
    rivals = {
        "nequip": (nequip, lambda batch: nequip(dict(batch[0]))["total_energy"]),
        "e3nn": (plain, lambda batch: plain(batch[0])),
    }

    theirs = {}
    for name, (model, predict) in rivals.items():
        train(model, predict, loaders["train"])
        theirs[name] = symsel.capture(
            model,
            **loaders,
            outputs=predict,
            targets=lambda batch: batch[1],
            ids=lambda batch: batch[2],
        )
    print(symsel.compare(ours, theirs, out="runs/cv-rivals"))


if __name__ == "__main__":
    main()
