"""Prediction files: named arrays, checked and given one shape."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from symsel.core.errors import suggest
from symsel.core.fields import Field
from symsel.core.irreps import Array
from symsel.core.numerals import to_text
from symsel.core.outcome import Head
from symsel.core.prose import first_few, plural
from symsel.core.splits import SPLITS, split_called
from symsel.data.field_types import is_symmetric, usual_type
from symsel.data.predictions.classes import class_name
from symsel.data.predictions.external import Predictions
from symsel.data.predictions.layout import typed
from symsel.data.predictions.split_arrays import Arrays, SplitArrays, distinct, numbers

TASKS = ("regression", "classification")
PARTS = (
    *("targets", "outputs", "probabilities", "ids", "groups", "features", "offset"),
    *("sizes", "structure_index", "point_index"),
)
KEYS = (
    *("task", "type", "irreps", "target", "unit", "class_names", "field", "hard"),
    *("head_weight", "head_bias", "head_equivariant", "parameters", "train_seconds"),
)


def predictions_from(
    given: Arrays, model: str, source: str, notes: Sequence[str] = ()
) -> Predictions:
    """Raises `ValueError`, for the caller to name the file."""
    arrays = {_usual_name(name): array for name, array in given.items()}
    target = _target(arrays)
    head = _head(arrays, target)
    stored = {
        name: SplitArrays(name, parts, target)
        for name in SPLITS
        if (parts := {p: arrays[key] for p in PARTS if (key := f"{name}_{p}") in arrays})
    }
    if not stored:
        raise ValueError(f"it has no test_targets or val_targets, only {first_few(list(given))}")
    hard = bool(np.any(arrays.get("hard", False)))
    splits = {name: each.split(head, hard=hard) for name, each in stored.items()}
    widths = {name: split.outputs.shape[1] for name, split in splits.items()}
    if len({*widths.values(), len(target.classes)} - {0}) > 1:
        counted = ", ".join(f"{width} in {name}" for name, width in widths.items())
        raise ValueError(
            f"the number of classes differs: {counted}, {len(target.classes)} class_names"
        )
    of_points = [name for name, split in splits.items() if split.structure_index is not None]
    if of_points and (others := [name for name in splits if name not in of_points]):
        raise ValueError(f"{of_points[0]} is per point, and {others[0]} not; add {others[0]}_sizes")
    if head and len(head.bias) == 1 and target.type == "class":
        # A lone logit has become two, of which the first is always zero.
        head = Head(np.pad(head.weight, [(1, 0), (0, 0)]), np.pad(head.bias, (1, 0)))
    if "field" not in arrays and target.width > 1 and not target.classes:
        labels = np.concatenate([split.targets for split in splits.values()])
        shape = next(iter(stored.values())).stored_targets.shape[1:]
        target = replace(target, shape=shape, symmetric=is_symmetric(target, labels))
    kind = None if target.type == "scalar" or target.classes else target.type
    target = replace(target, type=kind, per_point=bool(of_points))
    parameters, seconds = (
        _finite(arrays, key).sum().item() if key in arrays else None
        for key in ("parameters", "train_seconds")
    )
    notes = [*notes, *_unused(arrays, stored, source)]
    if missing := sum(int(np.sum(~each.labelled)) for each in stored.values()):
        rows = plural(missing, "point" if of_points else "example")
        notes.append(f"{rows} with no label {'are' if missing > 1 else 'is'} left out.")
    return Predictions(
        model,
        source,
        splits,
        head,
        target,
        parameters=int(parameters) if parameters else None,
        seconds=seconds,
        notes=tuple(notes),
        keeps_order="hard" in arrays and not hard,  # Only `Outcome.save` writes that.
    )


def text_of(arrays: Arrays, key: str) -> str:
    return "".join(to_text(arrays[key].ravel()[:1])).strip() if key in arrays else ""


def _usual_name(name: str) -> str:
    prefix, _, part = name.lower().partition("_")
    if not (split := split_called(prefix)):
        return name.lower()
    # Ignoring a mistyped `test_id` would match rows by their order instead.
    if part not in (*PARTS, "seconds") and get_close_matches(part, PARTS, cutoff=0.7):
        raise ValueError(f"'{name}' is no key of a prediction file; {suggest(part, PARTS)}")
    return f"{split}_{part}"


def _target(arrays: Arrays) -> Field:
    """As far as the file states it. Here classes have the type `class`, named or not."""
    try:
        saved = TypeAdapter(Field).validate_json(text_of(arrays, "field") or '{"name": ""}')
    except ValidationError as error:
        raise ValueError("'field' is not as Outcome.save writes it; remove it") from error
    names = to_text(arrays.get("class_names", np.array([])).ravel())
    distinct("class_names", np.array([class_name(name) for name in names.tolist()], dtype=str))
    name, unit = text_of(arrays, "target") or saved.name, text_of(arrays, "unit")
    target = replace(saved, name=name, unit=unit, classes=())
    target = typed(target, text_of(arrays, "type").lower(), text_of(arrays, "irreps"))
    if not (target.type or target.irreps or "field" in arrays):
        # A name such as forces says the type, whether a row is a structure or a padded one.
        shapes = (a.shape[n:] for key, a in arrays.items() if "_targets" in key for n in (1, 2))
        usual = (usual_type(replace(target, shape=shape)) for shape in shapes)
        target = replace(target, type=next(filter(None, usual), None))
    stated = target.type or target.irreps
    implied = "classification" if target.type == "class" else "regression" if stated else ""
    task = text_of(arrays, "task").lower() or implied
    if task not in TASKS:
        keys = first_few(list(arrays))
        raise ValueError(f"'task' should be {' or '.join(TASKS)}; the file has {keys}")
    if implied and task != implied:
        raise ValueError(f"the type '{stated}' is not for {task}; remove the task, or fix it")
    if task == "regression" and len(names):
        raise ValueError("a regression has no class_names; remove them, or fix the task")
    classes = tuple(names.tolist())
    return replace(target, type="class", classes=classes) if task == "classification" else target


def _head(arrays: Arrays, target: Field) -> Head | None:
    if "head_weight" not in arrays:
        return None
    weight = np.atleast_2d(_finite(arrays, "head_weight"))
    bias = _finite(arrays, "head_bias").ravel() if "head_bias" in arrays else np.zeros(len(weight))
    if weight.ndim != 2 or len(bias) != len(weight):
        shapes = f"head_weight has shape {weight.shape} and head_bias {bias.shape}"
        raise ValueError(f"{shapes}; they should be (outputs, features) and (outputs,)")
    equivariant = bool(np.any(arrays.get("head_equivariant", False)))
    return Head(
        target.flattened(weight.T).T, target.flattened(bias[None])[0], equivariant=equivariant
    )


def _unused(arrays: Arrays, stored: dict[Any, SplitArrays], source: str) -> list[str]:
    known = {*KEYS, *(f"{name}_{part}" for name in SPLITS for part in PARTS)}
    unused = [key for key in arrays if key not in known]
    for key in unused:
        split, values = stored.get(key.partition("_")[0]), arrays[key]
        all_differ = values.dtype.kind in "USiu" and len(np.unique(values)) == values.size > 1
        if split and "ids" not in split.parts and all_differ:
            raise ValueError(
                f"'{key}' looks like ids; call it {split.name}_ids, or remove it to match rows by "
                "their order"
            )
    return [f"Not used from {source}: {first_few(unused, 6)}."] if unused else []


def _finite(arrays: Arrays, key: str) -> Array:
    if not np.isfinite(array := numbers(key, arrays[key])).all():
        raise ValueError(f"{key} is not finite; fix or remove it")
    return array
