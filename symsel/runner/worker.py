"""A loky worker of its own for each seat, so that one death costs one step."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from loky import BrokenProcessPool, ProcessPoolExecutor

from symsel.criteria.scoring import reason_for
from symsel.data.problem import Problem
from symsel.errors import describe
from symsel.runner.machine import Seat
from symsel.runner.steps import Progress

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
NEVER_RECYCLE = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
"""Where psutil is installed, loky takes 300 MB of growth for a leak and replaces the worker, which
would lose the data and graphs that it is meant to keep."""
SECONDS_BETWEEN_UPDATES = 0.2

Job = Callable[[Problem, Progress], None]


@dataclass(frozen=True)
class Failure:
    reason: str
    details: str = ""


class Worker:
    """Runs one job at a time in another process, which ends when this one does."""

    _problem: Problem | None

    def __init__(self, seat: Seat) -> None:
        self.seat = seat
        self._start()

    def submit(self, job: Job, problem: Problem) -> "Future[Failure | None]":
        """The data crosses over only when it changes, since it may be hundreds of megabytes."""
        new, self._problem = problem if problem is not self._problem else None, problem
        self.share_done()
        self._share_done = 0.0
        future: Future[Failure | None] = self._executor.submit(_attempt, job, new)
        return future

    def result(self, future: "Future[Failure | None]") -> Failure | None:
        try:
            return future.result()
        except BrokenProcessPool as error:
            self.close()
            self._start()
            return Failure("its process died (out of memory, killed or crashed)", str(error))
        except Exception as error:  # The job could not be sent.
            self._problem = None
            return Failure(describe(error), traceback.format_exc())

    def share_done(self) -> float:
        while self._line.poll():
            self._share_done = self._line.recv()
        return self._share_done

    def close(self) -> None:
        """End the process at once. Whatever it was writing is written atomically."""
        self._executor.shutdown(wait=True, kill_workers=True)
        self._line.close()
        self._far_end.close()

    def _start(self) -> None:
        self._problem = None
        self._share_done = 0.0
        self._line, self._far_end = Pipe()
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            initializer=_settle_in,
            initargs=(self._far_end,),
            env=dict.fromkeys(THREAD_VARIABLES, str(self.seat.threads)) | NEVER_RECYCLE,
        )


# The rest runs in the worker's process.

_parent: Connection
_problem: Problem


def _settle_in(line: Connection) -> None:
    global _parent
    _parent = line
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.
    os.dup2(2, 1)  # Standard output is for results, whatever a plugin prints.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    # The parent never writes, so this returns only when its end closes, even by `kill -9`.
    with suppress(EOFError, OSError):
        _parent.recv()
    os._exit(1)


def _attempt(job: Job, problem: Problem | None) -> Failure | None:
    global _problem
    _problem = problem or _problem
    last_update = 0.0

    def progress(share_done: float) -> None:
        nonlocal last_update
        if time.monotonic() - last_update > SECONDS_BETWEEN_UPDATES:
            last_update = time.monotonic()
            _parent.send(share_done)

    try:
        job(_problem, progress)
    except (Exception, SystemExit) as error:
        return Failure(reason_for(error), traceback.format_exc())
    return None
