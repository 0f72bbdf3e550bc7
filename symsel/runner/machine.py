"""What this machine has: devices, cores and library versions."""

import platform
from dataclasses import dataclass
from importlib.metadata import version

from symsel.errors import InputError, suggest

LIBRARIES = ("symsel", "torch", "e3nn", "numpy")


@dataclass(frozen=True)
class Seat:
    """Where one worker runs."""

    device: str
    threads: int


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def seats(*, device: str, jobs: int | None, runs: int) -> list[Seat]:
    """One worker a GPU, or else one a core: small models gain more from that than from threads."""
    from loky import cpu_count  # It respects affinity and a container's quota.

    devices, cores = _devices(device), cpu_count()
    workers = min(jobs or (cores if devices == ["cpu"] else len(devices)), runs)
    threads = max(cores // workers, 1)
    return [Seat(devices[index % len(devices)], threads) for index in range(workers)]


def _devices(asked: str) -> list[str]:
    if asked == "cpu":
        return ["cpu"]
    import torch

    cuda = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    mps = ["mps"] if torch.backends.mps.is_available() else []
    choices = {"auto": cuda or ["cpu"], "cpu": ["cpu"]} | ({"cuda": cuda} if cuda else {})
    choices |= {name: [name] for name in cuda + mps}
    if asked not in choices:
        raise InputError(
            f"--device {asked}: this machine has no such device; {suggest(asked, choices)}"
        )
    return choices[asked]
