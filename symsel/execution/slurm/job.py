"""What a Slurm job does: one piece of work, with the same engine as on a laptop."""

import pickle
import signal
from dataclasses import dataclass
from pathlib import Path

from loky.backend import resource_tracker
from submitit.helpers import DelayedSubmission

from symsel.execution.local import LocalEngine
from symsel.execution.machine import worker_slots
from symsel.execution.process import Process
from symsel.execution.progress import progress_console
from symsel.execution.work import Work, backlog


@dataclass(frozen=True)
class RunJob:
    data: Path
    """The prepared data, since a node may have no network, cache or source files."""
    device: str
    checkpoint_every: float

    def __call__(self, work: Work) -> None:
        _start_tracker()
        [slot] = worker_slots(self.device, jobs=None, runs=1)
        worker = Process(slot, pickle.loads(self.data.read_bytes()), self.checkpoint_every)
        if LocalEngine(backlog([work]), progress_console()).carry_out([worker]):
            raise SystemExit(1)  # So that Slurm, and its mail, call the job failed.

    def checkpoint(self, work: Work) -> DelayedSubmission:
        """submitit requeues a job that has this. The training keeps its own checkpoints."""
        return DelayedSubmission(self, work)


def _start_tracker() -> None:
    """Slurm's warning goes to every process, and loky fills the log if its tracker dies of it."""
    handler = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    resource_tracker.ensure_running()
    signal.signal(signal.SIGUSR2, handler)
