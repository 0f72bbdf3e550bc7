"""Progress on standard error: bars on a terminal, and a line for each run in a log."""

import time
from types import TracebackType

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

from symsel.core.prose import duration, printable
from symsel.execution.work import Backlog, Step, Work

SCORING_WORK = 0.01
"""A run that only needs scoring, as a share of one that needs training."""
SECONDS_BETWEEN_LOG_LINES = 60


def progress_console(*, quiet: bool = False) -> Console:
    """Standard error, with the user's text left as it is."""
    return Console(
        stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, quiet=quiet
    )


class Display:
    def __init__(self, missing: Backlog, console: Console) -> None:
        self._console = console
        self._training = {work for work, steps in missing.items() if steps[0].trains}
        self._work = {
            work: work.cost * (1 if work in self._training else SCORING_WORK) for work in missing
        }
        self._shares = dict.fromkeys(missing, 0.0)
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
            disable=console.quiet or not console.is_terminal,
        )
        self._overall = self._bars.add_task("all runs", total=1, detail="starting")
        self._running: dict[Work, TaskID] = {}

    def __enter__(self) -> "Display":
        self._bars.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._bars.stop()

    def running(self, work: Work, step: Step, share_done: float) -> None:
        if work not in self._running:
            self._running[work] = self._bars.add_task(printable(work.label), total=1, detail="")
        detail = f"scoring: {step.name}"
        if step.trains:
            self._shares[work] = share_done
            detail = f"epoch {min(int(share_done * step.epochs) + 1, step.epochs)}/{step.epochs}"
        # Starting the workers takes seconds that say nothing about the pace.
        if self._moving_since is None and (self._shares[work] or self._finished):
            self._moving_since = time.monotonic()
        self._bars.update(self._running[work], completed=self._shares[work], detail=detail)
        self._bars.update(self._overall, completed=self._share_done(), detail=self._time_left())
        quiet = time.monotonic() - self._last_line > SECONDS_BETWEEN_LOG_LINES
        if quiet and not self._console.is_terminal:
            self._say(f"{self._share_done():.0%} done", with_time_left=True)

    def failed(self, step: Step, reason: str) -> None:
        # A broken criterion fails alike on every run; the report counts them.
        if step.trains or (step.name, reason) not in self._reported:
            self._reported.add((step.name, reason))
            what = "training" if step.trains else f"criterion '{step.name}'"
            log = step.folder.failure_log(step.key)
            self._say(f"{what} failed on {step.label}: {reason} (see {log})", style="red")

    def finished(self, work: Work) -> None:
        self._finished += 1
        self._shares[work] = 1
        if work in self._running:
            self._bars.remove_task(self._running.pop(work))
        if work in self._training and (result := work.result()):
            line = f"[{self._finished}/{len(self._work)}] {work.label}: {result}"
            self._say(line, with_time_left=not self._console.is_terminal)

    def remark(self, work: Work, text: str, *, once: bool = False) -> None:
        if not (once and (work.label, text) in self._reported):
            self._reported.add((work.label, text))
            self._say(f"{work.label}: {text}", style="yellow")

    def _share_done(self) -> float:
        done = sum(self._work[work] * share for work, share in self._shares.items())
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
