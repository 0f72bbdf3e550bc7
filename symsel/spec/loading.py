"""From a file and its overrides to a sound spec, or to all of its faults at once."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from symsel.criteria.interface import Criterion
from symsel.data.dataset import Dataset
from symsel.data.problem import DataShape
from symsel.errors import InputError, suggest
from symsel.groups import GROUPS, Axis, Group
from symsel.models.family import Family
from symsel.options import Key
from symsel.plugins import CRITERIA, DATASETS, FAMILIES, Plugin, Registry
from symsel.spec.document import MOST_BYTES, Document
from symsel.spec.schema import DEFAULT_CRITERIA, DEFAULT_FAMILY, ESSENTIAL_CRITERION, Spec, TopLevel
from symsel.spec.validation import validate
from symsel.training.recipe import Recipe


def load_spec(path: Path, overrides: Iterable[str] = ()) -> Spec:
    try:
        with path.open("rb") as stream:
            document = Document.parse(stream.read(MOST_BYTES + 1), str(path))
    except OSError as error:
        mend = "'symsel init > spec.yaml' writes one to start from"
        raise InputError(f"{path}: cannot read the spec ({error.strerror}); {mend}") from error
    # Both before and after, so that an override adds to a section and may be a short form too.
    _expand_short_forms(document.values)
    for assignment in overrides:
        document.override(assignment)
        _expand_short_forms(document.values)

    values = document.values
    top = validate(TopLevel, values, (), document) or TopLevel()
    groups = tuple(GROUPS[name] for name in top.group)
    dataset = _dataset(values.get("dataset"), top.axis, path.parent, document)
    family = _family(values.get("model"), groups, document)
    training = values.get("training")
    if family and isinstance(training, dict | None):
        training = {**family.recipe_defaults, **(training or {})}
    recipe = validate(Recipe, training, ("training",), document)
    criteria = _criteria(values["criteria"], document)
    # A download is work, so it waits until the spec is known to be sound.
    readable = dataset and (dataset.is_at_hand() or not document.faults)
    shape = _check_data(dataset, document) if dataset and readable else None
    if family:
        supported = [group for group in groups if group.name in family.groups]
        for key, problem in family.faults(supported, shape):
            document.fault(("model", *key), problem)
    document.raise_faults()
    assert dataset is not None and family is not None and recipe is not None  # noqa: PT018
    name = top.name or path.stem.strip(".") or dataset.name
    return Spec(
        name, dataset, groups, family, tuple(top.variants), recipe, tuple(top.seeds), criteria
    )


def _expand_short_forms(values: dict[str, Any]) -> None:
    for section, key in (("dataset", "name"), ("model", "family")):
        if isinstance(values.get(section), str):
            values[section] = {key: values[section]}
    if values.get("criteria") is None:
        values["criteria"] = list(DEFAULT_CRITERIA)
    elif isinstance(values["criteria"], str):
        values["criteria"] = [values["criteria"]]


def _dataset(values: Any, axis: Axis | None, folder: Path, document: Document) -> Dataset | None:
    if not (isinstance(values, dict) and values.get("name")):
        names = ", ".join(entry.name for entry in DATASETS.installed())
        document.fault(("dataset", "name"), f"is required; the installed data sets are {names}")
        for key in values if isinstance(values, dict) else ():
            if key not in Dataset.model_fields:
                document.fault(
                    ("dataset", key), f"unknown key; {suggest(key, Dataset.model_fields)}"
                )
        return None
    values = {"axis": axis} | values
    if isinstance(values.get("path"), str):
        values = values | {"path": (folder / Path(values["path"]).expanduser()).absolute()}
    schema = _find(DATASETS, values["name"], ("dataset", "name"), document)
    return validate(schema, values, ("dataset",), document) if schema else None


def _check_data(dataset: Dataset, document: Document) -> DataShape | None:
    faults = list(dataset.faults())
    for key, problem in faults:
        document.fault(("dataset", *key), problem)
    return None if faults else dataset.problem(dataset.targets[0]).shape


def _family(values: Any, groups: Sequence[Group], document: Document) -> Family | None:
    if not isinstance(values, dict | None):
        document.fault(("model",), "should be a mapping of keys to values")
        return None
    values = {"family": DEFAULT_FAMILY} | (values or {})
    schema = _find(FAMILIES, values["family"], ("model", "family"), document)
    if schema is None:
        return None
    for place, group in enumerate(groups):
        if group.name not in schema.groups:
            problem = f"the {values['family']} family supports {' and '.join(schema.groups)}"
            document.fault(("group", place), f"{problem}, not {group.name}")
    return validate(schema, values, ("model",), document)


def _criteria(items: Any, document: Document) -> dict[str, Criterion]:
    if not isinstance(items, list):
        document.fault(("criteria",), "should be a list, with '- ' before each criterion")
        return {}
    criteria: dict[str, Criterion] = {}
    for place, item in enumerate(items):
        key = ("criteria", place)
        entry = {item: None} if isinstance(item, str) else item
        if not (isinstance(entry, dict) and len(entry) == 1):
            example = "'- conformal: {alpha: 0.1}'"
            document.fault(key, f"should be a name, or one name with its options, as in {example}")
            continue
        [(name, options)] = entry.items()
        if name in criteria:
            document.fault(key, f"'{name}' is listed twice")
        schema = _find(CRITERIA, name, key, document)
        if schema and (criterion := validate(schema, options, (*key, name), document)):
            criteria[name] = criterion
    if ESSENTIAL_CRITERION in criteria:
        return criteria
    return {ESSENTIAL_CRITERION: CRITERIA.find(ESSENTIAL_CRITERION)(), **criteria}


def _find(kind: Registry[Plugin], name: Any, key: Key, document: Document) -> type[Plugin] | None:
    try:
        return kind.find(str(name))
    except InputError as error:
        document.fault(key, str(error))
        return None
