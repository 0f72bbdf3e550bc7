"""From a key of the data, and what the spec says of it, to a target with its labels."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from symsel.core.errors import InputError
from symsel.core.fields import NO_CLASS, Target
from symsel.core.numerals import are_numbers, to_numbers, to_text
from symsel.core.options import Options, refuse_repeats
from symsel.core.structures import Structures
from symsel.data.problem import Labels
from symsel.data.scaling import Scaling

Task = Literal["regression", "classification"]

CLASS_GAPS = ("", "nan", "n/a", "#n/a")
MOST_CLASSES = 1_000
CLEARLY_BETTER, BEYOND_DOUBT = 0.7, 0.1
"""The share of the fractions' error that counts may leave: the second, against the name."""
ENERGY = re.compile(r"energ|enthalp|^e$|^u0?$", re.IGNORECASE)
PER_SOMETHING = re.compile(r"per.?atom|/|gap|homo|lumo|fermi|hull", re.IGNORECASE)


class TargetOptions(Options):
    """A name, or a name with its options, as in `- energy: {unit: eV}`."""

    name: str
    unit: str | None = None
    extensive: bool | None = None
    task: Task | None = None

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value if isinstance(value, cls) else {"name": value}
        if len(value) == 1 and isinstance(options := next(iter(value.values())), dict | None):
            return {"name": next(iter(value))} | (options or {})
        return value


def _as_list(value: Any) -> Any:
    if isinstance(value, dict) and not isinstance(value.get("name"), str):
        return [{name: options} for name, options in value.items()]
    return [value] if isinstance(value, str | dict) else value


def _refuse_repeats(targets: list[TargetOptions]) -> list[TargetOptions]:
    refuse_repeats([target.name for target in targets])
    return targets


Targets = Annotated[
    list[TargetOptions],
    Field(min_length=1),
    AfterValidator(_refuse_repeats),
    BeforeValidator(_as_list),
]


def interpret(target: Target, values: NDArray[Any], asked: TargetOptions) -> tuple[Target, Labels]:
    """Numbers mean regression and text classes. A gap becomes NaN, or `NO_CLASS`."""
    declared: dict[str, Any] = asked.model_dump(include={"unit", "extensive"}, exclude_none=True)
    target = replace(target, **declared)
    if target.classes:
        if asked.task != "regression":
            return target, values
        target, values = replace(target, classes=()), np.array(target.classes)[values]
    if asked.task == "regression" or (asked.task is None and are_numbers(values)):
        return target, to_numbers(values)
    text = to_text(values)
    given = ~np.isin(np.strings.lower(text), CLASS_GAPS)
    # `Chair` and `chair` are one class, but the elements Co and the molecule CO are two.
    folded = np.where(np.strings.str_len(text) > 2, np.strings.lower(text), text)
    _, firsts, indices = np.unique(folded[given], return_index=True, return_inverse=True)
    classes = tuple(text[given][firsts].tolist())
    if len(classes) > min(MOST_CLASSES, max(given.sum() // 2, 2)):
        raise InputError(
            f"has {len(classes):,} different values in {given.sum():,} structures, such as "
            f"'{classes[0][:40]}', which are too many for classes; a target is one plain number "
            "or one class for each structure"
        )
    labels = np.full(len(text), NO_CLASS)
    labels[given] = indices
    return replace(target, classes=classes or ("",)), labels


def unlabelled(target: Target, labels: Labels) -> NDArray[np.bool_]:
    return labels == NO_CLASS if target.classes else ~np.isfinite(labels)


def looks_extensive(target: Target, structures: Structures, labels: Labels) -> bool:
    """By whether atom counts explain it better than their fractions; at one size, by its name."""
    if target.classes or structures.is_cloud:
        return False
    elements = tuple(sorted(structures.present))
    by_counts, by_fractions = (
        Scaling.fit(structures, labels, elements=elements, extensive=extensive).spread
        for extensive in (True, False)
    )
    intensive_name = PER_SOMETHING.search(target.name)
    if np.isclose(by_counts, by_fractions, rtol=1e-6, atol=1e-9 * labels.std()):
        return bool(ENERGY.search(target.name) and not intensive_name)
    return by_counts < (BEYOND_DOUBT if intensive_name else CLEARLY_BETTER) * by_fractions
