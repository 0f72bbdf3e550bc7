"""A loky worker of its own for each slot, so that one death costs one step."""

import os
import re
import signal
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from loky import BrokenProcessPool, ProcessPoolExecutor

from symsel.core.errors import InputError, describe
from symsel.core.io import NO_ROOM
from symsel.data.problem import Problem
from symsel.execution.machine import WorkerSlot
from symsel.execution.steps import Progress

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
NEVER_RECYCLE = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
"""Where psutil is installed, loky takes 300 MB of growth for a leak and replaces the worker, which
would lose the data and graphs that it is meant to keep."""
TUNING = {
    # On a shared machine, threads that spin for long wait on one that has lost its core.
    "GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "30000"),
    # Each size of molecule has some fifty products of its own, each compiled on first use.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": os.environ.get("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "2048"),
}
SECONDS_BETWEEN_UPDATES = 0.2
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|bad_alloc")
"""torch raises a plain RuntimeError for it on the CPU."""

Problems = Mapping[str, Problem]
Job = Callable[[Problems, Progress], None]


@dataclass(frozen=True)
class Failure:
    reason: str
    details: str = ""
    died: bool = False
    no_room: bool = False

    def stop_if_full(self, folder: Path) -> None:
        if self.no_room:
            raise InputError(
                f"cannot write in {folder} ({self.reason}). Make room; finished work is kept, and "
                "the same command goes on"
            )


class Worker:
    """Runs one job at a time in another process, which ends when this one does."""

    _executor: ProcessPoolExecutor
    _has_data: bool

    def __init__(self, slot: WorkerSlot, problems: Problems) -> None:
        self.slot, self._problems = slot, problems
        self._start()

    def submit(self, job: Job) -> "Future[Failure | None]":
        """The data crosses over only once, since it may be hundreds of megabytes."""
        self.share_done()
        self._share_done = 0.0
        try:
            future = self._executor.submit(
                _attempt, job, None if self._has_data else self._problems
            )
        except BrokenProcessPool:  # It died while it had nothing to do.
            self._restart()
            return self.submit(job)
        self._has_data = True
        return future

    def result(self, future: "Future[Failure | None]") -> Failure | None:
        try:
            return future.result()
        except BrokenProcessPool as error:
            self._restart()
            return Failure(f"its process died ({_cause_of_death(error)})", str(error), died=True)
        except Exception as error:  # The job could not be sent.
            self._has_data = False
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

    def _restart(self) -> None:
        self.close()
        self._start()

    def _start(self) -> None:
        self._has_data = False
        self._share_done = 0.0
        self._line, self._far_end = Pipe()
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            initializer=_settle_in,
            initargs=(self._far_end,),
            env=dict.fromkeys(THREAD_VARIABLES, str(self.slot.threads)) | NEVER_RECYCLE | TUNING,
        )


def _cause_of_death(error: BrokenProcessPool) -> str:
    """loky gives the signal only within its message."""
    name = match[1] if (match := re.search(r"\{(\w+)\(", str(error))) else None
    return "killed, as when memory runs out" if name == "SIGKILL" else name or "it crashed"


# The rest runs in the worker's process.

_parent: Connection
_problems: Problems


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


def _attempt(job: Job, problems: Problems | None) -> Failure | None:
    global _problems
    _problems = problems or _problems
    last_update = 0.0

    def progress(share_done: float) -> None:
        nonlocal last_update
        if time.monotonic() - last_update > SECONDS_BETWEEN_UPDATES:
            last_update = time.monotonic()
            _parent.send(share_done)

    try:
        job(_problems, progress)
    except (Exception, SystemExit) as error:
        return explain(error)
    return None


def explain(error: BaseException) -> Failure:
    reason, details = describe(error), traceback.format_exc()
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        return Failure(str(error.strerror), no_room=True)
    if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(reason):
        reason = "out of memory; lower training.batch_size, --jobs or the model's size"
    return Failure(reason, details)
