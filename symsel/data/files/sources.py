"""From a path to the files that it names: itself, a folder's, a glob's, or an archive's."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast

from symsel.core.errors import InputError
from symsel.core.io import check_unpacked
from symsel.data.files.other_atoms import is_known_to_ase
from symsel.data.files.shapes import MESH_SUFFIXES

XYZ_SUFFIXES = (".xyz", ".extxyz")
SDF_SUFFIXES = (".sdf", ".sd", ".mol")
HDF5_SUFFIXES = (".h5", ".hdf5")
POINT_SUFFIXES = (".pts", ".asc", ".npy")
OWN_SUFFIXES = (
    *XYZ_SUFFIXES,
    *SDF_SUFFIXES,
    *HDF5_SUFFIXES,
    *POINT_SUFFIXES,
    *MESH_SUFFIXES,
    ".npz",
)
TEXT_SUFFIXES = (".txt", ".csv")
"""Lists of points, but only in a folder that holds nothing more telling."""
NO_STRUCTURES = (".json", ".py", ".png", ".html", ".log", ".out", ".md", ".xml", ".yaml", ".in")
"""ASE has formats by these names, but in a folder they are far more often something else."""
ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MOST_MEMBERS = 5_000_000


@dataclass(frozen=True)
class Source:
    label: str
    """How messages name it."""
    relative: PurePosixPath
    """From the folder, glob or archive that it was found in."""
    raw: Callable[[], BinaryIO]
    file: Path | None = None
    """Unless it lies in an archive."""

    @property
    def plain_name(self) -> PurePosixPath:
        return _uncompressed(self.relative)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self.raw() as stream:
            unpack = COMPRESSIONS.get(self.relative.suffix.lower())
            yield io.BufferedReader(_Limited(unpack(stream), stream)) if unpack else stream


def find_files(path: Path) -> list[tuple[Path, PurePosixPath]]:
    """Each with its place below `path`, in natural order: frame2 before frame10."""
    if path.is_file():
        return [(path, PurePosixPath(path.name))]
    if path.is_dir():
        root = path
        walk = os.walk(path, followlinks=True)
        found = [Path(folder, name) for folder, _, names in walk for name in names]
    else:
        root = next(folder for folder in path.parents if folder.is_dir())
        pattern = path.relative_to(root).as_posix()
        found = [file for file in root.glob(pattern) if file.is_file()]
        if not found:
            what = "matches no file" if set("*?[") & set(pattern) else "does not exist"
            raise InputError(f"{path} {what}; a path is relative to the spec's own folder")
    start = len(root.parts)
    files = {PurePosixPath(*file.parts[start:]): file for file in found}
    names = [name for name in files if not _is_hidden(name)]
    if root == path:
        names = _choose(names)
    if not names:
        raise InputError(f"found no file of structures in {path}")
    return [(files[name], name) for name in sorted(names, key=_natural)]


def sources_in(file: Path, relative: PurePosixPath) -> Iterator[Source]:
    """An archive is read in place, and nothing is unpacked to disk."""
    if not ARCHIVE.search(file.name):
        yield Source(str(file), relative, lambda: file.open("rb"), file)
        return
    total, packed = 0, file.stat().st_size
    for count, (name, size, raw) in enumerate(_members(file)):
        total += size
        check_unpacked(total, packed)
        if count >= MOST_MEMBERS:
            raise ValueError(f"it holds more than the limit of {MOST_MEMBERS:,} files")
        inner = PurePosixPath(name)
        if not _is_hidden(inner) and _holds_structures(inner):
            yield Source(f"{file}/{name}", inner, raw)


def _members(file: Path) -> Iterator[tuple[str, int, Callable[[], Any]]]:
    if file.suffix.lower() == ".zip":
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, partial(archive.open, entry)
        return
    with tarfile.open(file, "r|*") as tar:
        for member in tar:
            if member.isfile():
                yield member.name, member.size, partial(_extracted, tar, member)


def _extracted(tar: tarfile.TarFile, member: tarfile.TarInfo) -> BinaryIO:
    """In memory, since a compressed stream cannot seek."""
    return io.BytesIO(cast(BinaryIO, tar.extractfile(member)).read())


def _choose(names: list[PurePosixPath]) -> list[PurePosixPath]:
    if chosen := [name for name in names if _holds_structures(name)]:
        return chosen
    if archives := [name for name in names if ARCHIVE.search(name.name)]:
        return archives
    for suffix in TEXT_SUFFIXES:
        texts = [name for name in names if name.suffix.lower() == suffix]
        # Beside class folders lie lists of names and licences.
        deepest = max((len(name.parts) for name in texts), default=0)
        if chosen := [n for n in texts if len(n.parts) == deepest and not _is_prose(n)]:
            return chosen
    return []


def _holds_structures(name: PurePosixPath) -> bool:
    suffix = _uncompressed(name).suffix.lower()
    if suffix in OWN_SUFFIXES:
        return True
    skipped = suffix in (*TEXT_SUFFIXES, *NO_STRUCTURES) or _is_prose(name)
    return not skipped and is_known_to_ase(name.name)


def _is_prose(name: PurePosixPath) -> bool:
    return name.stem.lower() in ("readme", "license", "licence", "labels", "targets")


def _is_hidden(name: PurePosixPath) -> bool:
    return any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in name.parts)


def _uncompressed(name: PurePosixPath) -> PurePosixPath:
    return name.with_suffix("") if name.suffix.lower() in COMPRESSIONS else name


def _natural(name: PurePosixPath) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), str(name)), str(name)


class _Limited(io.RawIOBase):
    """A decompressed stream that ends in an error once it passes the limit."""

    def __init__(self, stream: Any, packed: BinaryIO) -> None:
        self._stream, self._packed = stream, packed

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        check_unpacked(self._stream.tell(), self._packed.tell())
        return self._stream.readinto(buffer)
