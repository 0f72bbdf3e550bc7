"""What a finished run hands to criteria: plain, read-only NumPy arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from symsel.data.splits import SplitName

if TYPE_CHECKING:
    from symsel.data.structures import Structures
    from symsel.groups import Group
    from symsel.training.model import Model


class Split:
    """One split's examples and a model's answers to them, in float64 and the target's unit."""

    ids: NDArray[np.str_]
    """(n,)"""
    targets: NDArray[np.float64]
    """(n, 1)"""
    outputs: NDArray[np.float64]
    """(n, 1)"""
    features: NDArray[np.float64]
    """(n, d) The input of the last linear layer."""
    offset: NDArray[np.float64]
    """(n, 1) What the outputs hold beyond that layer's result: the per-element baseline."""

    def __init__(
        self,
        *,
        ids: ArrayLike,
        targets: ArrayLike,
        outputs: ArrayLike,
        features: ArrayLike,
        offset: ArrayLike,
    ) -> None:
        self.ids = _read_only(ids, np.str_)
        self.targets = self._column("targets", targets)
        self.outputs = self._column("outputs", outputs)
        self.offset = self._column("offset", offset)
        self.features = _read_only(features)
        if self.features.ndim != 2 or len(self.features) != len(self):
            raise ValueError(f"features has shape {self.features.shape}, not ({len(self)}, d)")

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def residuals(self) -> NDArray[np.float64]:
        """(n,) Targets less outputs."""
        return (self.targets - self.outputs)[:, 0]

    def _column(self, name: str, values: ArrayLike) -> NDArray[np.float64]:
        # One shape for all, since (n,) less (n, 1) would silently be (n, n).
        array = _read_only(values)
        if array.shape not in ((len(self),), (len(self), 1)):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(self)} ids")
        return array.reshape(-1, 1)


class Head:
    """The last linear layer, in the target's unit."""

    weight: NDArray[np.float64]
    """(1, d)"""
    bias: NDArray[np.float64]
    """(1,)"""

    def __init__(self, weight: ArrayLike, bias: ArrayLike) -> None:
        self.weight, self.bias = _read_only(weight), _read_only(bias)

    def __call__(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        return features @ self.weight.T + self.bias


class Origin(Protocol):
    """The run behind an outcome. Its parts are loaded only when they are asked for."""

    @property
    def group(self) -> "Group":
        """The symmetry on trial."""

    @property
    def structures(self) -> Mapping[SplitName, "Structures"]: ...

    def model(self) -> "Model": ...

    def fresh_model(self, seed: int) -> "Model": ...


@dataclass(frozen=True, eq=False)
class Outcome:
    train: Split
    val: Split
    test: Split
    head: Head
    unit: str = ""
    task: Literal["regression"] = "regression"
    origin: Origin | None = field(default=None, repr=False)

    @property
    def held_out(self) -> dict[SplitName, Split]:
        return {"val": self.val, "test": self.test}

    @property
    def splits(self) -> dict[SplitName, Split]:
        return {"train": self.train, **self.held_out}

    @property
    def group(self) -> "Group":
        """The symmetry on trial."""
        return self._origin().group

    def structures(self, split: SplitName) -> "Structures":
        return self._origin().structures[split]

    def model(self) -> "Model":
        """The trained model, on the CPU. Imports torch."""
        return self._origin().model()

    def fresh_model(self, seed: int) -> "Model":
        """The same model before any training. Imports torch."""
        return self._origin().fresh_model(seed)

    @property
    def training_mean(self) -> float:
        """The mean of the training targets less their offset."""
        return float((self.train.targets - self.train.offset).mean())

    def trivial(self) -> "Outcome":
        """The outcome of predicting with no network: the offset and the training mean."""
        head = Head(np.zeros_like(self.head.weight), [self.training_mean])
        train, val, test = (
            Split(**vars(split) | {"outputs": split.offset + head.bias})
            for split in self.splits.values()
        )
        return replace(self, train=train, val=val, test=test, head=head, origin=None)

    def _origin(self) -> Origin:
        if self.origin is None:
            raise LookupError("this outcome holds arrays only: no structures, group or model")
        return self.origin


def _read_only(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array
