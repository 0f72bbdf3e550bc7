"""What `--dry-run` and `symsel plugins` print."""

import json
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.metadata import EntryPoint
from typing import Any

from tabulate import tabulate

from symsel.core.errors import InputError
from symsel.core.prose import printable
from symsel.execution.plan import Plan
from symsel.execution.status import RunStatus
from symsel.execution.work import Step
from symsel.report.terminal import WIDTH
from symsel.spec.plugins import CRITERIA, DATASETS, FAMILIES, Registry, package_of
from symsel.training.trial import Trial


def list_runs(plan: Plan, missing: Mapping[str, list[Step]]) -> str:
    def state(run: Trial) -> str:
        if run.id not in missing:
            return "done"
        steps = missing[run.id]
        names = ", ".join(dict.fromkeys(step.name for step in steps))
        return "to train" if steps[0].trains else f"to score: {names}"

    sizes = {(run.target, run.train_size) for run in plan.runs}
    rows = [
        [
            _target(run.target, run.train_size, sizes),
            printable(run.model),
            run.seed,
            f"{run.parameters:,}" if run.parameters else "cannot be built",
            state(run),
            run.id,
        ]
        for run in plan.runs
    ]
    return tabulate(
        rows,
        ["target", "model", "seed", "parameters", "state", "run"],
        disable_numparse=True,
        colalign=["left", "left", "right", "right"],
    )


def _target(name: str, size: int | None, sizes: Collection[tuple[str, int | None]]) -> str:
    several = sum(target == name for target, _ in sizes) > 1
    return printable(name) + (f" ({size:,})" if several else "")


def list_statuses(statuses: Sequence[RunStatus]) -> str:
    sizes = {(status.run.target, status.run.train_size) for status in statuses}
    rows = [
        [
            printable(str(cell))
            for cell in (
                _target(s.run.target, s.run.train_size, sizes),
                s.run.model,
                s.run.seed,
                s.state,
                s.reason,
            )
        ]
        + [printable(str(s.log or ""))]
        for s in statuses
    ]
    table = tabulate(
        rows, ["target", "model", "seed", "state", "reason", "log"], disable_numparse=True
    )
    counts = Counter(status.state for status in statuses)
    return f"{table}\n\n" + ", ".join(f"{count:,} {state}" for state, count in counts.items())


def statuses_as_json(statuses: Sequence[RunStatus]) -> str:
    rows = [
        status.run.model_dump(include={"id", "target", "model", "seed", "train_size"})
        | {"state": status.state, "reason": status.reason, "log": status.log and str(status.log)}
        for status in statuses
    ]
    return json.dumps({"runs": rows}, indent=1)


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
