"""A network together with its scaling: structures in, the target's own unit out."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor

from symsel.core.outcome import Head, Outcome, Split
from symsel.core.structures import Structures
from symsel.data.neighbours import fragments
from symsel.data.problem import DataShape, Problem
from symsel.data.scaling import Scaling
from symsel.data.wiring import Radius
from symsel.models.batches import Batcher
from symsel.models.inner_layer import AtInnerLayer
from symsel.models.last_layer import NoLastLayerError
from symsel.models.network import EquivariantHead, IdentityHead, Network
from symsel.training.processor import fast_products
from symsel.training.trial import Trial

Array = NDArray[np.float64]
WITHOUT_GRADIENTS = 3
STRUCTURES_PROBED = 16


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    shape: DataShape
    scaling: Scaling | None
    """None for classes."""
    batch_size: int

    @classmethod
    def fresh(cls, trial: Trial, problem: Problem, *, seed: int) -> "Model":
        network = trial.family.build(trial.variant, problem.shape, seed=seed)
        scaling = problem.scaling(per_element=trial.recipe.baseline == "per-element")
        return cls(network, problem.shape, scaling, trial.recipe.batch_size)

    def with_weights(self, file: Path) -> "Model":
        self.network.load_state_dict(load_file(file))
        return self

    @property
    def head(self) -> Head:
        """The last layer, in the target's unit."""
        layer, spread = self.network.head, self.scaling.spread if self.scaling else 1.0
        weight, bias = (_as_array(part) * spread for part in (layer.weight, layer.bias))
        equivariant, output = isinstance(layer, EquivariantHead), self.shape.output
        if output.symmetric and not equivariant:  # It writes T_xy and T_yx as separate numbers.
            weight, bias = (output.basis @ (output.basis.T @ part) for part in (weight, bias))
        return Head(weight, bias, equivariant=equivariant)

    @property
    def reach(self) -> float:
        """Atoms farther apart than this do not interact, even where a network has no cut-off."""
        wiring, shape = self.network.wiring, self.shape
        return (
            wiring.cutoff
            if isinstance(wiring, Radius) and self.network.is_local
            else 2 * max(shape.spacing.cutoff, shape.radius)
        )

    def batcher(self, structures: Structures) -> Batcher:
        weight, wiring = self.network.head.weight, self.network.wiring
        return Batcher(
            structures, self.shape.elements, wiring=wiring, device=weight.device, dtype=weight.dtype
        )

    def predict(self, structures: Structures) -> Array:
        """(rows, width) Values or logits, for each structure or for each point in its order."""
        features, offset = self._features_and_offset(structures)
        return self.head(features) + offset

    def outcome(self, problem: Problem, test: str = "test") -> Outcome:
        train, val, tested = (self.split(problem, name) for name in ("train", "val", test))
        return Outcome(train, val, tested, self._at_last_layer(problem).head, problem.target)

    def split(self, problem: Problem, name: str) -> Split:
        features, offset = self._features_and_offset(problem.structures[name])
        outputs = self.head(features) + offset
        if (inner := self._at_last_layer(problem)) is not self:
            features, _ = inner._features_and_offset(problem.structures[name])
        return problem.split(name, outputs, offset, features)

    def _at_last_layer(self, problem: Problem) -> "Model":
        """Where a module has no last layer to be found, its outputs stand for its features."""
        if isinstance(self.network.head, IdentityHead):
            train = problem.structures["train"]
            rows = np.arange(min(len(train), STRUCTURES_PROBED))
            with suppress(NoLastLayerError):
                batch = self.batcher(train.select(rows)).take(rows)
                return replace(self, network=AtInnerLayer(self.network, batch))
        return self

    def _features_and_offset(self, structures: Structures) -> tuple[Array, Array]:
        scaling = self.scaling
        if scaling and scaling.additive and (scaling.isolated or not self.network.is_local):
            return self._summed_over_fragments(structures, scaling)
        features = self._features(structures)
        classes = np.zeros((len(features), self.network.head.out_features))
        return features, scaling.baseline(structures) if scaling else classes

    def _summed_over_fragments(
        self, structures: Structures, scaling: Scaling
    ) -> tuple[Array, Array]:
        """So distant fragments add up in any network, and a given lone atom comes out as given."""
        parts, rows, alone = fragments(structures, self.reach)
        firsts = parts.elements[parts.starts]
        given = np.isin(firsts, list(scaling.isolated)) & alone
        for of, values in parts.inputs.items():  # A charged atom is not the one that was given.
            own = values[parts.starts] if of.per_point else values
            given &= ~own.reshape(len(parts), -1).any(axis=1)
        features = np.zeros((len(structures), self.network.head.weight.shape[1]))
        offset = np.zeros((len(structures), scaling.target.width))
        np.add.at(
            offset[:, 0], rows[given], [scaling.isolated[each] for each in firsts[given].tolist()]
        )
        if not given.all():
            rest = parts.select(np.flatnonzero(~given)) if given.any() else parts
            np.add.at(features, rows[~given], self._features(rest))
            np.add.at(offset, rows[~given], scaling.baseline(rest))
        return features, offset

    def _features(self, structures: Structures) -> Array:
        return _as_array(features_of(self.network, self.batcher(structures), self.batch_size))


@torch.no_grad()
@fast_products()
def features_of(network: Network, batcher: Batcher, batch_size: int) -> Tensor:
    """The features of a whole split's structures or points, in the split's own order."""
    network.eval()
    places, pieces, count = [], [], batcher.structures
    # With no gradients to keep, larger batches fit, and they have less overhead.
    for batch in batcher.by_size(WITHOUT_GRADIENTS * batch_size):
        for _, part in batch.parts(network.structures_at_once(batch)):
            features, rows = network.features(part), part.rows
            if features.ndim == 3:  # Padding sorts after every point.
                count, rows = batcher.points, torch.where(part.real, part.points, batcher.points)
            places.append(rows.flatten())
            pieces.append(features.flatten(0, -2))
    return torch.cat(pieces)[torch.cat(places).argsort()[:count]]


def _as_array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)
