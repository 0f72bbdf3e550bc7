"""Groups and axes as a spec writes them."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator

from symsel.core.errors import suggest
from symsel.core.options import refuse_repeats
from symsel.symmetry.axes import Axis
from symsel.symmetry.groups import GROUPS, Group

LONGEST_NAME = 20
MOST_GENERATORS = 120
EXAMPLE = "{name: swap, generators: [[[0, 1, 0], [1, 0, 0], [0, 0, 1]]]}"


def read_axis(value: Any) -> Axis:
    """A vector along a coordinate axis is that axis, so that both spellings share their runs."""
    if isinstance(value, str) and value.lower() in ("x", "y", "z"):
        return value.lower()  # type: ignore[return-value]
    if _shape(value) != (3,) or not any(value):
        raise ValueError(
            f"should be x, y, z or a vector other than zero, as in [1, 1, 0], not {value!r}"
        )
    x, y, z = (float(number) + 0.0 for number in value)
    if sorted(np.sign([x, y, z])) == [0, 0, 1]:
        return "x" if x else "y" if y else "z"
    return x, y, z


def read_group(value: Any) -> Group:
    """From a name, or from a name and generators. A 2 × 2 generator acts on x and y."""
    if isinstance(value, Group):
        return value
    if isinstance(value, str):
        return Group.named(value)
    if not isinstance(value, dict):
        raise ValueError(f"should be a name such as O3 or C4v, or as in {EXAMPLE}, not {value!r}")
    given = {str(key).lower(): item for key, item in value.items()}
    if unknown := sorted(given.keys() - {"name", "generators"}):
        raise ValueError(
            f"unknown key '{unknown[0]}'; {suggest(unknown[0], ['name', 'generators'])}"
        )
    if not (given.get("name") and given.get("generators") is not None):
        raise ValueError(f"needs a name and generators, as in {EXAMPLE}")
    name, shape = str(given["name"]), _shape(given["generators"])
    if len(name) > LONGEST_NAME or "/" in name or not name.isprintable():
        raise ValueError(f"a group's name has 1 to {LONGEST_NAME} characters, and no '/'")
    if name.upper() in GROUPS:
        raise ValueError(f"{name} is a continuous group; give this finite one another name")
    if not shape or shape[1:] not in ((2, 2), (3, 3)) or shape[0] > MOST_GENERATORS:
        raise ValueError(
            f"generators should be a list of up to {MOST_GENERATORS} matrices of numbers, all "
            f"3 × 3 or all 2 × 2, as in {EXAMPLE}"
        )
    matrices = np.tile(np.eye(3), (shape[0], 1, 1))
    matrices[:, : shape[1], : shape[1]] = given["generators"]
    return Group.generated(name, matrices)


def written(group: Group) -> str | dict[str, Any]:
    """Undo `read_group`."""
    if group.generators and group.axis is None:
        return {"name": group.name, "generators": np.array(group.generators).tolist()}
    return group.name


def _shape(value: Any) -> tuple[int, ...] | None:
    """None unless it is a full array of finite numbers."""
    if isinstance(value, list | tuple | np.ndarray):
        inner = {_shape(item) for item in value}
        shape = inner.pop() if len(inner) == 1 else None
        return None if shape is None else (len(value), *shape)
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return () if is_number and abs(value) < 1e100 else None


def _distinct(groups: list[Group]) -> list[Group]:
    refuse_repeats([group.name for group in groups])
    return groups


AxisOption = Annotated[
    Axis,
    PlainValidator(read_axis),
    PlainSerializer(lambda axis: axis if isinstance(axis, str) else list(axis)),
]
GroupOption = Annotated[Group, PlainValidator(read_group), PlainSerializer(written)]
Groups = Annotated[
    list[GroupOption],
    Field(min_length=1),
    AfterValidator(_distinct),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
