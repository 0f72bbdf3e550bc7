"""Writing a file so that nobody ever sees half of it, and arrays with no pickle."""

import errno
import os
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

PARTIAL_SUFFIX = ".symsel-partial"
# A flipped bit in a header reads as an unknown method, or as encryption.
ZIP_DAMAGE = (BadZipFile, EOFError, zlib.error, NotImplementedError, RuntimeError, TokenError)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MOST_UNPACKED_BYTES = 2**35
SMALL_WHEN_UNPACKED, MOST_GROWTH = 2**28, 200


def check_unpacked(size: int, packed: int) -> None:
    """Real data shrinks by ten times or so, and only a bomb by hundreds."""
    if size > min(max(MOST_GROWTH * packed, SMALL_WHEN_UNPACKED), MOST_UNPACKED_BYTES):
        raise ValueError(
            f"it unpacks to more than the limit, which is {MOST_GROWTH} times its size and at most "
            f"{MOST_UNPACKED_BYTES // 2**30} GiB; unpack the part that you need"
        )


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


def read_arrays(stream: BinaryIO) -> dict[str, NDArray[Any]]:
    """A user's `.npz`, or a `ValueError` that says what is wrong with it."""
    arrays = {}
    try:
        with np.lib.npyio.NpzFile(stream) as archive:
            entries = archive.zip.infolist() if archive.zip else []
            check_unpacked(sum(e.file_size for e in entries), sum(e.compress_size for e in entries))
            for name in archive:
                try:
                    arrays[name] = np.asarray(archive[name])
                except ValueError as error:
                    if "pickle" not in str(error):
                        raise
                    raise ValueError(
                        f"'{name}' is a pickled array of objects, which could run code; save it "
                        "as numbers, or as text with .astype(str)"
                    ) from error
    except (*ZIP_DAMAGE, MemoryError) as error:
        raise ValueError("it is cut short, or is no .npz file; write it again") from error
    return arrays


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic_writer(path) as stream:
        np.savez(stream, allow_pickle=False, **arrays)
