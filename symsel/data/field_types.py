"""What kind of field an array is, from its shape, its name and what the spec says of it."""

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import PLANAR_SHAPES, Field, FieldType
from symsel.core.structures import Structures

USUAL_NAMES: dict[FieldType, re.Pattern[str]] = {
    "vector": re.compile(
        r"(?i)(?<![a-z])(forces?|dipoles?|velocit(y|ies)|momenta|normals?)(?![a-z])"
    ),
    "tensor": re.compile(r"(?i)(?<![a-z])(stress(es)?|virials?|polari[sz]abilit(y|ies))(?![a-z])"),
}
AXIAL = re.compile(r"(?i)magn|angular|spin")
"""A magnetic dipole and an angular velocity are no vectors."""
SHAPES: dict[str, tuple[tuple[int, ...], ...]] = {
    **dict.fromkeys(["scalar", "class"], ((),)),
    **dict.fromkeys(["vector", "pseudovector", "position"], ((3,),)),
    "tensor": ((3, 3), (9,), (6,)),
}
CHOICES = {
    3: "'type: vector', 'type: pseudovector', 'type: position' or 'irreps: 3x0e'",
    5: "'irreps: 2e' or 'irreps: 5x0e'",
    6: "'type: tensor' (in Voigt order) or 'irreps: 6x0e'",
    9: "'type: tensor' or 'irreps: 9x0e'",
    27: "its irreps, as in 'irreps: 27x0e'",
}
"""So many numbers may well rotate with the structure, so they are never taken for scalars."""
PLANAR_CHOICES = CHOICES | {
    2: "'type: vector', 'type: position' or 'irreps: 2x0e'",
    4: "'type: tensor' or 'irreps: 4x0e'",
}
ASYMMETRY = 1e-4
"""Of a tensor's size. Less than that is the rounding of a file."""


def placed(
    field: Field, values: NDArray[Any], structures: Structures, *, per_point: bool | None
) -> tuple[Field, NDArray[Any]]:
    """With its shape, and per point where the spec says so or only that suits its type."""
    shape, sizes, planar = values.shape[1:], structures.sizes, structures.planar
    could_be = not field.per_point and len(shape) > 0 and bool((sizes == shape[0]).all())
    if field.per_point and not shape and not per_point and _is_one_row(field, sizes):
        return replace(field, per_point=False, shape=(field.width,)), values.reshape(len(sizes), -1)
    if per_point is None:
        stated = bool(field.type or field.irreps)
        per_point = field.per_point or (
            could_be
            and stated
            and not _fits(field, shape, planar)
            and _fits(field, shape[1:], planar)
        )
    if per_point != field.per_point and not (per_point and could_be):
        has = f"for each {'point' if field.per_point else 'structure'}"
        raise InputError(f"has {_describe(shape)} {has}; remove 'per_point'")
    if per_point != field.per_point:
        values = values.reshape(-1, *shape[1:])
    lone = math.prod(values.shape[1:]) == 1
    values = values.reshape(len(values)) if lone else values
    return replace(field, per_point=per_point, shape=values.shape[1:]), values


def _is_one_row(field: Field, sizes: NDArray[np.int64]) -> bool:
    """Whether its irreps have as many components as each structure has points.

    Readers take such an array for a number on each point, unless it is a vector's or tensor's size.
    """
    unusual = field.irreps and field.width not in (1, 3, 6, 9)
    return bool(unusual and (sizes == field.width).all())


def typed(field: Field, structures: Structures) -> Field:
    """With the type that its name implies, or an error if its type is wrong or not known."""
    shape, width, planar = field.shape, math.prod(field.shape), structures.planar
    ways = PLANAR_CHOICES if planar else CHOICES
    has = f"has {_describe(shape)} for each {'point' if field.per_point else 'structure'}"
    if field.type or field.irreps:
        if not _fits(field, shape, planar):
            stated = f"'irreps: {field.irreps}'" if field.irreps else f"'type: {field.type}'"
            own = PLANAR_SHAPES.get(field.type or "", [()])[0] if planar else ()
            count = replace(field, shape=own).width
            needed = _describe((count,) if count > 1 else ())
            needed += ", since the positions are 3D" * field.planar
            scalars = f"'irreps: {width}x0e'" if shape else "'type: scalar'"
            raise InputError(
                f"{has}, but {stated} needs {needed}; write {ways.get(width, scalars)}"
            )
        return field
    if not shape:
        return field
    if usual := usual_type(field, planar=planar):
        return replace(field, type=usual)
    if advice := misshapen(field, structures):
        raise InputError(f"{has}, {advice}; if they do not rotate, add 'irreps: {width}x0e'")
    if not field.per_point and (structures.sizes == shape[0]).all() and width not in ways:
        choices = f"'per_point: true' or 'irreps: {width}x0e'"
    elif not (choices := ways.get(width, "")):
        return replace(field, irreps=f"{width}x0e")
    raise InputError(f"{has}, and how they rotate is not known; add {choices}")


def misshapen(field: Field, structures: Structures) -> str:
    """Why an array of no known type looks like vectors or tensors that are stored wrongly."""
    shape, dimensions = field.shape, 3 - structures.planar
    if not field.per_point and len(shape) == 2 and dimensions in shape and shape[0] != shape[1]:
        sizes = structures.sizes
        if (sizes == shape[1]).all() and shape[0] == dimensions:
            return f"with the points last; store it as (structures, points, {dimensions})"
        if shape[1] == dimensions and (sizes != shape[0]).any():
            other = sizes[sizes != shape[0]][0]
            return f"but a structure has {other:,} points; give a row for each point"
    named = [kind for kind, pattern in USUAL_NAMES.items() if pattern.search(field.name)]
    if named and math.prod(shape) not in (PLANAR_CHOICES if structures.planar else CHOICES):
        return f"but its name is that of a {named[0]}; correct its shape"
    return ""


def usual_type(field: Field, *, planar: bool = False) -> FieldType | None:
    """That of a name such as `REF_forces` or `stress`, if the shape agrees."""
    named = (kind for kind, pattern in USUAL_NAMES.items() if pattern.search(field.name))
    fitting = (kind for kind in named if field.shape in shapes_of(kind, planar))
    return None if AXIAL.search(field.name) else next(fitting, None)


def is_symmetric(field: Field, values: NDArray[np.float64]) -> bool:
    if field.type != "tensor":
        return False
    side = math.isqrt(field.width)
    tensors = values[~field.is_missing(values)].reshape(-1, side, side)
    return bool(np.linalg.norm(tensors - tensors.mT) <= ASYMMETRY * np.linalg.norm(tensors))


def shapes_of(kind: FieldType, planar: bool) -> tuple[tuple[int, ...], ...]:
    return SHAPES[kind] + (PLANAR_SHAPES.get(kind, ()) if planar else ())


def _fits(field: Field, shape: tuple[int, ...], planar: bool) -> bool:
    if field.type:
        return tuple(size for size in shape if size != 1) in shapes_of(field.type, planar)
    return math.prod(shape) == field.width


def _describe(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape)) + " numbers" if shape else "one value"
