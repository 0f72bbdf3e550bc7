"""What a Slurm job does: one run, with the same engine as on a laptop."""

import signal
import time
from dataclasses import dataclass
from pathlib import Path

from loky.backend import resource_tracker
from submitit.helpers import DelayedSubmission

from symsel.execution.backlog import Step, Task
from symsel.execution.local import LocalEngine
from symsel.execution.machine import worker_slots
from symsel.execution.progress import SECONDS_BETWEEN_LOG_LINES
from symsel.execution.slurm.job_data import unpack


@dataclass(frozen=True)
class RunJob:
    parcel: Path
    device: str
    checkpoint_every: float

    def __call__(self, task: Task) -> None:
        _start_deaf_tracker()
        problems = {task.run.target: unpack(self.parcel, task.run.target)}
        engine = LocalEngine([task], _Log(), self.checkpoint_every)
        if engine.carry_out(problems, worker_slots(device=self.device, jobs=1, runs=1)):
            raise SystemExit(1)  # So that Slurm, and its mail, call the job failed.

    def checkpoint(self, task: Task) -> DelayedSubmission:
        """submitit requeues a job that has this. The training keeps its own checkpoints."""
        return DelayedSubmission(self, task)


def _start_deaf_tracker() -> None:
    """Slurm's warning goes to every process, and loky fills the log if its tracker dies of it."""
    handler = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    resource_tracker.ensure_running()
    signal.signal(signal.SIGUSR2, handler)


class _Log:
    def __init__(self) -> None:
        self._last_line = time.monotonic()

    def running(self, step: Step, share_done: float) -> None:
        if time.monotonic() - self._last_line > SECONDS_BETWEEN_LOG_LINES:
            self.remark(step, f"{share_done:.0%}" if step.criterion is None else "running")

    def finished(self, step: Step, failure: str | None, *, last: bool) -> None:
        self.remark(step, f"failed: {failure}" if failure else "done")

    def remark(self, step: Step, text: str) -> None:
        self._last_line, run = time.monotonic(), step.run
        print(f"{run.target} {run.model}, seed {run.seed}, {step.name}: {text}", flush=True)
