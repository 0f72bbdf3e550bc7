"""Submitting what is missing as a job array, and following it."""

import pickle
import re
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count

from rich.console import Console
from submitit import SlurmExecutor
from submitit.core.utils import FailedJobError

from symsel.core.errors import InputError
from symsel.core.io import atomic_writer
from symsel.core.prose import plural, printable
from symsel.execution.plan import Plan
from symsel.execution.slurm.job import RunJob
from symsel.execution.slurm.queue import (
    JobState,
    UnreachableError,
    has_live_jobs,
    job_states,
    log_of,
)
from symsel.execution.work import Work
from symsel.store import Study
from symsel.store.locks import locked
from symsel.store.records import Job

LARGEST_ARRAY = 1000
"""Slurm's own default limit."""
USUAL_MINUTES = 240
MOST_REQUEUES = 200
SECONDS_OF_WARNING = 30
INTERRUPTED = ("TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL")
MOST_SUBMISSIONS = 3
SLOWEST_POLL = 30
JOB_DATA = "data.pickle"


class SlurmEngine:
    def __init__(
        self, plan: Plan, study: Study, console: Console, device: str, checkpoint_every: float
    ) -> None:
        self._plan, self._study, self._console = plan, study, console
        self._device, self._every = device, checkpoint_every
        self._jobs: dict[Work, Job] = {}
        self._submissions: Counter[Work] = Counter()

    def carry_out(self, works: Sequence[Work], *, wait: bool) -> int:
        """Returns how many runs were left unfinished."""
        self._submit_unless_queued(works)
        self._say("The jobs go on if this command stops; 'symsel status' shows them.")
        return self._follow(works) if wait else 0

    def _submit_unless_queued(self, works: Sequence[Work]) -> None:
        with locked(self._study.folder):
            earlier = {work: job for work in works if (job := work.folders[0].job())}
            states = job_states(earlier.values())
            alive = {run: job for run, job in earlier.items() if not states[job].ended}
            self._jobs |= alive
            if alive:
                self._say(f"Picked up {plural(len(alive), 'job')} from an earlier command.")
            rest = [work for work in works if work not in alive]
            for first in range(0, len(rest), LARGEST_ARRAY):
                self._submit(rest[first : first + LARGEST_ARRAY])

    def _submit(self, works: Sequence[Work]) -> None:
        batch, options = secrets.token_hex(8), self._plan.spec.slurm
        folder = self._study.batch(batch)
        stem = str(options.sbatch.get("job_name", f"symsel-{self._plan.spec.name}"))
        name = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', stem)}-{batch[:6]}"
        # A pickle, like submitit's own files, and removed with them when the jobs end.
        with atomic_writer(folder / JOB_DATA) as stream:
            pickle.dump(self._plan.problems, stream)
        executor = SlurmExecutor(folder, max_num_timeout=MOST_REQUEUES)
        executor.update_parameters(
            # With no time of its own, submitit counts every requeue against the limit.
            time=0,
            signal_delay_s=SECONDS_OF_WARNING,
            array_parallelism=options.throttle or len(works),
            stderr_to_stdout=True,
            wckey=None,
            # A set-up line that fails must fail the job, not leave it in the wrong environment.
            setup=[f"{{ {line}\n}} || exit" for line in options.setup],
            additional_parameters={"time": USUAL_MINUTES, "requeue": True}
            | options.sbatch
            | {"job_name": name},
        )
        for step in (step for work in works for step in work.steps()):
            step.folder.forget_failure(step.key)
        try:
            submitted = executor.map_array(
                RunJob(folder / JOB_DATA, self._device, self._every), works
            )
        except FailedJobError as error:
            self._tidy(batch)
            said = " ".join(str(error).split())[:300]
            raise InputError(f"Slurm refused the jobs: {said}; check the slurm options") from error
        for work, each in zip(works, submitted, strict=True):
            self._jobs[work] = Job(
                id=each.job_id, name=name, batch=batch, clusters=options.clusters
            )
            for run in work.folders:
                run.save_job(self._jobs[work])
            self._submissions[work] += 1
        self._say(
            f"Submitted {plural(len(works), 'job')} as array {each.job_id.partition('_')[0]}."
        )

    def _follow(self, works: Sequence[Work]) -> int:
        waiting, ended, said = list(works), Counter[str](), ""
        for poll in count():
            time.sleep(min(1 + poll / 10, SLOWEST_POLL))
            try:
                line = self._poll(waiting, ended)
            except UnreachableError as error:
                line = f"{error}; trying again"
            if line != said:
                self._say(said := line)
            if not waiting:
                break
        with suppress(UnreachableError):
            self._tidy_ended()
        return ended["failed"]

    def _poll(self, waiting: list[Work], ended: Counter[str]) -> str:
        """Takes the works whose jobs have ended out of `waiting`."""
        states = job_states(self._jobs[work] for work in waiting)
        live, again = Counter[str](), []
        for work in list(waiting):
            job = self._jobs[work]
            if not (state := states[job]).ended:
                live["queued" if state.state == "PENDING" else "running"] += 1
            elif (fate := self._judge(work, job, state)) == "queued":
                again.append(work)
            else:
                ended[fate] += 1
                waiting.remove(work)
        if again:
            self._submit_unless_queued(again)
        counts = ended + live + Counter(queued=len(again))
        return ", ".join(f"{number:,} {state}" for state, number in counts.items())

    def _judge(self, work: Work, job: Job, state: JobState) -> str:
        if not (steps := work.steps()):
            return "done"
        reason = next(filter(None, (step.folder.failure(step.key) for step in steps)), None)
        submissions = self._submissions[work]
        # An earlier command's job may have been asked for less than this one wants.
        incomplete = state.state in ("COMPLETED", "ENDED") and not submissions
        unlucky = state.state in INTERRUPTED and submissions < MOST_SUBMISSIONS
        if not reason and (incomplete or unlucky):
            return "queued"
        log = log_of(job, self._study)
        if not reason:
            reason = state.describe(job)
            steps[0].folder.save_failure(steps[0].key, reason, f"Its log is {log}")
        self._say(f"{work.label} failed: {reason} (see {log})", "red")
        return "failed"

    def _tidy_ended(self) -> None:
        jobs = self._jobs.values()
        # A job that Slurm does not list and that never started may be pending where we cannot see.
        unseen = {
            job.batch
            for job, state in job_states(jobs).items()
            if state == JobState() and not log_of(job, self._study).exists()
        }
        for batch, job in {job.batch: job for job in jobs}.items():
            if batch not in unseen and not has_live_jobs(job):
                self._tidy(batch)

    def _tidy(self, batch: str) -> None:
        """Only logs and scripts stay."""
        folder = self._study.batch(batch)
        for file in (folder / JOB_DATA, *folder.glob("[0-9a-f]*.pkl")):
            file.unlink(missing_ok=True)

    def _say(self, line: str, style: str = "") -> None:
        self._console.print(printable(line), style=style)
