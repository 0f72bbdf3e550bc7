"""Parsed copies of slow files, in the user's cache folder."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from symsel.files import write_arrays

Arrays = dict[str, NDArray[Any]]


def cache_folder() -> Path:
    return user_cache_path("symsel")


def parse_once(name: str, files: Sequence[Path], parse: Callable[[], Arrays]) -> Arrays:
    """`name` carries the parser's version, so that a new parser never reads an old copy."""
    stamps = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    cached = cache_folder() / f"{name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]}.npz"
    # The cache only saves time: one that is missing, damaged or read-only stops nothing.
    with suppress(OSError, ValueError, EOFError, BadZipFile), cached.open("rb") as stream:
        return dict(np.load(stream))
    arrays = parse()
    with suppress(OSError):
        write_arrays(cached, arrays)
    return arrays
