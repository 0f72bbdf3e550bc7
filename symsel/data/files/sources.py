"""From a path to the files that it names: itself, a folder's, a glob's, or an archive's."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, cast

from symsel.core.errors import InputError
from symsel.core.io import check_unpacked
from symsel.core.prose import first_few, plural
from symsel.data.files.cp2k import cp2k_files, is_not_positions
from symsel.data.files.other_atoms import is_known_to_ase
from symsel.data.files.potentials import DEEPMD_TYPES, deepmd_files
from symsel.data.files.shapes import MESH_SUFFIXES

XYZ_SUFFIXES = (".xyz", ".extxyz")
SDF_SUFFIXES = (".sdf", ".sd", ".mol")
PDB_SUFFIXES = (".pdb", ".ent")
ARRAY_SUFFIXES = (".npz", ".npy", ".h5", ".hdf5", ".hdf", ".h5md", ".mat")
SCAN_SUFFIXES = (".las", ".laz", ".pcd")
POINT_SUFFIXES = (".pts", ".asc")
JSON_SUFFIXES = (".json", ".jsonl")
OWN_SUFFIXES = (
    *XYZ_SUFFIXES,
    *SDF_SUFFIXES,
    *PDB_SUFFIXES,
    *ARRAY_SUFFIXES,
    *SCAN_SUFFIXES,
    *POINT_SUFFIXES,
    *MESH_SUFFIXES,
    *(".mol2", ".mmcif", ".cfg", ".dump", ".lammpstrj", ".lmp"),
)
TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
LAST_RESORTS = (".txt", *JSON_SUFFIXES, ".csv", ".tsv", ".data")
"""Often something else, so they count only in a folder that holds nothing more telling."""
NO_STRUCTURES = (".py", ".png", ".html", ".log", ".out", ".md", ".xml", ".yaml", ".in")
"""ASE has formats by these names, but in a folder they are far more often something else."""
ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DOCUMENTS = ("readme", "license", "licence")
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
        found = _walk(path)
    else:
        root = next(folder for folder in path.parents if folder.is_dir())
        pattern = path.relative_to(root).as_posix()
        found = [file for file in root.glob(pattern) if file.is_file()]
        if not found:
            what = "matches no file" if set("*?[") & set(pattern) else "does not exist"
            raise InputError(f"{path} {what}; a path is relative to the spec's own folder")
    # These are read with another file, and hold no structures by themselves.
    parts = {part for file in found for part in parts_of(file) if part != file}
    found = [file for file in found if file not in parts]
    start = len(root.parts)
    files = {PurePosixPath(*file.parts[start:]): file for file in found}
    names = [name for name in files if not _is_hidden(name)]
    if root == path:
        names = _choose(names)
    if not names:
        kinds = first_few(sorted({name.suffix or name.name for name in files}), 8)
        only = f", only {kinds}; to have those read, name them with a glob" if kinds else ""
        raise InputError(f"found no file of structures in {path}{only}")
    return [(files[name], name) for name in sorted(names, key=_natural)]


def _walk(folder: Path) -> list[Path]:
    walk = os.walk(folder, followlinks=True)
    return [Path(parent, name) for parent, _, names in walk for name in names]


def parts_of(file: Path) -> list[Path]:
    """The files that belong to this one, in formats that spread a structure over several."""
    return deepmd_files(file.parent) if file.name == DEEPMD_TYPES else [*cp2k_files(file).values()]


def notes_on_unread(paths: Iterable[Path], read: Collection[Path]) -> list[str]:
    """Name whatever else the folders among `paths` hold."""
    known = set(read)
    notes = []
    for folder in filter(Path.is_dir, paths):
        unread = (file.relative_to(folder) for file in _walk(folder) if file not in known)
        notes += note_on_skipped(folder, [PurePosixPath(*file.parts) for file in unread])
    return notes


def note_on_skipped(within: Path, names: list[PurePosixPath]) -> list[str]:
    shown = [n for n in names if not (_is_hidden(n) or n.stem.lower() in DOCUMENTS)]
    # One of each kind comes first, so that a long list hides none of them.
    shown.sort(key=_natural)
    firsts = {name.suffix: name for name in reversed(shown)}.values()
    listed = first_few([str(name) for name in dict.fromkeys([*firsts, *shown])], 12)
    count = plural(len(shown), "file")
    return [f"Not read as structures: {count} in {within.name} ({listed})."] if shown else []


def sources_in(
    file: Path, relative: PurePosixPath, skipped: list[PurePosixPath]
) -> Iterator[Source]:
    """An archive is read in place. Its members that hold no structures are added to `skipped`."""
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
        else:
            skipped.append(inner)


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
                yield (
                    member.name,
                    member.size,
                    partial(_extracted, cache(partial(_content, tar, member))),
                )


def _content(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    return cast(BinaryIO, tar.extractfile(member)).read()


def _extracted(content: Callable[[], bytes]) -> BinaryIO:
    """In memory, since a compressed stream cannot seek, and a file may be opened twice."""
    return io.BytesIO(content())


def _choose(names: list[PurePosixPath]) -> list[PurePosixPath]:
    if chosen := [name for name in names if _holds_structures(name)]:
        return chosen
    if archives := [name for name in names if ARCHIVE.search(name.name)]:
        return archives
    kinds = []
    for suffix in LAST_RESORTS:
        texts = [name for name in names if _uncompressed(name).suffix.lower() == suffix]
        # Beside class folders lie lists of names and licences.
        deepest = max((len(name.parts) for name in texts), default=0)
        kinds.append([n for n in texts if len(n.parts) == deepest and not _is_prose(n)])
    return max(kinds, key=len)


def _holds_structures(name: PurePosixPath) -> bool:
    suffix = _uncompressed(name).suffix.lower()
    if suffix in OWN_SUFFIXES or name.name == DEEPMD_TYPES:
        return not is_not_positions(name)
    skipped = suffix in (*LAST_RESORTS, *NO_STRUCTURES) or _is_prose(name)
    return not skipped and is_known_to_ase(name.name)


def _is_prose(name: PurePosixPath) -> bool:
    return name.stem.lower() in (*DOCUMENTS, "labels", "targets", "id_prop", "atom_init")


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
