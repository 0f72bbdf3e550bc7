"""What `--dry-run` and `symsel plugins` print."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from importlib.metadata import EntryPoint
from typing import Any

from tabulate import tabulate

from symsel.errors import InputError
from symsel.plugins import CRITERIA, DATASETS, FAMILIES, Registry, package_of
from symsel.report.terminal import WIDTH
from symsel.runner.backlog import Step, trains
from symsel.spec.plan import Plan, Run


def list_runs(plan: Plan, missing: Mapping[str, list[Step]]) -> str:
    def state(run: Run) -> str:
        if run.id not in missing:
            return "done"
        steps = missing[run.id]
        return (
            "to train" if trains(steps) else "to score: " + ", ".join(step.name for step in steps)
        )

    rows = [
        [run.target, run.model, run.seed, f"{run.parameters:,}", state(run), run.id]
        for run in plan.runs
    ]
    return tabulate(
        rows,
        ["target", "model", "seed", "parameters", "state", "run"],
        disable_numparse=True,
        colalign=["left", "left", "right", "right"],
    )


def list_plugins() -> str:
    kinds: dict[str, Registry[Any]] = {
        "Criteria": CRITERIA,
        "Data sets": DATASETS,
        "Families": FAMILIES,
    }
    sections = (
        "\n".join([title, *(line for entry in kind.installed() for line in _describe(kind, entry))])
        for title, kind in kinds.items()
    )
    return "\n\n".join(sections)


def _describe(kind: Registry[Any], entry: EntryPoint) -> Iterator[str]:
    yield f"  {entry.name} ({package_of(entry)})"
    try:
        plugin = kind.load(entry)
    except InputError as error:
        yield _indent(str(error))
        return
    if plugin.__doc__:
        yield _indent(plugin.__doc__.strip().splitlines()[0])
    options = [
        f"{name}: "
        + (
            "required"
            if field.is_required()
            else json.dumps(field.get_default(call_default_factory=True), default=_plain)
        )
        for name, field in plugin.model_fields.items()
        if name not in ("name", "family")
    ]
    yield from (_indent(f"  {option}") for option in options)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _indent(text: str) -> str:
    return textwrap.fill(text, WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)
