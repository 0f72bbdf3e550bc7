"""Reading that takes a damaged file for a missing one, and writing that is whole or nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from symsel.core.io import ZIP_DAMAGE, atomic_writer

if TYPE_CHECKING:
    from filelock import BaseFileLock

MISSING_OR_DAMAGED = (
    FileNotFoundError,
    NotADirectoryError,
    ValueError,
    TypeError,
    KeyError,
    *ZIP_DAMAGE,
)
LOCK = ".symsel-lock"

Contents = TypeVar("Contents")


def read(file: Path, load: Callable[[Path], Contents]) -> Contents | None:
    try:
        return load(file)
    except MISSING_OR_DAMAGED:
        return None


def write(file: Path, content: bytes) -> None:
    with atomic_writer(file) as stream:
        stream.write(content)


def lock_on(folder: Path) -> "BaseFileLock":
    """The system lets go of it when its process ends, however that happens."""
    from filelock import FileLock  # Slow to import, and reports have no use for it.

    return FileLock(folder / LOCK)


@contextmanager
def try_lock(folder: Path) -> Iterator[bool]:
    """Gives False at once if another process holds it."""
    from filelock import Timeout

    try:
        held = lock_on(folder).acquire(blocking=False)
    except Timeout:
        yield False
    else:
        with held:
            yield True
