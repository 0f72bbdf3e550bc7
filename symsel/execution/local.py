"""Carrying out tasks on this machine, beside any other command on the same study."""

import time
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from symsel.data.problem import Problem
from symsel.execution.backlog import Step, Task
from symsel.execution.machine import WorkerSlot
from symsel.execution.steps import Progress, StoredRun
from symsel.execution.worker import SECONDS_BETWEEN_UPDATES, Failure, Worker

if TYPE_CHECKING:
    from filelock import BaseFileLock

MOST_DEATHS = 3
"""Of the process that does one step, before that step counts as failed."""


class Listener(Protocol):
    def running(self, step: Step, share_done: float) -> None: ...

    def finished(self, step: Step, failure: str | None, *, last: bool) -> None: ...

    def remark(self, step: Step, text: str) -> None: ...


@dataclass(eq=False)
class _Claim:
    lock: "BaseFileLock"
    steps: list[Step]
    deaths: int = 0


class LocalEngine:
    def __init__(self, tasks: Iterable[Task], listener: Listener, checkpoint_every: float) -> None:
        self._waiting, self._listener, self._every = deque(tasks), listener, checkpoint_every
        self._busy: dict[Future[Failure | None], tuple[Worker, _Claim]] = {}
        self._elsewhere: set[str] = set()
        self._failures = 0

    def carry_out(self, problems: Mapping[str, Problem], worker_slots: Sequence[WorkerSlot]) -> int:
        """Give each worker one run after another, step by step. Returns how many steps failed."""
        with ExitStack() as stack:
            # Undone in reverse, so no lock goes while its worker could still be writing.
            stack.callback(self._release_all)
            idle = [stack.enter_context(closing(Worker(slot, problems))) for slot in worker_slots]
            while self._waiting or self._busy:
                while idle and (claim := self._claim_next()):
                    self._submit(idle.pop(), claim)
                if not self._busy:
                    time.sleep(SECONDS_BETWEEN_UPDATES * bool(self._waiting))
                for future in wait(self._busy, SECONDS_BETWEEN_UPDATES, FIRST_COMPLETED).done:
                    idle += self._collect(future)
                for worker, claim in self._busy.values():
                    self._listener.running(claim.steps[0], worker.share_done())
        return self._failures

    def _claim_next(self) -> _Claim | None:
        for _ in range(len(self._waiting)):
            task = self._waiting.popleft()
            whole = Step(task.run, task.folder)
            if (lock := task.folder.claim()) is None:
                if task.run.id not in self._elsewhere:
                    self._elsewhere.add(task.run.id)
                    self._listener.remark(whole, "another command is doing it")
                self._waiting.append(task)
            elif steps := task.steps():
                for step in steps:
                    step.folder.forget_failure(step.key)
                if steps[0].criterion is None and task.folder.checkpoint():
                    self._listener.remark(whole, "going on from its checkpoint")
                return _Claim(lock, steps)
            else:
                lock.release()
                self._listener.finished(whole, None, last=True)
        return None

    def _submit(self, worker: Worker, claim: _Claim) -> None:
        job = partial(_perform, claim.steps[0], worker.slot.device, self._every)
        self._busy[worker.submit(job)] = worker, claim

    def _collect(self, future: "Future[Failure | None]") -> list[Worker]:
        """Returns the worker, if that leaves it idle."""
        worker, claim = self._busy[future]
        step, failure = claim.steps[0], worker.result(future)
        if failure:
            failure.stop_if_full(step.folder.folder)
        if failure and failure.died and claim.deaths + 1 < MOST_DEATHS:
            claim.deaths += 1
            self._listener.remark(step, f"{failure.reason}; trying again")
        else:
            claim.steps, claim.deaths = claim.steps[1:], 0
            if failure:
                self._failures += 1
                step.folder.save_failure(step.key, failure.reason, failure.details)
                claim.steps = claim.steps if step.criterion else []
            self._listener.finished(step, failure.reason if failure else None, last=not claim.steps)
        del self._busy[future]
        if claim.steps:
            self._submit(worker, claim)
            return []
        claim.lock.release()
        return [worker]

    def _release_all(self) -> None:
        for _, claim in self._busy.values():
            claim.lock.release()


def _perform(
    step: Step, device: str, every: float, problems: Mapping[str, Problem], progress: Progress
) -> None:
    stored = StoredRun(step.run, problems, step.folder)
    if step.criterion is not None:
        stored.score(step.key, step.criterion)
    elif not step.folder.is_trained(thorough=True):  # A worker may die just as it finishes.
        stored.train(device, progress, every)
