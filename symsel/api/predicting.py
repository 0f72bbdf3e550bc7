"""A study's predictions for new structures, beside whatever else is known of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from symsel.api.predictor import load_model
from symsel.api.result import Result
from symsel.api.stored import Location
from symsel.core.errors import InputError
from symsel.core.fields import Field
from symsel.data.contents import Contents
from symsel.data.field_types import usual_type
from symsel.data.predictions.sheets import PREDICTED
from symsel.report.structure_files import as_csv, as_extended_xyz
from symsel.store import Study


def predict(
    study: Location | Result,
    structures: Any,
    *,
    model: str | None = None,
    target: str | None = None,
    module: Any = None,
) -> Contents:
    """The structures and their keys, with a key `predicted_<target>` for each of the targets.

    By default those are all the study's targets, each by its recommended model.

    >>> symsel.predict("runs/quick", "new.xyz")["predicted_mu"]  # doctest: +SKIP
    """
    folder = study.folder if isinstance(study, Result) else Path(study)
    names = (
        [target]
        if target or not folder
        else [each.name for each in Study(folder).manifest().targets]
    )
    predictors = [load_model(study, model, target=name, module=module) for name in names]
    contents = predictors[0].read(structures)
    types = {each.target.name: each.target for each in predictors}
    labels = {
        _typed_like(field, types.get(field.name), contents.structures.planar): values
        for field, values in contents.labels.items()
    }
    notes = list(contents.notes)
    for predictor in predictors:
        field, values = predictor.target, predictor.predict(contents)
        name = PREDICTED + field.name
        if contents.target(name):
            raise InputError(f"the structures already have a key '{name}'; rename or remove it")
        labels[replace(field, name=name, classes=())] = (
            np.concatenate(list(values)) if field.per_point else np.asarray(values)
        )
        notes.append(
            f"{name} is from {predictor.name}" + (field.unit and f", in {field.unit}") + "."
        )
    return replace(contents, labels=labels, notes=notes)


def as_text(predicted: Contents, form: Literal["xyz", "csv"]) -> str:
    per_point = any(
        field.per_point and field.name.startswith(PREDICTED) for field in predicted.labels
    )
    return as_extended_xyz(predicted) if form == "xyz" else as_csv(predicted, per_point=per_point)


def _typed_like(field: Field, target: Field | None, planar: bool) -> Field:
    """So that a label's columns are named as its prediction's are."""
    return replace(field, type=target.type if target else usual_type(field, planar=planar))
