"""From a key of the data, and what the spec says of it, to a target or an input with its values."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

import numpy as np
import pydantic
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from symsel.core.errors import InputError
from symsel.core.fields import NO_CLASS, Field, FieldType
from symsel.core.irreps import parse_terms
from symsel.core.numerals import are_numbers, to_numbers, to_text
from symsel.core.options import Number, Options, refuse_repeats
from symsel.core.structures import Structures
from symsel.data.field_types import placed, typed
from symsel.data.problem import Labels
from symsel.data.scaling import Scaling

Task = Literal["regression", "classification"]

CLASS_GAPS = ("", "nan", "n/a", "#n/a")
MOST_CLASSES = 1_000
CLEARLY_BETTER, BEYOND_DOUBT = 0.7, 0.1
"""The share of the fractions' error that counts may leave: the second, against the name."""
ENERGY = re.compile(r"energ|enthalp|^e$|^u0?$|^potential$|^e_?(pot|tot)", re.IGNORECASE)
SUMMED = re.compile(r"dipole|polari[sz]abilit|virial", re.IGNORECASE)
OF_MOLECULES = re.compile(r"(?i)^(mu|alpha|pol)$")
"""The usual symbols of a dipole and a polarisability, which add up over distant molecules."""
PER_SOMETHING = re.compile(r"per.?atom|/|gap|homo|lumo|fermi|hull|stress", re.IGNORECASE)


class FieldOptions(Options):
    """A name, or a name with its options, as in `- vel: {type: vector}`."""

    name: str
    unit: str | None = None
    type: FieldType | None = None
    irreps: str | None = None
    per_point: bool | None = None
    """Needed only where an array's shape could be read both ways."""
    missing: Number | None = None
    """A number that stands for no value, such as -9999."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value if isinstance(value, cls) else {"name": value}
        if len(value) == 1:
            [(name, options)] = value.items()
            if isinstance(options, dict | None):
                return {"name": name} | (options or {})
            if name != "name" and options in get_args(FieldType):
                return {"name": name, "type": options}
        return value

    @field_validator("irreps")
    @classmethod
    def _normalise(cls, text: str | None) -> str | None:
        if text is not None and not (terms := [term for term in parse_terms(text) if term[0]]):
            raise ValueError("has no channels")
        return text and " + ".join(f"{count}x{irrep}" for count, irrep in terms)

    @model_validator(mode="after")
    def _has_one_type(self) -> "FieldOptions":
        if self.irreps and self.type:
            raise ValueError("has both 'type' and 'irreps'; keep one")
        return self

    @property
    def stated_type(self) -> FieldType | None:
        return self.type


class TargetOptions(FieldOptions):
    """A name, or a name with its options, as in `- energy: {unit: eV}`."""

    extensive: bool | None = None
    task: Task | None = None
    outliers: Literal["refuse", "keep"] = "refuse"

    @model_validator(mode="after")
    def _task_suits_type(self) -> "TargetOptions":
        if (
            self.task
            and (self.type or self.irreps)
            and (self.type == "class") != (self.task == "classification")
        ):
            raise ValueError(f"has 'task: {self.task}', which its type contradicts; remove 'task'")
        return self

    @property
    def stated_type(self) -> FieldType | None:
        return "class" if self.task == "classification" else self.type


def _as_list(value: Any) -> Any:
    if value is None:  # Every item is commented out.
        return []
    if isinstance(value, dict) and not isinstance(value.get("name"), str):
        return [{name: options} for name, options in value.items()]
    return [value] if isinstance(value, str | dict) else value


def _refuse_repeats(fields: list[FieldOptions]) -> list[FieldOptions]:
    refuse_repeats([each.name for each in fields])
    return fields


Inputs = Annotated[list[FieldOptions], AfterValidator(_refuse_repeats), BeforeValidator(_as_list)]
Targets = Annotated[
    list[TargetOptions],
    pydantic.Field(min_length=1),
    AfterValidator(_refuse_repeats),
    BeforeValidator(_as_list),
]


def interpret(
    field: Field, values: NDArray[Any], asked: FieldOptions, structures: Structures
) -> tuple[Field, Labels]:
    """Numbers mean a quantity and text classes. A gap becomes NaN, or `NO_CLASS`."""
    field = replace(field, **asked.model_dump(include={"unit", "extensive"}, exclude_none=True))
    if asked.stated_type or asked.irreps:
        field = replace(field, type=asked.stated_type, irreps=asked.irreps or "")
    field, values = placed(field, values, structures, per_point=asked.per_point)
    field = typed(field, structures)
    numeric = (
        field.type not in (None, "class")
        or field.irreps
        or getattr(asked, "task", None) == "regression"
    )
    classes = field.type == "class" or not (numeric or (not field.classes and are_numbers(values)))
    field = replace(field, type=None) if field.type in ("scalar", "class") else field
    if field.classes:
        if classes:
            return field, values
        field, values = replace(field, classes=()), np.array(field.classes)[values]
    numbers = (
        to_numbers(values.ravel()).reshape(values.shape)
        if asked.missing is not None or not classes
        else values
    )
    absent = np.zeros(values.shape, bool) if asked.missing is None else numbers == asked.missing
    if classes:
        return _as_classes(
            field, np.where(absent, "", to_text(values)), learnt=isinstance(asked, TargetOptions)
        )
    numbers = np.where(absent, np.nan, numbers)
    return field, field.flattened(numbers) if field.shape else numbers


def _as_classes(field: Field, text: NDArray[np.str_], *, learnt: bool) -> tuple[Field, Labels]:
    names, numbers = np.unique(text, return_inverse=True)
    given = ~np.isin(np.strings.lower(names), CLASS_GAPS)
    # `Chair` and `chair` are one class, but the element Co and the molecule CO are two.
    folded = np.where(np.strings.str_len(names) > 2, np.strings.lower(names), names)
    _, firsts, indices = np.unique(folded[given], return_index=True, return_inverse=True)
    classes, count = tuple(names[given][firsts].tolist()), given[numbers].sum()
    if len(classes) > (min(MOST_CLASSES, max(count // 2, 2)) if learnt else MOST_CLASSES):
        raise InputError(
            f"has {len(classes):,} different values in {count:,} "
            f"{'points' if field.per_point else 'structures'}, such as "
            f"'{classes[0][:40]}', which are too many for classes; "
            + ("remove 'type: class'" if are_numbers(text) else "write plain numbers, with no unit")
        )
    labels = np.full(len(names), NO_CLASS)
    labels[given] = indices
    return replace(field, classes=classes or ("",)), labels[numbers]


def looks_extensive(target: Field, structures: Structures, labels: Labels) -> bool | None:
    """By whether atom counts explain it better than their fractions, or else by its name.

    None where all the structures are of one size, and the name does not say.
    """
    if target.classes or target.per_point or target.type == "position" or structures.is_cloud:
        return False
    intensive_name = PER_SOMETHING.search(target.name)
    summed_name = SUMMED.search(target.name) or OF_MOLECULES.search(target.name)
    if summed_name and not (intensive_name or target.is_invariant):
        return True
    if not np.ptp(structures.sizes):
        named = ENERGY.search(target.name) or SUMMED.search(target.name)
        return False if intensive_name else bool(named) or None
    amounts = np.linalg.norm(labels, axis=1) if labels.ndim > 1 else labels
    elements = tuple(sorted(structures.present))
    by_counts, by_fractions = (
        Scaling.fit(Field("", extensive=kind), structures, amounts, elements=elements).spread
        for kind in (True, False)
    )
    return by_counts < (BEYOND_DOUBT if intensive_name else CLEARLY_BETTER) * by_fractions
