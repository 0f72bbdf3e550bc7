"""Parsed copies of slow files, and what is slow to learn of them, in the user's cache folder."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from symsel.core.io import ZIP_DAMAGE, write_arrays

Arrays = dict[str, NDArray[Any]]


def cache_folder() -> Path:
    return user_cache_path("symsel")


def parse_once(
    name: str, files: Sequence[Path], parse: Callable[[], Arrays], *, options: object = None
) -> Arrays:
    """`name` carries the parser's version, so that a new parser never reads an old copy."""
    # Unlike the time of modification, that of the last change survives no copy over the file.
    states = ((str(file.absolute()), file.stat()) for file in files)
    stamps = [(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path, state in states]
    return remembered(name, repr((stamps, options)), parse)


def remembered(name: str, key: str, work: Callable[[], Arrays]) -> Arrays:
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
    cached = cache_folder() / f"{name}-{digest[:16]}.npz"
    # The cache only saves time: one that is missing, damaged or read-only stops nothing.
    with suppress(OSError, ValueError, *ZIP_DAMAGE), cached.open("rb") as stream:
        return dict(np.load(stream))
    arrays = work()
    with suppress(OSError):
        write_arrays(cached, arrays)
    return arrays
