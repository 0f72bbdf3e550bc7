"""A spec that suits the user's data, for `symsel init --from`."""

import json
import math
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from symsel.core.errors import InputError
from symsel.core.fields import Target
from symsel.core.prose import first_few, plural, printable, split_sizes
from symsel.core.structures import Structures
from symsel.data.problem import Problem
from symsel.data.remarks import name_elements
from symsel.spec.document import read_value
from symsel.spec.inference import SMALL, Values, guess_split, guess_targets
from symsel.spec.loading import dataset_from, spec_from
from symsel.spec.schema import DEFAULT_CRITERIA

STEPS = 1_000
ATOMS_IN_A_BATCH = 1_200


def draft_spec(path: Path, *, labels: Path | None = None, target: str | None = None) -> str:
    source: Values = {"path": str(path.absolute())}
    source |= {"labels": str(labels.absolute())} if labels else {}
    contents = dataset_from(source).contents
    found = f"{path}: {_describe(contents.structures)}"
    try:
        dataset = source | guess_targets(contents, target) | guess_split(contents)
        first = spec_from({"dataset": dataset})
    except InputError as error:
        reason = re.sub(r"spec: dataset\.\S+ |\d+ errors in the spec\n  ", "", str(error))
        raise InputError(f"{found}, but no spec can use that: {reason.splitlines()[0]}") from error
    problems = list(first.dataset.problems().values())
    stem = next((p for p in reversed(path.absolute().parts) if "*" not in p), "").partition(".")[0]
    lines = [
        *_comment(found),
        *_comment(f"Its keys: {first_few(contents.keys)}."),
        *(line for note in contents.notes for line in _comment(note)),
        f"name: {_yaml(re.sub(r'[^A-Za-z0-9_-]+', '-', stem).strip('-')[:60] or 'mine')}",
        *_dataset_lines(dataset, problems),
        *_model_lines(problems[0], first.family.describe(problems[0].shape)),
        *_training_lines(problems[0], len(contents.structures)),
        f"criteria: [{', '.join(DEFAULT_CRITERIA)}]",
    ]
    return "\n".join(lines) + "\n"


def _describe(structures: Structures) -> str:
    smallest, largest = structures.sizes.min(), structures.sizes.max()
    sizes = f"{smallest:,}" + (f" to {largest:,}" if largest > smallest else "")
    if structures.is_cloud:
        return f"{plural(len(structures), 'shape')} of {sizes} points"
    periodic = 0 if structures.cells is None else structures.cells.any(axis=(1, 2)).sum()
    elements = name_elements(sorted(structures.present))
    described = f"{plural(len(structures), 'structure')} of {sizes} atoms ({elements})"
    return f"{described}, {periodic or 'none'} periodic"


def _dataset_lines(dataset: Values, problems: list[Problem]) -> Iterator[str]:
    yield "dataset:"
    for key in ("path", "labels", "skip_unlabelled"):
        if key in dataset:
            yield f"  {key}: {_yaml(dataset[key])}"
    yield _remarked("  targets:", "one model for each")
    for asked, problem in zip(dataset["targets"], problems, strict=True):
        yield _target_line(problem.target, asked, problem.shape.is_cloud)
    split, sizes = dataset.get("split", {}), split_sizes(problems[0].labels)
    why = "; it looks like a trajectory" if "blocks" in split else ""
    yield _remarked(f"  split: {_yaml(split | {'seed': 42})}", sizes + why)


def _target_line(target: Target, asked: Values, is_cloud: bool) -> str:
    options = {key: value for key, value in asked.items() if key != "name"}
    remark = f"{len(target.classes)} classes"
    if not target.classes:
        options |= {"unit": target.unit} | (
            {} if is_cloud else {"extensive": bool(target.extensive)}
        )
        kind = "a sum over atoms" if target.extensive else "a mean over atoms"
        remark = "; ".join([kind] * (not is_cloud) + ["fill in the unit"] * (not target.unit))
    entry = f"{_yaml(target.name)}: {_yaml(options)}" if options else _yaml(target.name)
    return _remarked(f"    - {entry}", remark)


def _model_lines(problem: Problem, neighbours: str) -> Iterator[str]:
    if problem.shape.is_cloud:
        yield _remarked("group: SO3", "rotations; O3 adds mirror images")
        yield from ("model:", "  family: irreps", "  irreps: 32x0e + 16x1o + 8x2e", "  radial: 4")
        yield _remarked("  layers: 3", neighbours)
    else:
        yield _remarked("group: O3", "SO3 if a target changes under a mirror")
        yield from ("model:", "  family: irreps", "  irreps: 32x0e + 32x1o", "  layers: 3")
        yield _remarked(f"  cutoff: {problem.shape.spacing.cutoff:g}", neighbours.split(", ")[-1])
    yield "variants: [invariant, equivariant, augment, plain]"


def _training_lines(problem: Problem, total: int) -> Iterator[str]:
    examples, shape = len(problem.labels["train"]), problem.shape
    fitting = 32 if shape.is_cloud else ATOMS_IN_A_BATCH / shape.mean_size
    batch = 2 ** round(math.log2(max(min(32, fitting, examples / 4), 1)))
    epochs = min(max(10 * round(STEPS * batch / examples / 10), 20), 100)
    yield f"training: {{epochs: {epochs}, batch_size: {batch}}}"
    if total < SMALL:
        yield _remarked("seeds: [0, 1, 2]", "with little data, one seed's luck could decide")
    else:
        yield _remarked("seeds: [0]", "with more, ties allow for the luck of a seed")


def _yaml(value: Any) -> str:
    """Quoted only where YAML would read it as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    simple = isinstance(value, str) and re.fullmatch(r"[\w/][\w/.-]*", value)
    if simple and read_value(value) == value:
        return str(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())


def _remarked(line: str, remark: str) -> str:
    return f"{line:<40}  # {printable(remark)}" if remark else line


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 98, initial_indent="# ", subsequent_indent="# ")
