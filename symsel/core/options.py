"""The base of everything that a spec configures, and field types that they share."""

import os
from collections import Counter
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

Key = tuple[str | int, ...]
"""A place in a spec, such as `("training", "epochs")`."""

SpecErrors = Iterator[tuple[Key, str]]
"""Places within one section of a spec, each with what is wrong there."""

Item = TypeVar("Item", bound=Hashable)


class Options(BaseModel):
    """Typed fields, filled from a spec. Unknown keys are refused."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a number, not {str(value).lower()}")
    return value


def refuse_repeats(items: list[Item]) -> list[Item]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        shown = f"{repeated[0]:g}" if isinstance(repeated[0], float) else repeated[0]
        raise ValueError(f"'{shown}' is listed twice")
    return items


def _wrap_lone_name(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _beside_the_spec(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path())
    if path.parts[:1] == ("$SYMSEL_DATA",):
        if not (root := os.environ.get("SYMSEL_DATA")):
            raise ValueError("starts with $SYMSEL_DATA; set that variable to the data's folder")
        path = Path(root, *path.parts[1:]).absolute()
    return (folder / Path(os.path.expanduser(path))).absolute()  # noqa: PTH111 - never raises


SpecPath = Annotated[Path, AfterValidator(_beside_the_spec)]
"""A path that is relative to the spec's file, unless it starts with `$SYMSEL_DATA`."""
Number = Annotated[float, BeforeValidator(_refuse_boolean)]
Positive = Annotated[Number, Field(gt=0)]
Whole = Annotated[int, BeforeValidator(_refuse_boolean)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Distinct = Annotated[list[Item], Field(min_length=1), AfterValidator(refuse_repeats)]
Names = Annotated[Distinct[Item], BeforeValidator(_wrap_lone_name)]
