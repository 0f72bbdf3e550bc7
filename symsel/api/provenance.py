"""Making sure that stored weights meet the code that trained them."""

import warnings

from symsel.core.digests import code_digest, edited_since_import, is_built_in
from symsel.core.errors import InputError
from symsel.models.family import Family
from symsel.spec.plugins import FAMILIES
from symsel.store.records import TrainingRecord


def family_of(training: TrainingRecord) -> Family:
    design = training.design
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
