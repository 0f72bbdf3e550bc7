"""What a finished run hands to criteria: plain, read-only NumPy arrays."""

import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symsel.core.constants import Loss, best_constant, mean_loss
from symsel.core.examples import Lacking, Need, Part, Split, read_only, required
from symsel.core.fields import Field
from symsel.core.io import write_arrays
from symsel.core.irreps import SCALAR, Array
from symsel.core.prose import split_sizes
from symsel.core.splits import SPLITS, SplitName

if TYPE_CHECKING:
    from symsel.core.structures import Structures
    from symsel.symmetry.groups import Group
    from symsel.training.model import Model


__all__ = ["Head", "Lacking", "Need", "Origin", "Outcome", "Part", "Split"]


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
        self.weight, self.bias = read_only(weight), read_only(bias)
        self.equivariant = bool(equivariant)

    def __call__(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        return features @ self.weight.T + self.bias


class Origin(Protocol):
    """The run behind an outcome. Its parts are loaded only when they are asked for."""

    @property
    def group(self) -> "Group":
        """The model's own group or, if it has none, the spec's largest."""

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
        return required(self._train, "train")

    @property
    def val(self) -> Split:
        return required(self._val, "held_out")

    @property
    def test(self) -> Split:
        return required(self._test, "held_out")

    @property
    def head(self) -> Head:
        return required(self._head, "head")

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
        """The model's own group or, if it has none, the spec's largest."""
        return required(self._origin, "model").group

    @property
    def augmented(self) -> bool:
        """Whether training transforms its structures by the group."""
        return required(self._origin, "model").augmented

    @property
    def seed(self) -> int:
        """Of its training, or of a screen's draw."""
        return required(self._origin, "model").seed

    def shared(self, name: str, work: Callable[[], Part], *, between_models: bool = False) -> Part:
        """What `work` gives. A screen does it once for targets that differ only in their labels.

        It must therefore read no label. `between_models`, it may serve every model of a draw.
        """
        return self._origin.shared(name, work, between_models) if self._origin else work()

    def structures(self, split: SplitName) -> "Structures":
        """A copy, since later trainings read the originals."""
        required(self.splits.get(split), "train" if split == "train" else "held_out")
        return deepcopy(required(self._origin, "structures").structures[split])

    def model(self) -> "Model":
        """The trained model, on the CPU. Imports torch."""
        return required(self._origin, "model").model()

    def fresh_model(self, seed: int, *, invariant: bool = False) -> "Model":
        """The same model before any training, or its family's most invariant. Imports torch."""
        return required(self._origin, "model").fresh_model(seed, invariant=invariant)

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
        # At one composition they differ by rounding, and only the offset holds for other sizes.
        return (kept if (kept[2] <= dropped[2] * (1 + 1e-9)).all() else dropped)[:2]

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
        """Undo `arrays`. A user's file, which may be looser, goes through `data.predictions`."""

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
