"""Whether any function of arrays or tensors is equivariant."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Field, FieldType
from symsel.symmetry.options import read_axis, read_group

Array = NDArray[np.float64]
TOLERANCES = {8: 1e-9, 4: 1e-3, 2: 5e-2}
"""By the bytes in a number."""


def check_equivariance(
    function: Callable[..., Any],
    *arguments: Any,
    inputs: Sequence[str | None],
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
    holds the components, or the last two for a 3 × 3 tensor. Positions are translated too. Returns
    the largest error, relative to the size of the output.

    >>> x, v = np.random.default_rng(0).normal(size=(2, 5, 3))
    >>> def spin(x, v):
    ...     return np.cross(x - x.mean(0), v).sum(0)
    >>> check_equivariance(spin, x, v, inputs=["position", "vector"], outputs="pseudovector") < 1e-9
    True
    >>> check_equivariance(spin, x, v, inputs=["position", "vector"], outputs="vector")
    Traceback (most recent call last):
    AssertionError: the output (vector) is off by 2 of its size under a reflection of O3
    """
    if len(inputs) != len(arguments):
        raise ValueError(f"there are {len(arguments)} arguments, and {len(inputs)} types in inputs")
    symmetry = read_group(group).about(read_axis(axis))
    rng, lone = np.random.default_rng(0), isinstance(outputs, str)
    kinds: Sequence[str | None] = [outputs] if isinstance(outputs, str) else outputs

    given = list(zip(arguments, inputs, strict=True))

    def results(matrix: Array, shift: Array) -> list[Any]:
        moved = [_like(_transformed(a, kind, matrix, shift), a) if kind else a for a, kind in given]
        return [function(*moved)] if lone else list(function(*moved))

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
            error = float(np.abs(_array(new) - _transformed(old, kind, matrix, shift)).max() / size)
            if not error <= allowed:
                motion = "reflection" if np.linalg.det(matrix) < 0 else "rotation"
                how = "a translation" if shift.any() else f"a {motion} of {symmetry.name}"
                raise AssertionError(f"{name} is off by {error:.2g} of its size under {how}")
            worst = max(worst, error)
    return worst


def _usual_tolerance(values: Sequence[Any]) -> float:
    floats = [each for each in values if "float" in str(getattr(each, "dtype", ""))]
    return TOLERANCES[min((each.dtype.itemsize for each in floats), default=8)]


def _transformed(value: Any, kind: str, matrix: Array, shift: Array) -> Array:
    array = _array(value)
    if kind in ("scalar", "class"):
        return array
    field = Field("", type=kind) if kind in get_args(FieldType) else Field("", irreps=kind)  # type: ignore[arg-type]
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
    if hasattr(original, "new_tensor"):
        return original.new_tensor(array, requires_grad=original.requires_grad)
    return array.astype(np.asarray(original).dtype)
