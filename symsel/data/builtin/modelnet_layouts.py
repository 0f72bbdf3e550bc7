"""The three layouts in which people hold ModelNet40."""

import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays, parse_once
from symsel.core.errors import InputError, describe
from symsel.data.builtin.modelnet_download import is_known_download
from symsel.data.files.shapes import sample_mesh
from symsel.symmetry.axes import Axis

MOST_POINTS = 1024
HDF5_FILES = "ply_data_t*.h5"
MESH_FILES = "*/t*/*.off"
TEXT_LISTS = ("modelnet40_train.txt", "modelnet40_test.txt")


@dataclass(frozen=True, eq=False)
class Shapes:
    ids: NDArray[np.str_]
    clouds: NDArray[np.floating[Any]]
    """(shapes, points, 3)"""
    labels: NDArray[np.int64]
    classes: Sequence[str]
    in_test: NDArray[np.bool_]
    up: Axis


def find_reader(path: Path) -> "partial[Shapes] | None":
    """Look in `path`, and then in the folders that unpacking an archive there makes."""
    inside = sorted(
        folder for folder in path.glob("*") if folder.name.lower().startswith("modelnet40")
    )
    for folder in (path, *inside, *(folder / folder.name for folder in inside)):
        if any(folder.glob(HDF5_FILES)):
            return partial(_read_hdf5, folder)
        if (folder / TEXT_LISTS[0]).exists():
            return partial(_read_text, folder)
        if any(folder.glob(MESH_FILES)):
            return partial(_read_meshes, folder)
    return None


def _read_hdf5(folder: Path) -> Shapes:
    import h5py

    classes = _words(folder / "shape_names.txt")
    files = sorted(folder.glob(HDF5_FILES))
    for listing in folder.glob("t*_files.txt"):
        # These lists carry a folder of their own before each name.
        for name in (PurePosixPath(word).name for word in _words(listing)):
            if folder / name not in files:
                raise InputError(f"{listing} lists {name}, which is not in {folder}")
    ids, clouds, labels, in_test = [], [], [], []
    for file in files:
        with _reading(file), h5py.File(file) as content:
            clouds.append(content["data"][:, :MOST_POINTS, :3])
            labels.append(content["label"][:].astype(np.int64).reshape(len(clouds[-1])))
            if clouds[-1].shape[1:] != (clouds[0].shape[1], 3):
                raise ValueError(f"its clouds have shape {clouds[-1].shape[1:]}")
            if not np.isin(labels[-1], range(len(classes))).all():
                raise ValueError(f"it has labels beyond the {len(classes)} of shape_names.txt")
        ids += _hdf5_ids(file, len(labels[-1]))
        in_test += ["test" in file.name] * len(labels[-1])
    up: Axis = "y" if is_known_download(folder) else "z"
    return Shapes(
        np.array(ids),
        np.concatenate(clouds),
        np.concatenate(labels),
        classes,
        np.array(in_test),
        up,
    )


def _hdf5_ids(file: Path, count: int) -> list[str]:
    index = file.with_name(re.sub(r"(\d*)\.h5$", r"_\1_id2file.json", file.name))
    if not index.exists():
        return [f"{file.stem}:{row:05}" for row in range(count)]
    with _reading(index):
        names = [PurePosixPath(name).stem for name in json.loads(index.read_bytes())]
        if len(names) != count:
            raise ValueError(f"it names {len(names):,} shapes, and {file.name} has {count:,}")
    return names


def _read_text(folder: Path) -> Shapes:
    train, test = (_words(folder / name) for name in TEXT_LISTS)
    names = [shape.rpartition("_")[0] for shape in train + test]
    files = [
        folder / name / f"{shape}.txt" for name, shape in zip(names, train + test, strict=True)
    ]

    def read(file: Path) -> NDArray[np.float64]:
        columns = (0, 1, 2)
        return np.loadtxt(
            file, delimiter=",", usecols=columns, max_rows=MOST_POINTS, encoding="utf-8-sig"
        )

    return _from_files(files, read, names, [False] * len(train) + [True] * len(test), "y")


def _read_meshes(folder: Path) -> Shapes:
    # An archive made on a Mac leaves a hidden `._name.off` beside each mesh.
    files = [
        file
        for file in sorted(folder.glob(MESH_FILES))
        if file.parent.name in ("train", "test") and not file.name.startswith(".")
    ]
    names = [file.parents[1].name for file in files]
    return _from_files(
        files, _sample_mesh, names, [file.parent.name == "test" for file in files], "z"
    )


def _sample_mesh(file: Path) -> NDArray[np.float64]:
    points = sample_mesh(file.read_bytes(), "off", MOST_POINTS, seed=zlib.crc32(file.stem.encode()))
    # Meshes may lie far from the origin, and the copy that is kept is in float32.
    return points - points.mean(axis=0)


def _from_files(
    files: Sequence[Path],
    read: Callable[[Path], NDArray[np.float64]],
    names: Sequence[str],
    in_test: Sequence[bool],
    up: Axis,
) -> Shapes:
    def parse() -> Arrays:
        from rich.console import Console
        from rich.progress import track

        clouds = []
        progress = {
            "console": Console(stderr=True),
            "transient": True,
            "disable": not sys.stderr.isatty(),
        }
        for file in track(files, "Reading ModelNet, once", **progress):  # type: ignore[arg-type]
            with _reading(file):
                clouds.append(read(file).astype(np.float32))
                if clouds[-1].shape != clouds[0].shape:
                    raise ValueError(
                        f"{len(clouds[-1])} points, where {files[0].name} has {len(clouds[0])}"
                    )
        return {"clouds": np.stack(clouds)}

    if missing := [file for file in files if not file.exists()]:
        raise InputError(f"{missing[0]} is listed but missing; unpack the archive again")
    if not files:
        raise InputError("its lists of shapes are empty; unpack the archive again")
    classes, labels = np.unique(names, return_inverse=True)
    clouds = parse_once("modelnet-1", files, parse)["clouds"]
    ids = np.array([file.stem for file in files])
    return Shapes(ids, clouds, labels, classes.tolist(), np.array(in_test), up)


def _words(file: Path) -> list[str]:
    with _reading(file):
        return file.read_text(encoding="utf-8-sig").split()


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, IndexError, TypeError) as error:
        raise InputError(f"cannot read {file} ({describe(error)}); unpack it again") from error
