"""A spec that suits the user's data, for `symsel init --from`."""

import json
import math
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from symsel.core.errors import InputError
from symsel.core.prose import first_few, plural, printable, split_sizes
from symsel.core.splits import FEWEST_EXAMPLES, SPLITS
from symsel.core.structures import FIRST_TYPE, Structures
from symsel.data.contents import Contents
from symsel.data.files.dataset import Files
from symsel.data.problem import Problem
from symsel.data.remarks import name_elements
from symsel.spec.document import read_value
from symsel.spec.field_inference import Guess, Roles, guess_roles
from symsel.spec.inference import SMALL, Values, guess_groups, guess_paths, guess_split
from symsel.spec.loading import dataset_from, spec_from
from symsel.spec.schema import DEFAULT_CRITERIA

STEPS = 1_000
ATOMS_IN_A_BATCH = 1_200
MOST_OFFERED = 8
JOINING = ("labels", "id", "row_order")
REMARKS = {
    "row_order": "a guess: its rows are in the order of the structures",
    "skip_unlabelled": "some structures lack a target",
}


def draft_spec(path: Path, *, labels: Path | None = None, target: str | None = None) -> str:
    """The text of a spec, with every guess written out and other choices as comments."""
    source: Values = {"path": str(path.absolute())}
    source |= {"labels": str(labels.absolute())} if labels else {}
    files = _files(source)
    found = f"{path}: {_describe(files.contents.structures)}"
    try:
        if len(files.contents.structures) < (fewest := len(SPLITS) * FEWEST_EXAMPLES):
            raise InputError(
                f"a comparison needs at least {fewest}; give the folder that has them all"
            )
        if files.findings.split_error:
            raise files.findings.split_error
        source |= {key: value for key, value in files.findings.options.items() if key in JOINING}
        if paths := guess_paths(path.absolute(), files.findings.files):
            files = _files(source := source | {"path": paths})
        source["split"] = guess_split(files.contents, files.findings.split_key) | {"seed": 42}
        roles = _that_work(source, guess_roles(files.contents, target))
        first = spec_from({"dataset": _with_roles(source, roles)})
    except InputError as error:
        reason = re.sub(r"spec: dataset\.\S+ |\d+ errors in the spec\n  ", "", str(error))
        raise InputError(f"{found}, but no spec can use that: {reason.splitlines()[0]}") from error
    problems = list(first.dataset.problems().values())
    assert isinstance(first.dataset, Files)
    source |= first.dataset.findings.options
    # The lines below say what these notes would.
    notes = [note for note in first.dataset.notes() if not re.search("'inputs'|'extensive:", note)]
    stem = next((p for p in reversed(path.absolute().parts) if "*" not in p), "").partition(".")[0]
    lines = [
        *_comment(found),
        *_key_lines(files.contents),
        *(line for note in notes for line in _comment(note)),
        f"name: {_yaml(re.sub(r'[^A-Za-z0-9_-]+', '-', stem).strip('-')[:60] or 'mine')}",
        *_dataset_lines(_with_roles(source, roles), roles, problems),
        *_model_lines(problems, first.family.describe(problems[0].shape)),
        *_training_lines(problems[0], len(files.contents.structures)),
        f"criteria: {_yaml(list(DEFAULT_CRITERIA))}",
    ]
    return "\n".join(lines) + "\n"


def _files(values: Values) -> Files:
    files = dataset_from(values)
    assert isinstance(files, Files)
    return files


def _with_roles(source: Values, roles: Roles) -> Values:
    gaps = any(each.is_skippable and not each.field.per_point for each in roles.targets)
    return (
        source
        | ({"skip_unlabelled": True} if gaps else {})
        | {"inputs": [each.entry for each in roles.inputs]}
        | {"targets": [each.entry for each in roles.targets]}
    )


def _that_work(source: Values, roles: Roles) -> Roles:
    """A target that is refused becomes a comment, so long as another is left."""
    if len(roles.targets) == 1:
        return roles
    errors = {
        key[1]: why
        for key, why in _files(_with_roles(source, roles)).errors()
        if key[0] == "targets" and key[1:]
    }
    working = [each for place, each in enumerate(roles.targets) if place not in errors]
    refused = [
        replace(each, remark=errors[place])
        for place, each in enumerate(roles.targets)
        if place in errors
    ]
    return (
        replace(roles, targets=working, other_targets=[*refused, *roles.other_targets])
        if working
        else roles
    )


def _describe(structures: Structures) -> str:
    smallest, largest = structures.sizes.min(), structures.sizes.max()
    sizes = f"{smallest:,}" + (f" to {largest:,}" if largest > smallest else "")
    if structures.is_cloud:
        return f"{plural(len(structures), 'shape')} of {sizes} points"
    periodic = 0 if structures.cells is None else structures.cells.any(axis=(1, 2)).sum()
    kind = "points" if min(structures.present) >= FIRST_TYPE else "atoms"
    elements = name_elements(sorted(structures.present))
    described = f"{plural(len(structures), 'structure')} of {sizes} {kind} ({elements})"
    return f"{described}, {periodic or 'none'} periodic"


