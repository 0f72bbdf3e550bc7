"""From a file and its overrides to a sound spec, or to all of its errors at once."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from symsel.core.errors import InputError, suggest
from symsel.core.options import Key
from symsel.criteria.interface import Criterion
from symsel.data.dataset import Dataset
from symsel.data.problem import DataShape
from symsel.execution.slurm.options import Slurm
from symsel.execution.specification import Spec
from symsel.spec.document import MOST_BYTES, Document, read_value, write_value
from symsel.spec.models import check_family, in_plane, read_family, read_models, read_recipe
from symsel.spec.plugins import CRITERIA, DATASETS, Plugin, Registry
from symsel.spec.schema import (
    DEFAULT_CRITERIA,
    ESSENTIAL_CRITERION,
    MOST_RUNS,
    OWN_FILES,
    SYMMETRY_CRITERION,
    TopLevel,
)
from symsel.spec.validation import validate
from symsel.symmetry.axes import Axis
from symsel.symmetry.groups import largest_group


def load_spec(path: Path, overrides: Iterable[str] = ()) -> Spec:
    try:
        with path.open("rb") as stream:
            document = Document.parse(stream.read(MOST_BYTES + 1), str(path), path.parent)
    except OSError as error:
        fix = "'symsel init > spec.yaml' writes one to start from"
        raise InputError(f"{path}: cannot read the spec ({error.strerror}); {fix}") from error
    return _interpret(document, overrides, usual_name=path.stem.strip("."))


def spec_from(values: Mapping[str, Any], overrides: Iterable[str] = ()) -> Spec:
    """From plain Python values. Paths are relative to the working folder."""
    return _interpret(Document.of(values, "spec"), overrides, usual_name="")


def dataset_from(values: Mapping[str, Any]) -> Dataset:
    """From a spec's `dataset` section alone. Nothing is read yet."""
    document = Document.of({"dataset": values}, "options")
    dataset = _dataset(document.values["dataset"], None, document)
    document.raise_errors()
    assert dataset is not None
    return dataset


def criteria_from(items: Sequence[object]) -> dict[str, Criterion]:
    """From a list as a spec has it. An item that is text may hold YAML, as `--criterion` does."""
    entries = [read_value(item) if isinstance(item, str) else item for item in items]
    document = Document.of({"criteria": entries}, "criteria")
    criteria = _criteria(document.values["criteria"], document)
    if document.errors:
        raise InputError(re.sub(r"^criteria\[\d+\](: |\.)", "", document.errors[0][1]))
    return criteria


def installed_criteria() -> tuple[dict[str, Criterion], list[str]]:
    """Each with its default options, and notes on those that cannot be made so."""
    criteria, notes = {}, []
    for name in dict.fromkeys([*DEFAULT_CRITERIA, *(entry.name for entry in CRITERIA.installed())]):
        try:
            criteria[name] = criteria_from([name])[name.lower()]
        except InputError as error:
            notes.append(f"'{name}' is left out: {error}.")
    return criteria, notes


def slurm_overrides(flags: Iterable[str]) -> Iterator[str]:
    """From `--slurm KEY=VALUE`, whose values are the shell's or Slurm's text and not YAML."""
    lines = []
    for key, equals, value in (flag.partition("=") for flag in flags):
        if key == "setup":
            lines.append(value)
        else:
            yield f"slurm.{key}={write_value(value) if equals else 'true'}"
    if lines:
        yield f"slurm.setup={write_value(lines)}"


