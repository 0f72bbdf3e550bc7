"""Carrying out work on this machine, beside any other command on the same study."""

import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass

from rich.console import Console

from symsel.execution.progress import Display
from symsel.execution.work import Backlog, Step, Work
from symsel.execution.worker import SECONDS_BETWEEN_UPDATES, Failure, Worker

MOST_DEATHS = 3
"""Of the process that does one step, before that step counts as failed."""

Failures = list[tuple[Step, Failure]]


@dataclass(eq=False)
class _Claim:
    work: Work
    locks: ExitStack
    steps: list[Step]
    deaths: int = 0


class LocalEngine:
    def __init__(self, missing: Backlog, console: Console) -> None:
        self._waiting, self._display = deque(missing), Display(missing, console)
        self._busy: dict[Future[Failure | None], tuple[Worker, _Claim]] = {}
        self._failures: Failures = []

    def carry_out(self, workers: Iterable[Worker]) -> Failures:
        """Give each worker one piece of work after another, step by step."""
        with self._display, ExitStack() as stack:
            # Undone in reverse, so no lock goes while its worker could still be writing.
            stack.callback(self._release_all)
            idle = [stack.enter_context(closing(worker)) for worker in workers]
            while self._waiting or self._busy:
                while idle and (claim := self._claim_next()):
                    self._submit(idle.pop(), claim)
                if not self._busy:
                    time.sleep(SECONDS_BETWEEN_UPDATES * bool(self._waiting))
                for future in wait(self._busy, SECONDS_BETWEEN_UPDATES, FIRST_COMPLETED).done:
                    idle += self._collect(future)
                for worker, claim in self._busy.values():
                    self._display.running(claim.work, claim.steps[0], worker.share_done())
        return self._failures

    def _claim_next(self) -> _Claim | None:
        for _ in range(len(self._waiting)):
            work = self._waiting.popleft()
            with ExitStack() as locks:
                if not all(locks.enter_context(folder.claim()) for folder in work.folders):
                    self._display.remark(work, "another command is doing it", once=True)
                    self._waiting.append(work)
                elif steps := work.steps():
                    for step in steps:
                        step.folder.forget_failure(step.key)
                    if steps[0].remark:
                        self._display.remark(work, steps[0].remark)
                    return _Claim(work, locks.pop_all(), steps)
                else:
                    self._display.finished(work)
        return None

    def _submit(self, worker: Worker, claim: _Claim) -> None:
        self._busy[worker.submit(claim.steps[0].action)] = worker, claim

    def _collect(self, future: "Future[Failure | None]") -> list[Worker]:
        """Returns the worker, if that leaves it idle."""
        worker, claim = self._busy[future]
        step, failure = claim.steps[0], worker.result(future)
        if failure:
            failure.stop_if_full(step.folder.folder)
        if failure and failure.died and claim.deaths + 1 < MOST_DEATHS:
            claim.deaths += 1
            self._display.remark(claim.work, f"{failure.reason}; trying again")
        else:
            claim.steps, claim.deaths = [] if failure and step.trains else claim.steps[1:], 0
            if failure:
                self._failures.append((step, failure))
                step.folder.save_failure(step.key, failure.reason, failure.details)
                self._display.failed(step, failure.reason)
        del self._busy[future]
        if claim.steps:
            self._submit(worker, claim)
            return []
        claim.locks.close()
        self._display.finished(claim.work)
        return [worker]

    def _release_all(self) -> None:
        for _, claim in self._busy.values():
            claim.locks.close()
