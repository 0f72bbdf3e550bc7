"""One split's labels beside a model's outputs, as plain, read-only NumPy arrays."""

from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Part = TypeVar("Part")
Need = Literal["train", "held_out", "features", "head", "probabilities", "structures", "model"]
LACKS: dict[Need, str] = {
    "train": "the training split",
    "held_out": "the held-out splits",
    "features": "the last layer's features",
    "head": "the last layer's weights",
    "probabilities": "probabilities or logits",
    "structures": "the structures",
    "model": "the model itself",
}


class Lacking(LookupError):
    """An outcome does not hold something that was asked of it."""

    def __init__(self, need: Need) -> None:
        super().__init__(f"it needs {LACKS[need]}")


class Split:
    """One split's examples and a model's answers to them, in float64 and the target's unit.

    An example is a structure or, for a per-point target, one labelled point.
    """

    ids: NDArray[np.str_]
    """(n,)"""
    targets: NDArray[Any]
    """Values as (n, width), or class indices as (n,)."""
    outputs: NDArray[np.float64]
    """Predictions as (n, width), or logits as (n, classes)."""
    offset: NDArray[np.float64]
    """What the outputs hold beyond the last layer's result: the baseline, or zeros for classes."""
    groups: NDArray[np.str_] | None
    """(n,) Related examples share a name, and are resampled together."""
    structure_index: NDArray[np.int64] | None
    """(n,) For a per-point target, which structure each point is in. It is then its group too."""
    point_index: NDArray[np.int64] | None
    """(n,) For a per-point target, each point's place among all the points of the split."""
    sizes: NDArray[np.int64] | None
    """(n,) For a per-structure target, how many points each structure has, if that is known."""
    hard: bool
    """Whether the outputs only mark the predicted class, and say nothing of confidence."""

    def __init__(
        self,
        *,
        ids: ArrayLike,
        targets: ArrayLike,
        outputs: ArrayLike,
        features: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        structure_index: ArrayLike | None = None,
        point_index: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
        hard: bool = False,
    ) -> None:
        self.ids, self.hard = read_only(ids, np.str_), bool(hard)
        self.outputs = self._rows("outputs", outputs)
        self._features = None if features is None else self._rows("features", features)
        width = self.outputs.shape[1]
        offset = np.zeros_like(self.outputs) if offset is None else offset
        self.offset = self._rows("offset", offset, width)
        self.structure_index = self._optional("structure_index", structure_index, np.int64)
        self.point_index = self._optional("point_index", point_index, np.int64)
        self.sizes = self._optional("sizes", sizes, np.int64)
        self.groups = self._optional(
            "groups", structure_index if groups is None else groups, np.str_
        )
        values = np.shape(targets) == self.outputs.shape
        self.targets = self._rows("targets", targets, width if values else 1)
        if width > 1 and not values:
            if not np.isin(self.targets, range(width)).all():
                raise ValueError(f"targets must be class indices below {width}")
            self.targets = read_only(self.targets[:, 0], np.int64)

    @property
    def features(self) -> NDArray[np.float64]:
        """(n, d) The input of the last linear layer."""
        return required(self._features, "features")

    @property
    def arrays(self) -> dict[str, Any]:
        """Those that it has."""
        found = {name: getattr(self, name) for name in ("ids", "targets", "outputs", "offset")}
        optional = {
            "features": self._features,
            "groups": self.groups,
            "structure_index": self.structure_index,
            "point_index": self.point_index,
            "sizes": self.sizes,
        }
        return found | {name: array for name, array in optional.items() if array is not None}

    def changed(self, **parts: Any) -> "Split":
        return Split(**self.arrays | {"hard": self.hard} | parts)

    def select(self, rows: NDArray[Any]) -> "Split":
        return self.changed(**{name: array[rows] for name, array in self.arrays.items()})

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_classes(self) -> bool:
        return self.targets.ndim == 1

    @cached_property
    def group_index(self) -> NDArray[np.int64] | None:
        """(n,) The place of each example's group among the sorted names."""
        return None if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @property
    def independent(self) -> int:
        """How many groups it has, or else examples."""
        return len(self if self.group_index is None else np.bincount(self.group_index))

    @property
    def residuals(self) -> NDArray[np.float64]:
        """Targets less outputs: (n,) for a scalar, and else (n, width)."""
        if self.has_classes:
            raise ValueError("classes have no residuals; check outcome.task")
        residuals = self.targets - self.outputs
        return residuals[:, 0] if residuals.shape[1] == 1 else residuals

    @property
    def log_probabilities(self) -> NDArray[np.float64]:
        """(n, classes)"""
        if self.hard:
            raise Lacking("probabilities")
        return log_softmax(self.outputs)

    def _optional(
        self, name: str, values: ArrayLike | None, dtype: DTypeLike
    ) -> NDArray[Any] | None:
        array = None if values is None else read_only(values, dtype)
        if array is not None and array.shape != self.ids.shape:
            raise ValueError(f"{name} has shape {array.shape}, not {self.ids.shape}")
        return array

    def _rows(self, name: str, values: ArrayLike, width: int | None = None) -> NDArray[np.float64]:
        # Always two axes, since (n,) less (n, 1) would silently be (n, n).
        given = read_only(values)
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


def required(part: Part | None, need: Need) -> Part:
    if part is None:
        raise Lacking(need)
    return part


def read_only(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array
