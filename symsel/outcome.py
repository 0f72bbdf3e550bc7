"""What a finished run hands to criteria: plain, read-only NumPy arrays."""

from collections.abc import Mapping
from copy import deepcopy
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
    targets: NDArray[Any]
    """Values as (n, 1), or class indices as (n,)."""
    outputs: NDArray[np.float64]
    """Predictions as (n, 1), or logits as (n, classes)."""
    features: NDArray[np.float64]
    """(n, d) The input of the last linear layer."""
    offset: NDArray[np.float64]
    """What the outputs hold beyond that layer's result: the baseline, or zeros for classes."""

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
        self.outputs = self._rows("outputs", outputs)
        self.features = self._rows("features", features)
        width = self.outputs.shape[1]
        self.offset = self._rows("offset", offset, width)
        self.targets = self._rows("targets", targets, 1)
        if width > 1:
            if not np.isin(self.targets, range(width)).all():
                raise ValueError(f"targets must be class indices below {width}")
            self.targets = _read_only(self.targets[:, 0], np.int64)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def residuals(self) -> NDArray[np.float64]:
        """(n,) Targets less outputs."""
        if self.outputs.shape[1] > 1:
            raise ValueError("classes have no residuals; check outcome.task")
        return (self.targets - self.outputs)[:, 0]

    @property
    def log_probabilities(self) -> NDArray[np.float64]:
        """(n, classes)"""
        return log_softmax(self.outputs)

    def _rows(self, name: str, values: ArrayLike, width: int | None = None) -> NDArray[np.float64]:
        # Always two axes, since (n,) less (n, 1) would silently be (n, n).
        given = _read_only(values)
        array = given[:, None] if given.ndim == 1 else given
        if array.ndim != 2 or array.shape != (len(self), width or array.shape[1]):
            raise ValueError(f"{name} has shape {given.shape}, not ({len(self)}, {width or 'k'})")
        return array


def log_softmax(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Exact even for the top class, whose probability may round to 1."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    others = np.exp(shifted)
    others[np.arange(len(logits)), logits.argmax(axis=1)] = 0
    return shifted - np.log1p(others.sum(axis=1, keepdims=True))


class Head:
    """The last linear layer, in the target's unit."""

    weight: NDArray[np.float64]
    """(outputs, d)"""
    bias: NDArray[np.float64]
    """(outputs,)"""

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
    class_names: tuple[str, ...] = ()
    origin: Origin | None = field(default=None, repr=False)

    @property
    def task(self) -> Literal["regression", "classification"]:
        return "classification" if self.train.outputs.shape[1] > 1 else "regression"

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
        """A copy, since later trainings read the originals."""
        return deepcopy(self._origin().structures[split])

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
        """The outcome with no network: the offset and the training mean, or the classes' shares."""
        if self.task == "classification":
            counts = np.bincount(self.train.targets, minlength=len(self.head.bias))
            bias = np.log(counts + 0.5)
        else:
            bias = np.array([self.training_mean])
        head = Head(np.zeros_like(self.head.weight), bias)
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
