"""The one executor under every command: it does what a study lacks, here or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from rich.console import Console

from symsel.core.prose import plural
from symsel.execution.local import Failures, LocalEngine
from symsel.execution.machine import worker_slots
from symsel.execution.plan import Plan
from symsel.execution.progress import progress_console
from symsel.execution.slurm.queue import check_cluster
from symsel.execution.work import Backlog, Work, backlog
from symsel.execution.worker import InProcess
from symsel.store import Study
from symsel.store.records import FORMAT_VERSION, Manifest

Engine = Literal["local", "slurm"]


@dataclass(frozen=True)
class Executor:
    """How work is carried out. None of it changes what a trial is."""

    console: Console = field(default_factory=progress_console)
    engine: Engine = "local"
    jobs: int | None = None
    device: str = "auto"
    checkpoint_every: float = 60
    wait: bool = True

    def complete(self, plan: Plan, works: Sequence[Work], study: Study, manifest: Manifest) -> int:
        """Make `manifest` the study's, and do what is missing. Returns how many steps failed."""
        study.check_usable(manifest.command)
        missing, slots = backlog(works), []
        trains = any(steps[0].trains for steps in missing.values())
        device = self.device if trains else "cpu"
        # Before the manifest changes, since a wrong device or engine must leave the study alone.
        if self.engine == "slurm":
            check_cluster()
        elif missing:
            splits = {each for task in plan.problems.values() for each in task.structures.values()}
            data_bytes = sum(split.positions.nbytes for split in splits)
            # Threads follow the whole plan, so that a resumed trial rounds as an unbroken one does.
            slots = worker_slots(device, self.jobs, len(works), data_bytes)[: len(missing)]
        with study.writing(manifest.command):
            steps = (step for steps in missing.values() for step in steps)
            damaged = dict.fromkeys(f for step in steps for f in step.folder.damaged(step.key))
            for file in [*study.damaged(), *damaged]:
                self._warn(f"{file} is damaged or gone, and will be made again.")
            self._warn(displacement(manifest, study))
            study.save_manifest(manifest)
        devices = ", ".join(dict.fromkeys(slot.device for slot in slots))
        where = f" ({plural(len(slots), 'worker')} on {devices})" if slots else ""
        self.console.print(f"{study.folder}: {summary(manifest, works, missing)}{where}")
        if not missing:
            return 0
        if (trains or manifest.command == "screen") and (lines := plan.briefing()):
            self.console.print("\n".join(lines))
        # Imported late, so that a command with nothing to do ends at once.
        if self.engine == "slurm":
            from symsel.execution.slurm.engine import SlurmEngine

            cluster = SlurmEngine(plan, study, self.console, device, self.checkpoint_every)
            return cluster.carry_out(list(missing), wait=self.wait)
        from symsel.execution.process import Process

        workers = (Process(slot, plan.problems, self.checkpoint_every) for slot in slots)
        return len(LocalEngine(missing, self.console).carry_out(workers))

    def complete_here(self, works: Sequence[Work]) -> Failures:
        """In this process, for work that needs no data set and is over before a worker starts."""
        return LocalEngine(backlog(works), self.console).carry_out([InProcess()])

    def _warn(self, line: str) -> None:
        if line:
            self.console.print(line, style="yellow")


def summary(manifest: Manifest, works: Sequence[Work], missing: Backlog) -> str:
    if manifest.command == "screen":
        models, draws = ({getattr(run, k) for run in manifest.runs} for k in ("model", "seed"))
        state = "to screen" if missing else "already screened"
        return f"{plural(len(models), 'model')} {state}, in {len(draws)} draws"
    to_train = sum(steps[0].trains for steps in missing.values())
    counts = {
        "to train": to_train,
        "to score": len(missing) - to_train,
        "already done": len(works) - len(missing),
    }
    states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"{plural(len(works), 'run')}, {states}"


def displacement(manifest: Manifest, study: Study) -> str:
    """What the user should know of the runs that `manifest` takes out of the report."""
    if manifest.command != "run" or not (previous := study.previous_manifest()):
        return ""
    if not (displaced := {run.id for run in previous.runs} - {run.id for run in manifest.runs}):
        return ""
    said = f"This spec displaces {plural(len(displaced), 'run')} of the last one from the report."
    if previous.format_version < FORMAT_VERSION:
        earlier = study.earlier(previous.format_version).folder
        return f"{said} An earlier release made them, and 'symsel report {earlier}' will show them."
    return f"{said} Their results stay, and running that spec again brings them back."
