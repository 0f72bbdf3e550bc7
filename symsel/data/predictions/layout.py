"""What kind of target some arrays hold, and which of their axes count structures and points."""

import math
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import suggest
from symsel.core.fields import Field, FieldType
from symsel.core.prose import listing

Shape = tuple[int, ...]

TYPES: tuple[str, ...] = get_args(FieldType)
LIKELY_TYPES = {
    (3,): "vector, pseudovector or position",
    (3, 3): "tensor, or vector for each of 3 points",
    (6,): "tensor (in Voigt order)",
    (9,): "tensor",
}


def typed(target: Field, kind: str, irreps: str) -> Field:
    """With the `type` or `irreps` that the user states, if any."""
    if kind and irreps:
        raise ValueError("give type or irreps, not both")
    if kind and kind not in TYPES:
        raise ValueError(f"'{kind}' is no type; {suggest(kind, TYPES)}")
    if not (kind or irreps):
        return target
    stated = replace(target, type=kind or None, irreps=irreps)  # type: ignore[arg-type]
    if not stated.blocks:
        raise ValueError(f"the irreps '{irreps}' have no components")
    return stated


def value_shapes(target: Field) -> list[Shape]:
    """The shapes in which one label may be stored."""
    if target.classes or target.width == 1:
        return [(), (1,)]
    return [(9,), (3, 3), (6,)] if target.type == "tensor" else [(target.width,)]


@dataclass(frozen=True, eq=False)
class Layout:
    """Per-point arrays are padded to `(structures, points, ...)`, or lie end to end."""

    count: int
    """Of structures, or for a per-point target of points."""
    sizes: NDArray[np.int64] | None = None
    """(structures,) Only for a per-point target."""
    padded: Shape = ()
    """The first two axes of the targets, if they are padded."""

    @classmethod
    def of(cls, key: str, shape: Shape, target: Field, sizes: NDArray[Any] | None) -> "Layout":
        """From the targets' shape. A type is needed wherever two readings are possible."""
        shapes, stated = value_shapes(target), bool(target.type or target.irreps)
        if not math.prod(shape) or not shape:
            raise ValueError(f"{key} has shape {shape}; it should have a row for each example")
        if sizes is not None and (sizes.ndim != 1 or (sizes % 1).any() or (sizes < 1).any()):
            raise ValueError(f"the sizes of {key} should be each structure's number of points")
        whole = None if sizes is None else sizes.astype(np.int64)
        one_axis, two_axes = shape[1:] in shapes, len(shape) > 1 and shape[2:] in shapes
        if one_axis or (two_axes and shape[1] == 1 and whole is None):
            if whole is None or (shape[0] == len(whole) and not target.per_point):
                return cls(shape[0])
            if shape[0] == whole.sum():
                return cls(shape[0], whole)
        elif two_axes and (stated or (whole is not None and shape[1:] not in LIKELY_TYPES)):
            whole = np.full(shape[0], shape[1]) if whole is None else whole
            if shape[0] == len(whole) and shape[1] >= whole.max():
                return cls(int(whole.sum()), whole, shape[:2])
        else:
            raise ValueError(f"{key} has shape {shape}, {_type_advice(shape, target, stated)}")
        raise ValueError(
            f"{key} has shape {shape}, which does not fit the sizes: {len(whole):,} structures of "
            f"up to {whole.max():,} points, and {whole.sum():,} in all"
        )

    def leading(self, key: str, shape: Shape) -> Shape:
        """The axes of an array that count examples."""
        if self.padded and shape[:2] == self.padded:
            return self.padded
        if shape[:1] == (self.count,):
            return shape[:1]
        sizes = self.sizes
        if sizes is not None and shape[1:] and shape[0] == len(sizes) and shape[1] >= sizes.max():
            return shape[:2]
        targets = " × ".join(f"{size:,}" for size in self.padded or [self.count])
        fix = "; classes or components go on the last axis" * (len(shape) > 2)
        raise ValueError(f"{key} has shape {shape}, but there are {targets} targets{fix}")

    def rows(self, key: str, values: NDArray[Any]) -> NDArray[Any]:
        """With a row for each example, and no padding."""
        if len(self.leading(key, values.shape)) == 1 or self.sizes is None:
            return values
        return values[np.arange(values.shape[1]) < self.sizes[:, None]]


def _type_advice(shape: Shape, target: Field, stated: bool) -> str:
    if stated:
        name = target.type or target.irreps
        shapes = listing([str(each) for each in value_shapes(target) if each != (1,)])
        one = "one number" if target.classes or target.width == 1 else f"of shape {shapes}"
        return f"but a {name} is {one.replace(' and ', ' or ')}; fix the array or its type"
    likely = LIKELY_TYPES.get(shape[1:]) or LIKELY_TYPES.get(shape[2:])
    readings = [likely] if likely else []
    readings += ["scalar for a number at each point"] * (shape[2:] in ((), (1,)))
    as_type = f"its type ({', or '.join(readings)}) or " if readings else ""
    return f"which can be read in several ways; give {as_type}its irreps, such as {shape[-1]}x0e"
