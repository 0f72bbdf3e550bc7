"""Fetching ModelNet40 in its HDF5 layout."""

import hashlib
import sys
import tempfile
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from symsel.core.cache import cache_folder
from symsel.core.errors import InputError
from symsel.core.io import check_unpacked

URL = (
    "https://github.com/ma-xu/pointMLP-pytorch/releases/download/"
    "Modenet40_dataset/modelnet40_ply_hdf5_2048.zip"
)
FOLDER = "modelnet40_ply_hdf5_2048"
CHECKSUMS = {
    "ply_data_test1.h5": "aba4b12a67c34391cc3c015a6f08ed4b",
    "ply_data_test0.h5": "e9732e6d83b09e79e9a7617df058adee",
    "ply_data_train0.h5": "3176385ffc31a7b6b5af22191fd920d1",
    "ply_data_train1.h5": "e3f613fb500559403b34925112754dc4",
    "ply_data_train2.h5": "0c56e233a090ff87c3049d4ce08e7d8b",
    "ply_data_train3.h5": "9d2af465adfa33a3285c369f3ca66c45",
    "ply_data_train4.h5": "dff38de489b2c41bfaeded86c2208984",
}
"""MD5s. They are published for the files, not for the archive."""
LAYOUTS = (
    "ply_data_{train,test}*.h5 with shape_names.txt, or <class>/{train,test}/*.off, "
    "or <class>/<id>.txt with modelnet40_{train,test}.txt"
)


def is_known_download(folder: Path) -> bool:
    """One file is enough to tell it from another data set in the same layout."""
    return _is_sound(folder, next(iter(CHECKSUMS)))


def download_folder() -> Path:
    return cache_folder() / FOLDER


def download() -> None:
    """The folder appears in the cache only once all of it has been checked."""
    import pooch

    folder = download_folder()
    print(f"Downloading ModelNet40 (for academic research only) from {URL}", file=sys.stderr)
    pooch.get_logger().setLevel("WARNING")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            file = pooch.retrieve(
                URL, None, "archive.zip", scratch, None, None, sys.stderr.isatty()
            )
            with ZipFile(file) as archive:
                unpacked_size = sum(entry.file_size for entry in archive.infolist())
                check_unpacked(unpacked_size, Path(file).stat().st_size)
                archive.extractall(Path(scratch, "unpacked"))  # It lets no name lead outside.
            unpacked = Path(scratch, "unpacked", FOLDER)
            if unsound := [name for name in CHECKSUMS if not _is_sound(unpacked, name)]:
                raise _advice(f"{unsound[0]} does not match its checksum")
            unpacked.rename(folder)
    except (OSError, ValueError, BadZipFile) as error:
        raise _advice(type(error).__name__) from error


def _is_sound(folder: Path, name: str) -> bool:
    if not (folder / name).is_file():
        return False
    with (folder / name).open("rb") as stream:
        digest = hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False))
    return digest.hexdigest() == CHECKSUMS[name]


def _advice(reason: str) -> InputError:
    return InputError(
        f"ModelNet40 is not here, and downloading it failed ({reason}). Unpack {URL} or "
        "modelnet.cs.princeton.edu/ModelNet40.zip into a folder, and name that folder in "
        f"SYMSEL_DATA or dataset.path. The layouts that work are {LAYOUTS}"
    )
