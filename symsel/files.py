"""Writing a file so that nobody ever sees half of it."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

PARTIAL_SUFFIX = ".symsel-partial"


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Give a stream whose contents replace `path` only once they are whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic_writer(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)
