"""NequIP from its own package, trained on a symsel problem.

It gets the same baseline, standardisation, pooling and loss, batches that are collated
beforehand, and a bare loop with a fused optimiser: none of its time goes on Lightning.
"""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

ELEMENTS = ["H", "C", "N", "O", "F"]


@dataclass(frozen=True)
class Settings:
    epochs: int
    learning_rate: float = 0.01
    batch_size: int = 16
    features: int = 32
    layers: int = 3
    radial_width: int = 64
    degree: int = 1
    cutoff: float = 5.0


def batches_of(problem, split, settings):
    from nequip.data import AtomicDataDict, from_ase
    from nequip.data.transforms import ChemicalSpeciesToAtomTypeMapper, NeighborListTransform

    types = ChemicalSpeciesToAtomTypeMapper(ELEMENTS, dict(zip(ELEMENTS, ELEMENTS, strict=True)))
    edges, structures = NeighborListTransform(settings.cutoff), problem.structures[split]
    graphs = [edges(types(from_ase(a, exclude_keys=["id"]))) for a in structures.to_atoms()]
    targets = torch.tensor(problem.scaling().standardise(structures, problem.labels[split]))

    def epoch(rng):
        order = rng.permutation(len(graphs))
        return [
            (AtomicDataDict.batched_from_list([graphs[row] for row in rows]), targets[rows])
            for rows in np.array_split(order, len(order) // settings.batch_size)
        ]

    return epoch


@contextmanager
def prepared(problem, settings, seed=0):
    """Gives two functions: one trains, and the other gives the validation MAE."""
    from nequip.model import NequIPGNNModel
    from nequip.utils.global_state import set_global_state

    set_global_state()
    try:
        torch.set_num_threads(1)
        model = NequIPGNNModel(
            seed=seed,
            model_dtype="float32",
            type_names=ELEMENTS,
            r_max=settings.cutoff,
            num_layers=settings.layers,
            l_max=settings.degree,
            parity=False,
            num_features=settings.features,
            radial_mlp_width=settings.radial_width,
            avg_num_neighbors=min(16.0, 0.2 * settings.cutoff**3),
            do_derivatives=False,
        )
        yield _functions(model, problem, settings, np.random.default_rng(seed))
    finally:
        torch.set_default_dtype(torch.float32)


def _functions(model, problem, settings, rng):
    def predict(batch):
        total = model(dict(batch))["total_energy"][:, 0]
        # Sums start out of order one, as is usual for this model.
        return total / 4 if problem.target.extensive else 4 * total / batch["num_atoms"].flatten()

    training, validation = (batches_of(problem, split, settings) for split in ("train", "val"))
    steps = settings.epochs * (len(problem.labels["train"]) // settings.batch_size)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, steps, pct_start=0.1, anneal_strategy="linear"
    )
    batches = [batch for _ in range(settings.epochs) for batch in training(rng)]

    def fit():
        for batch, targets in batches:
            torch.nn.functional.smooth_l1_loss(predict(batch), targets, beta=0.1).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()

    @torch.no_grad()
    def validate():
        errors = torch.cat([(predict(batch) - targets).abs() for batch, targets in validation(rng)])
        return errors.mean().item() * problem.scaling().spread

    return fit, validate
