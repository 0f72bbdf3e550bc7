"""What a finished run hands to criteria: plain, read-only NumPy arrays."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from symsel.core.constants import Loss, best_constant, mean_loss
from symsel.core.fields import Field
from symsel.core.io import write_arrays
from symsel.core.irreps import SCALAR, Array
from symsel.core.prose import split_sizes
from symsel.core.splits import SPLITS, SplitName

if TYPE_CHECKING:
    from symsel.core.structures import Structures
    from symsel.symmetry.groups import Group
    from symsel.training.model import Model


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
        self.ids, self.hard = _read_only(ids, np.str_), bool(hard)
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
            self.targets = _read_only(self.targets[:, 0], np.int64)

    @property
    def features(self) -> NDArray[np.float64]:
        """(n, d) The input of the last linear layer."""
        return _given(self._features, "features")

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
        array = None if values is None else _read_only(values, dtype)
        if array is not None and array.shape != self.ids.shape:
            raise ValueError(f"{name} has shape {array.shape}, not {self.ids.shape}")
        return array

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
    equivariant: bool
    """Whether its weights are shared between the components of each of the target's irreps.

    The features are then, for each of `target.blocks` in turn, `(components, channels)` laid flat,
    with the same number of channels for all. Only scalars have a bias.
    """

    def __init__(self, weight: ArrayLike, bias: ArrayLike, *, equivariant: bool = False) -> None:
        self.weight, self.bias = _read_only(weight), _read_only(bias)
        self.equivariant = bool(equivariant)

    def __call__(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        return features @ self.weight.T + self.bias


class Origin(Protocol):
    """The run behind an outcome. Its parts are loaded only when they are asked for."""

    @property
    def group(self) -> "Group":
        """The symmetry on trial."""

    @property
    def augmented(self) -> bool: ...

    @property
    def seed(self) -> int: ...

    @property
    def structures(self) -> Mapping[str, "Structures"]: ...

    def shared(self, name: str, work: Callable[[], Part], between_models: bool) -> Part: ...

    def model(self) -> "Model": ...

    def fresh_model(self, seed: int, *, invariant: bool = False) -> "Model": ...


class Outcome:
    """Asking for a part that it does not hold raises `Lacking`."""

    def __init__(
        self,
        train: Split | None,
        val: Split | None,
        test: Split | None,
        head: Head | None = None,
        target: Field | None = None,
        origin: Origin | None = None,
        parameters: int | None = None,
    ) -> None:
        self._train, self._val, self._test, self._head = train, val, test, head
        self.target, self._origin = target or Field(""), origin
        self.parameters = parameters

    def __repr__(self) -> str:
        return f"<Outcome: {self.task}, {split_sizes(self.splits)}>"

    def changed(self, **parts: Any) -> "Outcome":
        return Outcome(**{name.lstrip("_"): part for name, part in vars(self).items()} | parts)

    @property
    def task(self) -> Literal["regression", "classification"]:
        return "classification" if (self._val or self.train).has_classes else "regression"

    @property
    def unit(self) -> str:
        return self.target.unit

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def train(self) -> Split:
        return _given(self._train, "train")

    @property
    def val(self) -> Split:
        return _given(self._val, "held_out")

    @property
    def test(self) -> Split:
        return _given(self._test, "held_out")

    @property
    def head(self) -> Head:
        return _given(self._head, "head")

    @property
    def held_out(self) -> dict[SplitName, Split]:
        return {"val": self.val, "test": self.test}

    @property
    def splits(self) -> dict[SplitName, Split]:
        """Those that it has."""
        found = zip(SPLITS, (self._train, self._val, self._test), strict=True)
        return {name: split for name, split in found if split is not None}

    @property
    def group(self) -> "Group":
        """The symmetry on trial."""
        return _given(self._origin, "model").group

    @property
    def augmented(self) -> bool:
        """Whether training moves its structures by the group."""
        return _given(self._origin, "model").augmented

    @property
    def seed(self) -> int:
        """Of its training, or of a screen's draw."""
        return _given(self._origin, "model").seed

    def shared(self, name: str, work: Callable[[], Part], *, between_models: bool = False) -> Part:
        """What `work` gives. A screen does it once for targets that differ only in their labels.

        It must therefore read no label. `between_models`, it may serve every model of a draw.
        """
        return self._origin.shared(name, work, between_models) if self._origin else work()

    def structures(self, split: SplitName) -> "Structures":
        """A copy, since later trainings read the originals."""
        _given(self.splits.get(split), "train" if split == "train" else "held_out")
        return deepcopy(_given(self._origin, "structures").structures[split])

    def model(self) -> "Model":
        """The trained model, on the CPU. Imports torch."""
        return _given(self._origin, "model").model()

    def fresh_model(self, seed: int, *, invariant: bool = False) -> "Model":
        """The same model before any training, or its family's most invariant. Imports torch."""
        return _given(self._origin, "model").fresh_model(seed, invariant=invariant)

    def has(self, need: Need) -> bool:
        splits = self.splits.values()
        return {
            "train": self._train is not None,
            "held_out": self._val is not None,
            "features": all("features" in split.arrays for split in splits),
            "head": self._head is not None,
            "probabilities": not any(split.hard for split in splits),
        }.get(need, self._origin is not None)

    def trivial(self, *, with_offset: bool = True, squared: bool = False) -> "Outcome":
        """The outcome with no network: the offset plus a constant, or the classes' shares.

        The constant is the median, or for `squared` errors the mean, of the training split (or
        where there is none, of validation). Only a label's scalar part gets one, since any other
        would depend on the frame. The offset's scalar part is left out if the constant does
        better alone on training or validation data, as it does where the offset fits noise.
        """
        known = self._train or self.val
        removed = np.zeros((known.outputs.shape[1],) * 2)
        if self.task == "classification":
            bias = np.log(np.bincount(known.targets, minlength=len(removed)) + 0.5)
        else:
            removed, bias = self._trivial_fit(with_offset, squared)
        splits = {
            str(name): split.changed(
                outputs=split.offset - split.offset @ removed + bias, features=None
            )
            for name, split in self.splits.items()
        }
        return self.changed(**splits, head=None, origin=None)

    def _trivial_fit(self, with_offset: bool, squared: bool) -> tuple[Array, Array]:
        """A projector onto the part of the offset that is left out, and the constant."""
        known = [split for split in (self._train, self._val) if split]
        scalars = whole = np.eye(known[0].outputs.shape[1])
        loss: Loss = "absolute"
        if not self.target.is_invariant:
            directions = self.target.blocks.get(SCALAR, whole[:, :0, None])[:, :, 0]
            scalars, loss = directions @ directions.T, "distance"
        loss = "squared" if squared else loss

        def fit(removed: Array) -> tuple[Array, Array, Array]:
            left = [split.targets - (split.offset - split.offset @ removed) for split in known]
            constant = best_constant(left[0], loss, scalars)
            return removed, constant, np.array([mean_loss(each - constant, loss) for each in left])

        if not with_offset:
            return fit(whole)[:2]
        kept, dropped = fit(0 * whole), fit(scalars)
        return (kept if (kept[2] <= dropped[2]).all() else dropped)[:2]

    def save(self, file: str | Path) -> None:
        """As a prediction file, for `symsel compare`."""
        write_arrays(Path(file), self.arrays)

    @property
    def arrays(self) -> dict[str, Any]:
        arrays: dict[str, Any] = {
            f"{name}_{part}": array
            for name, split in self.splits.items()
            for part, array in split.arrays.items()
        }
        arrays |= {"task": self.task, "unit": self.unit, "hard": self.val.hard}
        arrays["class_names"] = np.array(self.class_names, dtype=str)
        if self._head:
            arrays |= {"head_weight": self._head.weight, "head_bias": self._head.bias}
            arrays["head_equivariant"] = self._head.equivariant
        arrays["field"] = json.dumps(asdict(self.target))
        return arrays | ({"parameters": self.parameters} if self.parameters else {})

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "Outcome":
        """Undo `arrays`. A user's file, which may be looser, goes through `symsel.outside`."""

        def split(name: str) -> Split:
            parts = {k.partition("_")[2]: arrays[k] for k in arrays if k.startswith(f"{name}_")}
            return Split(**parts, hard=arrays["hard"])

        head = None
        if "head_bias" in arrays:
            equivariant = arrays.get("head_equivariant", False)
            head = Head(arrays["head_weight"], arrays["head_bias"], equivariant=equivariant)
        stated = json.loads(str(arrays.get("field", '{"name": ""}')))
        stated |= {"unit": str(arrays["unit"]), "classes": tuple(arrays["class_names"].tolist())}
        return cls(
            split("train") if "train_ids" in arrays else None,
            split("val"),
            split("test"),
            head,
            Field(**stated | {"shape": tuple(stated.get("shape", ()))}),
            parameters=int(arrays.get("parameters", 0)) or None,
        )


def _given(part: Part | None, need: Need) -> Part:
    if part is None:
        raise Lacking(need)
    return part


def _read_only(values: ArrayLike, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    array = np.array(values, dtype=dtype)
    array.flags.writeable = False
    return array
