"""What does a step, and how a step fails."""

import re
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from symsel.core.errors import InputError, describe
from symsel.core.io import NO_ROOM
from symsel.core.outcome import Lacking
from symsel.criteria.interface import CriterionError
from symsel.execution.work import Context

SECONDS_BETWEEN_UPDATES = 0.2
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|bad_alloc")
"""torch raises a plain RuntimeError for it on the CPU."""

Action = Callable[[Context], None]


@dataclass(frozen=True)
class Failure:
    reason: str
    details: str = ""
    died: bool = False
    no_room: bool = False
    declined: bool = False
    """A criterion said that it cannot score this outcome."""
    lacking: str = ""
    """What a criterion asked of an outcome that does not hold it."""

    def stop_if_full(self, folder: Path) -> None:
        if self.no_room:
            raise InputError(
                f"cannot write in {folder} ({self.reason}). Make room; finished work is kept, and "
                "the same command goes on"
            )


class Worker(Protocol):
    """Does one step at a time."""

    def submit(self, action: Action) -> "Future[Failure | None]": ...

    def result(self, future: "Future[Failure | None]") -> Failure | None:
        return future.result()

    def share_done(self) -> float:
        return 0

    def close(self) -> None:
        return


class InProcess(Worker):
    def submit(self, action: Action) -> "Future[Failure | None]":
        future: Future[Failure | None] = Future()
        with redirect_stdout(sys.stderr):  # It is for results, whatever a plugin prints.
            future.set_result(attempt(action, Context({})))
        return future


def attempt(action: Action, context: Context) -> Failure | None:
    try:
        action(context)
    except (Exception, SystemExit) as error:
        reason = describe(error)
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            return Failure(str(error.strerror), no_room=True)
        if isinstance(error, MemoryError) or OUT_OF_MEMORY.search(reason):
            reason = "out of memory; lower training.batch_size, --jobs or the model's size"
        return Failure(
            reason,
            traceback.format_exc(),
            declined=isinstance(error, CriterionError),
            lacking=str(error) if isinstance(error, Lacking) else "",
        )
    return None
