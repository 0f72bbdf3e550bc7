"""What this machine has: devices, cores and library versions."""

import os
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from symsel.execution.devices import devices_for

LIBRARIES = ("symsel", "torch", "e3nn", "numpy")
WORKER_BYTES = 2**30
DATA_COPIES = 4
MEMORY_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)
"""A container's, under either version of control groups."""


@dataclass(frozen=True)
class WorkerSlot:
    """Where one worker runs."""

    device: str
    threads: int


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def worker_slots(device: str, jobs: int | None, runs: int, data_bytes: int = 0) -> list[WorkerSlot]:
    """One worker a GPU, or else one a core: small models gain more from that than from threads.

    Threads never follow the machine's load, since their number changes a training's rounding.
    """
    devices, cores = devices_for(device), _cores()
    fitting = max(_memory() // (WORKER_BYTES + DATA_COPIES * data_bytes), 1)
    usual = min(cores, fitting) if devices == ["cpu"] else len(devices)
    workers = min(jobs or usual, max(cores, len(devices)), runs)
    # Whoever limits the jobs is leaving cores to other work, unless they ask for threads too.
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    wanted = int(asked) if asked.isdecimal() else 1 if jobs else cores
    threads = max(min(wanted, cores // workers), 1)
    return [WorkerSlot(devices[index % len(devices)], threads) for index in range(workers)]


def _cores() -> int:
    from loky import cpu_count  # It respects affinity and a container's quota.

    # Not every cluster confines a job to the cores that it was given.
    given = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(cpu_count(), int(given)) if given.isdecimal() else cpu_count()


def _memory() -> int:
    from psutil import virtual_memory

    stated = (file.read_text().strip() for file in MEMORY_LIMITS if file.is_file())
    return min([virtual_memory().total, *(int(limit) for limit in stated if limit.isdecimal())])
