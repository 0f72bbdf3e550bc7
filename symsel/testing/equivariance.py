"""Whether any function of arrays or tensors is equivariant."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import suggest
from symsel.core.fields import Field, FieldType
from symsel.symmetry.options import read_axis, read_group

Array = NDArray[np.float64]
CARTESIAN = ("position", "vector", "tensor")
TOLERANCES = {8: 1e-9, 4: 1e-3, 2: 5e-2}
"""By the bytes in a number."""


def check_equivariance(
    function: Callable[..., Any],
    *arguments: Any,
    inputs: str | Sequence[str | None],
    outputs: str | Sequence[str | None] = "scalar",
    group: Any = "O3",
    axis: Any = "z",
    translations: bool = True,
    tolerance: float | None = None,
    trials: int = 8,
) -> float:
    """Transform the arguments by random elements of the group, and compare what comes out.

    `inputs` gives each argument's type as a spec would, or its irreps, or None for one that is
    passed on as it is; `outputs` does so for the result, or for each of several. The last axis
    holds the components, or the last two for a 3 × 3 tensor. Positions are translated too. With
    two components, they and vectors lie in a plane. Returns the largest error, relative to the
    size of the output.

    >>> x, v = np.random.default_rng(0).normal(size=(2, 5, 3))
    >>> def spin(x, v):
    ...     return np.cross(x - x.mean(0), v).sum(0)
    >>> check_equivariance(spin, x, v, inputs=["position", "vector"], outputs="pseudovector") < 1e-9
    True
    >>> check_equivariance(spin, x, v, inputs=["position", "vector"], outputs="vector")
    Traceback (most recent call last):
    AssertionError: the output (vector) is off by 2.1 of its size under a reflection of O3
    """
    inputs = [inputs] if isinstance(inputs, str) else inputs
    if len(inputs) != len(arguments):
        raise ValueError(f"there are {len(arguments)} arguments, and {len(inputs)} types in inputs")
    symmetry = read_group(group).about(read_axis(axis))
    if not any(kind not in (None, "scalar", "class") for kind in inputs):
        raise ValueError("no argument would be transformed, which shows nothing; check `inputs`")
    shapes = [np.shape(a) for a, kind in zip(arguments, inputs, strict=True) if kind in CARTESIAN]
    if planar := bool(shapes) and all(shape[-1:] == (2,) for shape in shapes):
        symmetry = symmetry.in_plane()
    rng, lone = np.random.default_rng(0), isinstance(outputs, str)
    kinds: Sequence[str | None] = [outputs] if isinstance(outputs, str) else outputs

    move = partial(_transformed, dimensions=2 if planar else 3)
    given = list(zip(arguments, inputs, strict=True))

    def results(matrix: Array, shift: Array) -> list[Any]:
        moved = [
            a if kind in (None, "scalar", "class") else _like(move(a, kind, matrix, shift), a)
            for a, kind in given
        ]
        found = function(*moved)
        several = isinstance(found, tuple | dict) or (isinstance(found, list) and not lone)
        found = list(found.values() if isinstance(found, dict) else found) if several else [found]
        if len(found) != len(kinds):
            raise ValueError(f"there are {len(found)} results, and {len(kinds)} types in outputs")
        return list(found)

    still, worst = np.zeros(3), 0.0
    before = results(np.eye(3), still)
    allowed = tolerance or _usual_tolerance([*arguments, *before])
    matrices = symmetry.sample(trials, rng) if symmetry.elements is None else symmetry.elements
    moves = [(matrix, still) for matrix in matrices]
    if translations and (places := [_array(a) for a, kind in given if kind == "position"]):
        moves.append((np.eye(3), rng.normal(size=3) * (places[0].std() or 1)))
    for matrix, shift in moves:
        compared = zip(before, results(matrix, shift), kinds, strict=True)
        for place, (old, new, kind) in enumerate(compared):
            if kind is None:
                continue
            name = f"{'the output' if lone else f'output {place}'} ({kind})"
            if not 0 < (size := np.abs(_array(old)).max()) < np.inf:
                raise AssertionError(f"{name} is zero or not finite, which shows nothing")
            error = float(np.abs(_array(new) - move(old, kind, matrix, shift)).max() / size)
            if not error <= allowed:
                motion = "reflection" if np.linalg.det(matrix) < 0 else "rotation"
                how = "a translation" if shift.any() else f"a {motion} of {symmetry.name}"
                raise AssertionError(f"{name} is off by {error:.2g} of its size under {how}")
            worst = max(worst, error)
    return worst


def _usual_tolerance(values: Sequence[Any]) -> float:
    floats = [each for each in values if "float" in str(getattr(each, "dtype", ""))]
    return TOLERANCES[min((each.dtype.itemsize for each in floats), default=8)]


def _transformed(value: Any, kind: str, matrix: Array, shift: Array, dimensions: int) -> Array:
    array = _array(value)
    if kind in ("scalar", "class"):
        return array
    types = get_args(FieldType)
    if kind not in types and not any(map(str.isdigit, kind)):
        raise ValueError(f"unknown type '{kind}'; {suggest(kind, types)}")
    if dimensions == 2 and kind in CARTESIAN:
        plane = matrix[:2, :2]
        moved = plane @ array @ plane.T if kind == "tensor" else array @ plane.T
        return moved + (shift[:2] if kind == "position" else 0)
    field = Field("", type=kind) if kind in types else Field("", irreps=kind)  # type: ignore[arg-type]
    if array.shape[-1:] != (field.width,) and (kind, array.shape[-2:]) != ("tensor", (3, 3)):
        raise ValueError(
            f"a {kind} has {field.width} components, but its array has shape {array.shape}"
        )
    rows = array.reshape(-1, field.width) @ field.action(matrix[None])[0].T
    return (rows + (shift if kind == "position" else 0)).reshape(array.shape)


def _array(value: Any) -> Array:
    return np.array(
        value.detach().cpu().double().numpy() if hasattr(value, "detach") else value, float
    )


def _like(array: Array, original: Any) -> Any:
    """In its precision. Whole numbers do not stay whole when they are rotated."""
    if hasattr(original, "new_tensor"):
        like = original if original.is_floating_point() else original.float()
        return like.new_tensor(array, requires_grad=original.requires_grad)
    dtype = np.asarray(original).dtype
    return array.astype(dtype if dtype.kind == "f" else float)