def _interpret(document: Document, overrides: Iterable[str], *, usual_name: str) -> Spec:
    # Both before and after, so that an override adds to a section and may be a short form too.
    _expand_short_forms(document.values)
    for assignment in overrides:
        document.override(assignment)
        _expand_short_forms(document.values)

    values = document.values
    top = validate(TopLevel, values, (), document) or TopLevel()
    groups = tuple(top.group)
    dataset = _dataset(values.get("dataset"), top.axis, document)
    family = read_family(values.get("model"), ("model",), document)
    recipe = read_recipe(values.get("training"), family, ("training",), document)
    alone = values.get("models") is not None and "variants" not in values
    variants = () if alone else tuple(top.variants)
    # An error in what all the models start from is reported once.
    sound = not any(problem.startswith(("model", "training")) for _, problem in document.errors)
    models = read_models(groups, variants, document) if sound else {}
    criteria = _criteria(values["criteria"], document)
    if not all(entry.family.has_variants for entry in models.values()):
        # Nobody has vouched for a module's symmetry, so it is measured.
        criteria.setdefault(SYMMETRY_CRITERION, CRITERIA.find(SYMMETRY_CRITERION)())
    slurm = validate(Slurm, values.get("slurm"), ("slurm",), document) or Slurm()
    for key, problem in slurm.errors():
        document.add_error(("slurm", *key), problem)
    targets = len(dataset.targets or [None]) if dataset else 1
    sizes = len(dataset.split.train or [None]) if dataset else 1
    count = len(groups) * len(variants) + sum(len(entry.groups) for entry in models.values())
    if (runs := targets * sizes * count * len(top.seeds)) > MOST_RUNS:
        document.add_error(
            ("seeds",), f"the spec comes to {runs:,} runs; the limit is {MOST_RUNS:,}"
        )
    # A download is work, so it waits until the spec is known to be sound.
    readable = dataset and (dataset.is_at_hand() or not document.errors)
    shapes = _check_data(dataset, document) if dataset and readable else []
    if shapes and shapes[0].planar:
        groups = in_plane(groups, ("group",), document)
        models = {
            name: replace(entry, groups=in_plane(entry.groups, ("models", name, "group"), document))
            for name, entry in models.items()
        }
    if family and variants:
        check_family(family, variants, groups, shapes, ("model",), document)
    for name, entry in models.items():
        check_family(
            entry.family, [entry.variant], entry.groups, shapes, ("models", name), document
        )
    document.raise_errors()
    assert dataset is not None and family is not None and recipe is not None  # noqa: PT018
    up = dataset.summary.up
    return Spec(
        top.name or usual_name or dataset.name,
        dataset,
        tuple(group.about(up) for group in groups),
        family,
        variants,
        recipe,
        tuple(top.seeds),
        top.draws,
        {
            name: c.with_group(largest_group(groups), dataset.summary.up)
            for name, c in criteria.items()
        },
        slurm,
        {
            name: replace(entry, groups=tuple(group.about(up) for group in entry.groups))
            for name, entry in models.items()
        },
    )


def _expand_short_forms(values: dict[str, Any]) -> None:
    if isinstance(dataset := values.get("dataset"), str):
        values["dataset"] = {"path" if set("./\\*") & set(dataset) else "name": dataset}
    if isinstance(values.get("model"), str):
        values["model"] = {"family": values["model"]}
    if values.get("criteria") is None:
        values["criteria"] = list(DEFAULT_CRITERIA)
    elif isinstance(values["criteria"], str):
        values["criteria"] = [values["criteria"]]


def _dataset(values: Any, axis: Axis | None, document: Document) -> Dataset | None:
    if not (isinstance(values, dict) and (values.get("name") or values.get("path"))):
        names = ", ".join(entry.name for entry in DATASETS.installed())
        document.add_error(
            ("dataset", "name"), f"is required, or else 'path'; the data sets are {names}"
        )
        for key in values if isinstance(values, dict) else ():
            if key not in Dataset.model_fields:
                document.add_error(
                    ("dataset", key), f"unknown key; {suggest(key, Dataset.model_fields)}"
                )
        return None
    values = {"axis": axis} | values | {"name": str(values.get("name") or OWN_FILES).lower()}
    schema = _find(DATASETS, values["name"], ("dataset", "name"), document)
    known = len(document.errors)
    dataset = validate(schema, values, ("dataset",), document) if schema else None
    # Reading the user's files with defaults in place of invalid options would only add noise.
    return None if values["name"] == OWN_FILES and len(document.errors) > known else dataset


def _check_data(dataset: Dataset, document: Document) -> list[DataShape]:
    errors = list(dataset.errors())
    for key, problem in errors:
        document.add_error(("dataset", *key), problem)
    return [] if errors else [task.shape for task in dataset.summary.tasks.values()]


def _criteria(items: Any, document: Document) -> dict[str, Criterion]:
    if not isinstance(items, list):
        document.add_error(("criteria",), "should be a list, with '- ' before each criterion")
        return {}
    criteria: dict[str, Criterion] = {}
    for place, item in enumerate(items):
        key = ("criteria", place)
        entry = {item: None} if isinstance(item, str) else item
        if not (isinstance(entry, dict) and len(entry) == 1):
            example = "'- conformal: {alpha: 0.1}'"
            document.add_error(
                key, f"should be a name, or one name with its options, as in {example}"
            )
            continue
        [(name, options)] = entry.items()
        name = name.lower()
        if name in criteria:
            document.add_error(key, f"'{name}' is listed twice")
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
        document.add_error(key, str(error))
        return None