def _key_lines(contents: Contents) -> Iterator[str]:
    if columns := [key.name for key in contents.columns]:
        yield from _comment(f"One value per structure: {first_few(columns, 100)}.")
    for key, values in contents.labels.items():
        if key not in contents.columns:
            shape = " × ".join(map(str, values.shape[1:]))
            amount = f"{shape} numbers" if shape else "One value"
            yield from _comment(
                f"{amount} per {'point' if key.per_point else 'structure'}: {key.name}."
            )
    for name, why in contents.misfits.items():
        yield from _comment(f"Not usable: {name} {why}.")


def _dataset_lines(dataset: Values, roles: Roles, problems: list[Problem]) -> Iterator[str]:
    yield "dataset:"
    yield from _block("path", dataset["path"], "  ")
    for key in (
        key for key in (*JOINING, "points", "rescale", "skip_unlabelled") if key in dataset
    ):
        yield _remarked(f"  {key}: {_yaml(dataset[key])}", REMARKS.get(key, ""))
    if roles.inputs or roles.other_inputs:
        yield _remarked("  inputs:", "what the models see besides the points")
        yield from (_line(each, each.options, each.remark) for each in roles.inputs)
        yield from _offers(roles.other_inputs, len(roles.other_inputs))
    yield _remarked("  targets:", "one model for each")
    for guess, problem in zip(roles.targets, problems, strict=True):
        yield _target_line(guess, problem)
    yield from _offers(roles.other_targets, MOST_OFFERED)
    sizes = split_sizes(problems[0].structures)
    why = "; it looks like a trajectory" if "blocks" in dataset["split"] else ""
    yield _remarked(f"  split: {_yaml(dataset['split'])}", sizes + why)


def _target_line(guess: Guess, problem: Problem) -> str:
    target, options, remarks = problem.target, dict(guess.options), [guess.remark]
    if target.classes:
        options["type"] = "class"
        remarks.append(f"{len(target.classes)} classes")
    else:
        options["unit"] = target.unit
        pooled = not (problem.shape.is_cloud or target.per_point or target.type == "position")
        if pooled and target.extensive is not None:
            options["extensive"] = target.extensive
            remarks.append("a sum over atoms" if target.extensive else "a mean over atoms")
        remarks += ["fill in the unit"] * (not target.unit)
    return _line(guess, options, "; ".join(filter(None, remarks)))


def _offers(guesses: list[Guess], most: int) -> Iterator[str]:
    return (_line(each, each.options, each.remark, "# ") for each in guesses[:most])


def _line(guess: Guess, options: Values, remark: str, start: str = "") -> str:
    entry = f"{_yaml(guess.name)}: {_yaml(options)}" if options else _yaml(guess.name)
    return _remarked(f"    {start}- {entry}", remark)


def _model_lines(problems: list[Problem], neighbours: str) -> Iterator[str]:
    groups, why = max(map(guess_groups, problems), key=lambda guess: len(guess[0]))
    yield _remarked(f"group: {_yaml(groups if groups[1:] else groups[0])}", why)
    yield from ("model:", "  family: irreps")
    shape = problems[0].shape
    if shape.is_cloud:
        yield from ("  irreps: 32x0e + 16x1o + 8x2e", "  radial: 4")
        yield _remarked("  layers: 3", neighbours)
    else:
        tensors = any(problem.target.type == "tensor" for problem in problems)
        yield from (f"  irreps: 32x0e + {'16x1o + 8x2e' if tensors else '32x1o'}", "  layers: 3")
        yield _remarked(f"  cutoff: {shape.spacing.cutoff:g}", neighbours.split(", ")[-1])
    yield "variants: [invariant, equivariant, augment, plain]"


def _training_lines(problem: Problem, total: int) -> Iterator[str]:
    examples, shape = len(problem.structures["train"]), problem.shape
    fitting = 32 if shape.is_cloud else ATOMS_IN_A_BATCH / shape.mean_size
    batch = 2 ** round(math.log2(max(min(32, fitting, examples / 4), 1)))
    epochs = min(max(10 * round(STEPS * batch / examples / 10), 20), 100)
    yield f"training: {{epochs: {epochs}, batch_size: {batch}}}"
    if total < SMALL:
        yield _remarked("seeds: [0, 1, 2]", "with little data, one seed's luck could decide")
    else:
        yield _remarked("seeds: [0]", "with more, ties allow for the luck of a seed")


def _block(key: str, value: Any, indent: str) -> Iterator[str]:
    """With one path on each line."""
    yield f"{indent}{_yaml(key)}:" + (f" {_yaml(value)}" if isinstance(value, str) else "")
    if isinstance(value, list):
        yield from (f"{indent}  - {_yaml(item)}" for item in value)
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from _block(name, inner, indent + "  ")


def _yaml(value: Any) -> str:
    """Quoted only where YAML would read it as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    simple = isinstance(value, str) and re.fullmatch(r"[\w/][\w/.-]*", value)
    if simple and read_value(value) == value:
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _remarked(line: str, remark: str) -> str:
    return f"{line:<40}  # {printable(remark)}" if remark else line


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 98, initial_indent="# ", subsequent_indent="# ")
