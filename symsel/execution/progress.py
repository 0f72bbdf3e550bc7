"""Progress on standard error: bars on a terminal, and a line for each run in a log."""

import time
from collections.abc import Mapping
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from symsel.core.prose import duration, printable, significant
from symsel.execution.backlog import Step, trains
from symsel.execution.plan import Plan

SCORING_WORK = 0.01
"""A run that only needs scoring, as a share of one that needs training."""
SECONDS_BETWEEN_LOG_LINES = 60


class Display:
    def __init__(self, plan: Plan, backlog: Mapping[str, list[Step]], console: Console) -> None:
        self._plan, self._console = plan, console
        self._training = {run for run, steps in backlog.items() if trains(steps)}
        self._work = {
            run: plan.cost(steps[0].run) * (1 if trains(steps) else SCORING_WORK)
            for run, steps in backlog.items()
        }
        self._shares = dict.fromkeys(backlog, 0.0)
        self._finished = 0
        self._reported: set[tuple[str, str]] = set()
        self._moving_since: float | None = None
        self._last_line = time.monotonic()
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=console,
            transient=True,
            refresh_per_second=4,
            disable=not console.is_terminal,
        )
        self._overall = self._bars.add_task("all runs", total=1, detail="starting")
        self._running: dict[str, TaskID] = {}

    def __enter__(self) -> "Display":
        self._bars.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._bars.stop()

    def running(self, step: Step, share_done: float) -> None:
        run = step.run
        if run.id not in self._running:
            self._running[run.id] = self._bars.add_task(self._plan.label(run), total=1, detail="")
        if step.criterion is None:
            self._shares[run.id] = share_done
            epochs = run.recipe.epochs
            detail = f"epoch {min(int(share_done * epochs) + 1, epochs)}/{epochs}"
        else:
            detail = f"scoring: {step.name}"
        # Starting the workers takes seconds that say nothing about the pace.
        if self._moving_since is None and self._shares[run.id]:
            self._moving_since = time.monotonic()
        self._bars.update(self._running[run.id], completed=self._shares[run.id], detail=detail)
        self._bars.update(self._overall, completed=self._share_done(), detail=self._time_left())
        quiet = time.monotonic() - self._last_line > SECONDS_BETWEEN_LOG_LINES
        if quiet and not self._console.is_terminal:
            self._say(f"{self._share_done():.0%} done", with_time_left=True)

    def finished(self, step: Step, failure: str | None, *, last: bool) -> None:
        run, folder = step.run, step.folder
        # A broken criterion fails alike on every run; the report counts them.
        if failure and not (step.criterion and (step.name, failure) in self._reported):
            self._reported.add((step.name, failure))
            what = f"criterion '{step.name}'" if step.criterion else "training"
            log = folder.failure_log(step.key)
            self._say(
                f"{what} failed on {self._plan.label(run)}: {failure} (see {log})", style="red"
            )
        if not last:
            return
        self._finished += 1
        self._shares[run.id] = 1
        if run.id in self._running:
            self._bars.remove_task(self._running.pop(run.id))
        if run.id in self._training and (record := folder.training()):
            target, last_error = self._plan.tasks[run.target].target, record.val_error[-1]
            error = (
                f"accuracy {1 - last_error:.1%}"
                if target.classes
                else f"mae {significant(last_error)} {target.unit}".strip()
            )
            count = f"[{self._finished}/{len(self._work)}]"
            line = f"{count} {self._plan.label(run)}: val {error} in {duration(record.seconds)}"
            self._say(line, with_time_left=not self._console.is_terminal)

    def remark(self, step: Step, text: str) -> None:
        self._say(f"{self._plan.label(step.run)}: {text}", style="yellow")

    def _share_done(self) -> float:
        done = sum(self._work[run] * share for run, share in self._shares.items())
        return done / sum(self._work.values())

    def _time_left(self) -> str:
        share = self._share_done()
        if self._moving_since is None or not share or self._finished == len(self._work):
            return ""
        elapsed = time.monotonic() - self._moving_since
        return f"about {duration(elapsed * (1 - share) / share)} left" if elapsed > 2 else ""

    def _say(self, line: str, *, style: str = "", with_time_left: bool = False) -> None:
        self._last_line = time.monotonic()
        if with_time_left and (left := self._time_left()):
            line += f"; {left}"
        self._console.print(printable(line), style=style)
