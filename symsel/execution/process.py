"""A loky worker of its own for each slot, so that one death costs one step."""

import os
import re
import signal
import threading
import time
import traceback
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from loky import BrokenProcessPool, ProcessPoolExecutor

from symsel.core.errors import describe
from symsel.data.problem import Problem
from symsel.execution.machine import WorkerSlot
from symsel.execution.work import Context
from symsel.execution.worker import SECONDS_BETWEEN_UPDATES, Action, Failure, attempt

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
    # Threads that spin as they wait take cores from other work, and add to a training's cost.
    "OMP_WAIT_POLICY": os.environ.get("OMP_WAIT_POLICY", "PASSIVE"),
    "OPENBLAS_THREAD_TIMEOUT": os.environ.get("OPENBLAS_THREAD_TIMEOUT", "4"),
    # Each size of molecule has some fifty products of its own, each compiled on first use.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": os.environ.get("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "2048"),
}


class Process:
    """A worker in another process, which ends when this one does."""

    _executor: ProcessPoolExecutor
    _has_data: bool

    def __init__(self, slot: WorkerSlot, problems: Mapping[str, Problem], every: float) -> None:
        self._slot, self._context = slot, Context(problems, slot.device, every)
        self._start()

    def submit(self, action: Action) -> "Future[Failure | None]":
        """The data crosses over only once, since it may be hundreds of megabytes."""
        self.share_done()
        self._share_done = 0.0
        try:
            future = self._executor.submit(
                _attempt, action, None if self._has_data else self._context
            )
        except BrokenProcessPool:  # It died while it had nothing to do.
            self._restart()
            return self.submit(action)
        self._has_data = True
        return future

    def result(self, future: "Future[Failure | None]") -> Failure | None:
        try:
            return future.result()
        except BrokenProcessPool as error:
            self._restart()
            return Failure(f"its process died ({_cause_of_death(error)})", str(error), died=True)
        except Exception as error:  # The step could not be sent.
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
            initializer=_initialise,
            initargs=(self._far_end,),
            env=dict.fromkeys(THREAD_VARIABLES, str(self._slot.threads)) | NEVER_RECYCLE | TUNING,
        )


def _cause_of_death(error: BrokenProcessPool) -> str:
    """loky gives the signal only within its message."""
    name = match[1] if (match := re.search(r"\{(\w+)\(", str(error))) else None
    return "killed, as when memory runs out" if name == "SIGKILL" else name or "it crashed"


# The rest runs in the worker's process.

_parent: Connection
_context: Context


def _initialise(line: Connection) -> None:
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


def _attempt(action: Action, context: Context | None) -> Failure | None:
    global _context
    _context = context or _context
    last_update = 0.0

    def progress(share_done: float) -> None:
        nonlocal last_update
        if time.monotonic() - last_update > SECONDS_BETWEEN_UPDATES:
            last_update = time.monotonic()
            _parent.send(share_done)

    return attempt(action, replace(_context, progress=progress))
