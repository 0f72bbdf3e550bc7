"""A lock on a folder, which does not outlive its process."""

import errno
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOCK, LEASE = ".symsel-lock", ".symsel-lease"
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
LEASE_SECONDS = 60
"""Without `flock`, a holder that has not renewed its lease for so long is taken to be dead."""


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[bool]:
    """Unless it may `wait`, this gives False at once if the lock is taken."""
    from filelock import FileLock, Timeout  # Slow to import, and reports have no use for it.

    with ExitStack() as stack:
        try:
            try:
                lock = FileLock(folder / LOCK, fallback_to_soft=False)
                stack.enter_context(lock.acquire(blocking=wait))
            except OSError as error:
                if error.errno not in NO_FLOCK:
                    raise
                stack.enter_context(_lease(folder.absolute()).acquire(blocking=wait))
            held = True
        except Timeout:
            held = False
        yield held


def is_locked(folder: Path) -> bool:
    try:
        if (
            lease := folder / LEASE
        ).exists() and time.time() > lease.stat().st_mtime + LEASE_SECONDS:
            return False
        if not (lease.exists() or (folder / LOCK).exists()):
            return False
        with locked(folder, wait=False) as held:
            return not held
    except OSError:  # A folder that we may only read.
        return False


@cache
def _lease(folder: Path) -> "BaseFileLock":
    """Kept, since it measures from one attempt to the next how long the holder has been silent."""
    from filelock import SoftFileLease

    return SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)
