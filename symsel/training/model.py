"""A network together with its scaling: structures in, the target's own unit out."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from symsel.data.batches import Batcher
from symsel.data.problem import Problem
from symsel.data.scaling import Scaling
from symsel.data.splits import SPLITS
from symsel.data.structures import Structures
from symsel.models.network import Network
from symsel.outcome import Head, Outcome, Split
from symsel.spec.plan import Run


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    scaling: Scaling
    batch_size: int

    @classmethod
    def fresh(cls, run: Run, problem: Problem, *, seed: int) -> "Model":
        network = run.family.build(run.variant, problem.shape, seed=seed)
        return cls(network, problem.scaling, run.recipe.batch_size)

    @property
    def head(self) -> Head:
        """The last layer, in the target's unit."""
        weight, bias = _as_array(self.network.head.weight), _as_array(self.network.head.bias)
        return Head(weight * self.scaling.spread, bias * self.scaling.spread)

    def features(self, structures: Structures) -> NDArray[np.float64]:
        """(structures, d) The input of the last layer."""
        weight = self.network.head.weight
        batcher = Batcher(
            structures, self.scaling.elements, device=weight.device, dtype=weight.dtype
        )
        return _as_array(pooled_features(self.network, batcher, self.batch_size))

    def predict(self, structures: Structures) -> NDArray[np.float64]:
        """(structures, 1)"""
        return self._predict(structures, self.features(structures))

    def outcome(self, problem: Problem) -> Outcome:
        splits = {}
        for split in SPLITS:
            structures = problem.structures[split]
            features = self.features(structures)
            splits[split] = Split(
                ids=structures.ids,
                targets=problem.labels[split],
                outputs=self._predict(structures, features),
                features=features,
                offset=self.scaling.baseline(structures),
            )
        return Outcome(
            splits["train"], splits["val"], splits["test"], self.head, problem.target.unit
        )

    def _predict(
        self, structures: Structures, features: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        return self.head(features) + self.scaling.baseline(structures)[:, None]


@torch.no_grad()
def pooled_features(network: Network, batcher: Batcher, batch_size: int) -> Tensor:
    """The features of a whole split, in its own order."""
    network.eval()
    pairs = [(batch.rows, network.features(batch)) for batch in batcher.by_size(batch_size)]
    rows, features = (torch.cat(parts) for parts in zip(*pairs, strict=True))
    return features[rows.argsort()]


def _as_array(tensor: Tensor) -> NDArray[np.float64]:
    return tensor.detach().cpu().numpy().astype(np.float64)
