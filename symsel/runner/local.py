"""Carrying out a backlog on this machine."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from functools import partial

from symsel.data.problem import Problem
from symsel.runner.backlog import Step
from symsel.runner.machine import Seat
from symsel.runner.progress import Display
from symsel.runner.steps import Progress, StoredRun
from symsel.runner.worker import SECONDS_BETWEEN_UPDATES, Failure, Worker


def carry_out(
    runs: Iterable[list[Step]],
    problems: Mapping[str, Problem],
    seats: Sequence[Seat],
    display: Display,
) -> int:
    """Give each worker one run after another, step by step. Returns how many steps failed."""
    waiting = deque(runs)
    busy: dict[Future[Failure | None], tuple[Worker, list[Step]]] = {}
    failures = 0

    def advance(worker: Worker, steps: list[Step]) -> None:
        if not (steps or waiting):
            return
        steps = steps or waiting.popleft()
        step = steps[0]
        job = partial(_perform, step, worker.seat.device)
        busy[worker.submit(job, problems[step.run.target])] = worker, steps

    with ExitStack() as workers:
        for seat in seats:
            advance(workers.enter_context(closing(Worker(seat))), [])
        while busy:
            finished, _ = wait(busy, SECONDS_BETWEEN_UPDATES, FIRST_COMPLETED)
            for future in finished:
                worker, (step, *rest) = busy.pop(future)
                if failure := worker.result(future):
                    failures += 1
                    step.folder.save_failure(step.key, failure.reason, failure.details)
                    rest = rest if step.criterion else []
                display.finished(step, failure.reason if failure else None, last=not rest)
                advance(worker, rest)
            for worker, steps in busy.values():
                display.running(steps[0], worker.share_done())
    return failures


def _perform(step: Step, device: str, problem: Problem, progress: Progress) -> None:
    stored = StoredRun(step.run, problem, step.folder)
    if step.criterion is None:
        stored.train(device, progress)
    else:
        stored.score(step.key, step.criterion)
