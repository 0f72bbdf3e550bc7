"""Making sure that stored weights meet the code that trained them."""

import warnings
from typing import Any

from pydantic import ValidationError

from symsel.core.digests import code_digest, edited_since_import, is_built_in
from symsel.core.errors import InputError
from symsel.models.family import Family
from symsel.models.modules.family import ModuleFamily
from symsel.models.modules.given import PREFIX, reference_to
from symsel.spec.plugins import FAMILIES
from symsel.store.records import TrainingRecord


def family_of(training: TrainingRecord, module: Any = None) -> Family:
    """`module` is where a user's module is now: its class, or `file.py:Class`."""
    design = training.design
    if design.family["family"] == "module":
        return _module(training, module)
    if module is not None:
        raise InputError(f"{training.model} is no module of your own; leave out 'module'")
    schema = FAMILIES.find(design.family["family"])
    family, model = f"the {design.family['family']} family", training.model
    if schema.version != design.family_version:
        versions = ", ".join(f"{name} {version}" for name, version in training.versions.items())
        changed = f"{family} has changed since {model} was trained"
        raise InputError(f"{changed}; load it with {versions}, or run its spec again")
    if design.family_code and design.family_code != code_digest(schema):
        changed = f"the code of {family} has changed since {model} was trained"
        raise InputError(f"{changed}; restore that code, or run its spec again")
    if edited_since_import(schema):
        raise InputError(f"the code of {family} has changed since it was imported; restart Python")
    if not (design.family_code or is_built_in(schema)):
        unknown = f"{model} was trained before studies recorded a plugin's code"
        warnings.warn(f"{unknown}; it predicts wrongly if {family} has changed since", stacklevel=3)
    return schema.model_validate(design.family)


def _module(training: TrainingRecord, given: Any) -> ModuleFamily:
    design, model = training.design, training.model
    stored = design.family["module"]
    in_python = stored.startswith(PREFIX)
    how = (
        f"module={stored.split(':')[1]} to symsel.load_model"
        if in_python
        else "module='FILE.py:CLASS' (or --module)"
    )
    if given is not None and callable(given) != in_python:
        raise InputError(
            f"{model} was trained from a {'class' if in_python else 'file'}; give {how}"
        )
    now = stored if given is None else reference_to(given) if in_python else str(given)
    try:
        family = ModuleFamily.model_validate(design.family | {"module": now})
    except ValidationError as error:
        problem = (
            "its class was given in Python" if in_python else error.errors()[0]["ctx"]["error"]
        )
        raise InputError(f"cannot find the code of {model} ({problem}); give {how}") from error
    if family.code() != design.family_code:
        changed = f"the code of {family.name} has changed since {model} was trained"
        raise InputError(f"{changed}; restore that code, or run its spec again")
    return family
