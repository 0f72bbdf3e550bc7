"""The `model`, `training` and `models` sections of a spec."""

from collections.abc import Sequence
from typing import Any

from symsel.core.errors import InputError, find_name, suggest
from symsel.core.options import Key
from symsel.core.prose import listing
from symsel.data.problem import DataShape
from symsel.execution.specification import ModelEntry
from symsel.models.family import VARIANTS, Family, Treatment
from symsel.models.modules.family import ModuleFamily
from symsel.spec.document import Document
from symsel.spec.plugins import FAMILIES
from symsel.spec.schema import DEFAULT_FAMILY, LONGEST_MODEL_NAME, ModelSettings
from symsel.spec.validation import validate
from symsel.symmetry.groups import Group
from symsel.training.recipe import Recipe


def read_family(values: Any, key: Key, document: Document) -> Family | None:
    if not isinstance(values, dict | None):
        document.add_error(key, "should be a mapping of keys to values")
        return None
    values = {"family": DEFAULT_FAMILY} | (values or {})
    values["family"] = str(values["family"]).lower()
    try:
        schema = FAMILIES.find(values["family"])
    except InputError as error:
        document.add_error((*key, "family"), str(error))
        return None
    return validate(schema, values, key, document)


def read_recipe(values: Any, family: Family | None, key: Key, document: Document) -> Recipe | None:
    if family and isinstance(values, dict | None):
        values = {**family.recipe_defaults, **(values or {})}
    return validate(Recipe, values, key, document)


def read_models(
    groups: Sequence[Group], variants: Sequence[str], document: Document
) -> dict[str, ModelEntry]:
    """Each starts from the spec's own `group` and `training`, and `model` if of that family."""
    section, models = document.values.get("models"), {}
    if section is not None and not (section and isinstance(section, dict)):
        example = "{small: {variant: equivariant, layers: 2}}"
        document.add_error(("models",), f"should give each model a name, as in {example}")
        return {}
    for name, values in (section or {}).items():
        key = ("models", name)
        values = {"module": values} if isinstance(values, str) else values
        if not (0 < len(name.strip()) <= LONGEST_MODEL_NAME and name.isprintable()) or "/" in name:
            document.add_error(key, f"a name has 1 to {LONGEST_MODEL_NAME} characters, and no '/'")
        elif name in variants:
            document.add_error(key, "is among the variants too; give it another name")
        elif not isinstance(values, dict | None):
            document.add_error(key, "should be a mapping of keys to values")
        elif entry := _entry(name, values or {}, tuple(groups), document):
            models[name] = entry
    return models


def in_plane(groups: Sequence[Group], key: Key, document: Document) -> tuple[Group, ...]:
    """What the groups mean for 2D data."""
    planar = []
    for group in groups:
        try:
            planar.append(group.in_plane())
        except ValueError as error:
            # A model that takes the spec's own groups shares their error.
            if not any(problem.endswith(str(error)) for _, problem in document.errors):
                document.add_error(key, str(error))
    return tuple(dict.fromkeys(planar))


def check_family(
    family: Family,
    variants: Sequence[Treatment],
    groups: Sequence[Group],
    shapes: Sequence[DataShape],
    key: Key,
    document: Document,
) -> None:
    """That it works with these groups and, if it is known, each target's data."""
    shape = shapes[0] if shapes else None
    supported = [g for g in groups if all(family.supports(g, each) for each in variants)]
    if others := [group for group in groups if group not in supported]:
        where = ("group", groups.index(others[0])) if key == ("model",) else (*key, "group")
        document.add_error(where, _unsupported(family, others))
    if shape and shape.periodic and not family.takes_cells:
        document.add_error((*key, "family"), "cannot take periodic structures, as these are")
    if any(each.has_fields for each in shapes) and not family.takes_fields:
        problem = "takes no inputs, and gives only scalars or classes for each structure"
        document.add_error((*key, "family"), problem)
    for inner, problem in family.errors(supported, shape):
        document.add_error((*key, *inner), problem)


def _unsupported(family: Family, groups: Sequence[Group]) -> str:
    names = listing([group.name for group in groups])
    finite = [group.is_finite for group in groups]
    if not (all(finite) and family.finite_variants):
        fix = "; finite groups need 'family: irreps'" * any(finite)
        return f"the {family.family} family supports {listing(family.groups)}, not {names}{fix}"
    lacking = listing([each for each in VARIANTS if each not in family.finite_variants])
    return (
        f"the {family.family} family has no {lacking} variants under finite groups ({names}); "
        f"use 'family: irreps', or 'variants: [{', '.join(family.finite_variants)}]'"
    )


def _entry(
    name: str, values: dict[str, Any], groups: tuple[Group, ...], document: Document
) -> ModelEntry | None:
    key, own = ("models", name), ModelSettings.model_fields
    given = {option: value for option, value in values.items() if option in own}
    settings = validate(ModelSettings, given, key, document) or ModelSettings()
    options = {option: value for option, value in values.items() if option not in own}
    if "module" in options:
        if settings.variant:
            document.add_error((*key, "variant"), "is for families; a module takes 'symmetry'")
        family: Family | None = validate(ModuleFamily, options, key, document)
    else:
        family = _family_of_entry(options, key, document)
    training = settings.training
    if isinstance(training, dict | None):
        training = _mapping(document.values.get("training")) | (training or {})
    recipe = read_recipe(training, family, (*key, "training"), document)
    named = settings.variant or next((each for each in VARIANTS if each == name), "equivariant")
    variant = family.treatment if isinstance(family, ModuleFamily) else named
    chosen = tuple(settings.group or groups)
    return ModelEntry(family, variant, chosen, recipe) if family and recipe else None


def _family_of_entry(options: dict[str, Any], key: Key, document: Document) -> Family | None:
    own, common = (
        ModelSettings.model_fields,
        {"family": DEFAULT_FAMILY} | _mapping(document.values.get("model")),
    )
    if str(options.get("family", common["family"])).lower() == str(common["family"]).lower():
        options = common | options
    for option in [each for each in options if each not in common]:
        if find_name(option.removesuffix("s"), own):  # As the top level spells it.
            document.add_error((*key, option), f"unknown key; {suggest(option, own)}")
            del options[option]
    return read_family(options, key, document)


def _mapping(values: Any) -> dict[str, Any]:
    return values if isinstance(values, dict) else {}
