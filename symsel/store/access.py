"""Reading that takes a damaged file for a missing one, and writing that is whole or nothing."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from symsel.core.io import ZIP_DAMAGE, atomic_writer, read_arrays

MISSING_OR_DAMAGED = (
    FileNotFoundError,
    NotADirectoryError,
    ValueError,
    TypeError,
    KeyError,
    *ZIP_DAMAGE,
)

Contents = TypeVar("Contents")


def read(file: Path, load: Callable[[Path], Contents]) -> Contents | None:
    try:
        return load(file)
    except MISSING_OR_DAMAGED:
        return None


def load_arrays(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        return read_arrays(stream)


def write(file: Path, content: bytes) -> None:
    with atomic_writer(file) as stream:
        stream.write(content)


def sealed(text: bytes) -> bytes:
    """A JSON object with a checksum of all its other bytes as its first key."""
    return b'{"crc32": "%08x",' % zlib.crc32(text[1:]) + text[1:]


def unsealed(content: bytes) -> Any:
    """Format 1 had neither a checksum nor a `format_version`, and no one flip removes both."""
    values = json.loads(content)
    is_sealed = "crc32" in values or "format_version" in values
    if is_sealed and content != sealed(b"{" + content.partition(b",")[2]):
        raise ValueError("its checksum is wrong")
    return values
