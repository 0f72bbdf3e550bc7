"""A network together with its scaling: structures in, the target's own unit out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor

from symsel.core.outcome import Head, Outcome, Split
from symsel.core.splits import SPLITS
from symsel.core.structures import Structures
from symsel.data.problem import Problem
from symsel.data.scaling import Scaling
from symsel.models.batches import Batcher
from symsel.models.network import Network
from symsel.training.processor import fast_products
from symsel.training.trial import Trial

WITHOUT_GRADIENTS = 3


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    elements: tuple[int, ...]
    scaling: Scaling | None
    """None for classes."""
    batch_size: int

    @classmethod
    def fresh(cls, run: Trial, problem: Problem, *, seed: int) -> "Model":
        network = run.family.build(run.variant, problem.shape, seed=seed)
        scaling = problem.scaling(per_element=run.recipe.baseline == "per-element")
        return cls(network, problem.shape.elements, scaling, run.recipe.batch_size)

    def with_weights(self, file: Path) -> "Model":
        self.network.load_state_dict(load_file(file))
        return self

    @property
    def head(self) -> Head:
        """The last layer, in the target's unit."""
        layer, spread = self.network.head, self.scaling.spread if self.scaling else 1.0
        return Head(_as_array(layer.weight) * spread, _as_array(layer.bias) * spread)

    def batcher(self, structures: Structures) -> Batcher:
        weight, wiring = self.network.head.weight, self.network.wiring
        return Batcher(
            structures, self.elements, wiring=wiring, device=weight.device, dtype=weight.dtype
        )

    def features(self, structures: Structures) -> NDArray[np.float64]:
        """(structures, d) The input of the last layer."""
        return _as_array(pooled_features(self.network, self.batcher(structures), self.batch_size))

    def predict(self, structures: Structures) -> NDArray[np.float64]:
        """Values as (structures, 1), or logits as (structures, classes)."""
        return self.head(self.features(structures)) + self._offset(structures)

    def outcome(self, problem: Problem) -> Outcome:
        train, val, test = (self.split(problem, name) for name in SPLITS)
        return Outcome(train, val, test, self.head, problem.target)

    def split(self, problem: Problem, name: str) -> Split:
        structures = problem.structures[name]
        features, offset = self.features(structures), self._offset(structures)
        outputs = self.head(features) + offset
        return Split(
            ids=structures.ids,
            targets=problem.labels[name],
            outputs=outputs,
            features=features,
            offset=offset,
            groups=problem.groups.get(name),
        )

    def _offset(self, structures: Structures) -> NDArray[np.float64]:
        if self.scaling is None:
            return np.zeros((len(structures), self.network.head.out_features))
        return self.scaling.baseline(structures)[:, None]


@torch.no_grad()
@fast_products()
def pooled_features(network: Network, batcher: Batcher, batch_size: int) -> Tensor:
    """The features of a whole split, in its own order."""
    network.eval()
    # With no gradients to keep, larger batches fit, and they have less overhead.
    batches = batcher.by_size(WITHOUT_GRADIENTS * batch_size)
    parts = (
        part for batch in batches for _, part in batch.parts(network.structures_at_once(batch))
    )
    pairs = [(part.rows, network.features(part)) for part in parts]
    rows, features = (torch.cat(parts) for parts in zip(*pairs, strict=True))
    return features[rows.argsort()]


def _as_array(tensor: Tensor) -> NDArray[np.float64]:
    return tensor.detach().cpu().numpy().astype(np.float64)
