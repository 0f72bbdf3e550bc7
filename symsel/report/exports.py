"""Writing reports and figures where the user asks, but never over their own work."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from symsel.core.cache import cache_folder
from symsel.core.errors import InputError
from symsel.core.io import atomic_writer


def export(contents: Mapping[Path, bytes], *, force: bool = False) -> None:
    """A file is replaced only if symsel wrote it, and nobody has edited it since."""
    for file, content in contents.items():
        old = file.read_bytes() if file.is_file() and not force else b""
        if old not in (b"", content) and not _receipt(old).exists():
            raise InputError(
                f"{file} exists, and is not as symsel wrote it; name another, or add --force"
            )
    for file, content in contents.items():
        if file.exists() and not file.is_file():
            file.write_bytes(content)  # A pipe or a device, which cannot be replaced.
            continue
        with atomic_writer(file.resolve()) as stream:
            stream.write(content)
        with suppress(OSError):
            _receipt(content).parent.mkdir(parents=True, exist_ok=True)
            _receipt(content).touch()


def _receipt(content: bytes) -> Path:
    return cache_folder() / "written" / hashlib.sha256(content).hexdigest()[:32]
