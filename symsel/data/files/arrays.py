"""Structures held as named arrays, in `.npz` and HDF5 files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays
from symsel.core.errors import find_name
from symsel.core.io import check_unpacked
from symsel.core.numerals import to_text
from symsel.core.options import Options
from symsel.core.prose import first_few
from symsel.core.splits import split_called
from symsel.data.files.record import Record, atomic_number, periodic_part

USUAL_NAMES = {
    "positions": "positions pos R coords coordinates xyz points conformations data",
    "elements": "elements z atomic_numbers numbers nuclear_charges species atoms symbols charges",
    "sizes": "sizes n_atoms num_atoms natoms N",
    "cell": "cell cells lattice box",
    "pbc": "pbc",
    "ids": "ids id names",
}
FORCES = re.compile(r"^F$|(?i:force)")
CELL = re.compile(r"(?i)cell|^lattice|^angles$|^box_vectors$")
FRACTIONAL = re.compile(r"(?i)frac|scaled|reduced")
CLASS_NUMBERS = ("label", "labels")
"""Whole numbers under these names are classes, as in every data set of shapes."""


class ArrayNames(Options):
    """What the user's arrays are called, where that is not plain to see."""

    positions: str | None = None
    elements: str | None = None
    sizes: str | None = None
    cell: str | None = None
    pbc: str | None = None
    ids: str | None = None


def hdf5_groups(stream: BinaryIO) -> Iterator[tuple[str, Arrays]]:
    """The arrays and attributes of each group. A link to another file is not followed."""
    import h5py

    with h5py.File(stream) as file:
        groups: dict[str, list[Any]] = {}

        def note(path: str, item: Any) -> None:
            if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual):
                groups.setdefault(path.rpartition("/")[0], []).append(item)

        file.visititems(note)
        declared = sum(item.nbytes for items in groups.values() for item in items)
        check_unpacked(declared, file.id.get_filesize())
        for path, items in groups.items():
            arrays = {key: np.asarray(value) for key, value in file[path or "/"].attrs.items()}
            for item in items:
                content = item.asstr() if h5py.check_string_dtype(item.dtype) else item
                array = np.asarray(content[()])
                arrays[item.name.rpartition("/")[2]] = array if content is item else to_text(array)
            yield path, arrays


def has_positions(arrays: Arrays) -> bool:
    return any(map(_could_be_positions, arrays.values()))


def records_in(arrays: Arrays, names: ArrayNames, classes: Sequence[str]) -> Iterator[Record]:
    """Arrays with names such as `X_train` and `X_test` are read split by split."""
    by_split: dict[str | None, Arrays] = defaultdict(dict)
    for name, array in arrays.items():
        words = name.split("_")
        rest = "_".join(word for word in words if not split_called(word)) or name
        by_split[next(filter(None, map(split_called, words)), None)][rest] = array
    shared = by_split.pop(None, {})
    if not (by_split and all(map(has_positions, by_split.values()))):
        yield from _records(arrays, names, classes)
        return
    for split, own in by_split.items():
        yield from _records(shared | own | {"split": np.array(split)}, names, classes)


def _records(arrays: Arrays, names: ArrayNames, classes: Sequence[str]) -> Iterator[Record]:
    """Stacked, padded with zeros, or laid end to end with their sizes."""
    roles = _roles(arrays, names)
    parts = {role: arrays[name] for role, name in roles.items()}
    positions, elements = _each_structure(parts, roles)
    count = len(positions)
    cells = _repeated(parts, roles, "cell", count, (3, 3))
    repeats = _repeated(parts, roles, "pbc", count, (3,))
    others = {name: array for name, array in arrays.items() if name not in roles.values()}
    columns = dict(_columns(others, count, classes if elements is None else None))
    ids = to_text(parts["ids"]).ravel().tolist() if "ids" in parts else [""] * count
    if len(ids) != count:
        raise ValueError(f"'{roles['ids']}' has {len(ids):,} names for {count:,} structures")
    has_forces = any(map(FORCES.search, others))
    misfits = {
        name: f"has shape {others[name].shape}, and there are {count:,} structures"
        for name in others.keys() - columns.keys()
    }
    if (fractional := FRACTIONAL.search(roles["positions"])) and cells is None:
        raise ValueError(f"'{roles['positions']}' needs a cell; name its array in arrays.cell")
    for row in range(count):
        points = np.asarray(positions[row], dtype=np.float64)[:, :3]
        points = points @ cells[row] if fractional and cells is not None else points
        keys = {name: column[row] for name, column in columns.items()}
        record = Record(points, keys=keys, name=ids[row], has_forces=has_forces, misfits=misfits)
        if elements is not None:
            real = elements[row] > 0
            if not real.all() and np.ptp(np.nan_to_num(points[~real]), axis=0).any():
                raise ValueError(
                    f"'{roles['elements']}' is 0 for atoms that are no padding, so it seems to "
                    "hold indices of types; give atomic numbers or symbols"
                )
            record.positions, record.elements = points[real], elements[row][real].tobytes()
            if cells is not None:
                pbc = cells[row].any(axis=1) if repeats is None else repeats[row]
                record.cell = periodic_part(cells[row], pbc)
        yield record


def _roles(arrays: Arrays, names: ArrayNames) -> dict[str, str]:
    listed = first_few([f"{name} {array.shape}" for name, array in arrays.items()])
    roles = {}
    for role, usual in USUAL_NAMES.items():
        if asked := getattr(names, role):
            if (found := find_name(asked, arrays)) is None:
                raise ValueError(f"it has no array '{asked}' for arrays.{role}; it has {listed}")
            roles[role] = found
            continue
        present = filter(None, (find_name(name, arrays) for name in usual.split()))
        if found := next((name for name in present if _fits(role, arrays[name])), None):
            roles[role] = found
    unnamed = {name: array for name, array in arrays.items() if name not in roles.values()}
    if "positions" not in roles:
        fitting = [
            name
            for name, array in unnamed.items()
            if _could_be_positions(array) and not (FORCES.search(name) or CELL.search(name))
        ]
        if len(fitting) != 1:
            raise ValueError(f"say which array holds the positions in arrays.positions: {listed}")
        roles["positions"] = fitting[0]
    cells = [name for name, array in unnamed.items() if CELL.search(name) and array.ndim > 1]
    if "cell" not in roles and cells:
        # Even one of the wrong shape, since dropping it would turn crystals into molecules.
        roles["cell"] = max(cells, key=lambda name: arrays[name].size)
    shape = arrays[roles["positions"]].shape
    if "elements" not in roles:
        # Taking atoms for a cloud would quietly drop their elements.
        fitting = [
            name
            for name, array in unnamed.items()
            if array.dtype.kind in "iuUS"
            and array.shape in (shape[:-1], shape[-2:-1])
            and array.shape != shape[:-2]
            and name.lower() not in ("pid", "seg", "faceid", "label_seg", "segmentation")
        ]
        if len(fitting) > 1:
            raise ValueError(f"say which array holds the elements in arrays.elements: {listed}")
        if fitting:
            roles["elements"] = fitting[0]
    return roles


def _fits(role: str, array: NDArray[Any]) -> bool:
    if role == "positions":
        return _could_be_positions(array)
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array % 1 == 0).all())
    if role == "elements":
        return array.ndim > 0 and (whole or array.dtype.kind in "US")
    return role != "sizes" or bool(whole)


def _could_be_positions(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f" and array.ndim in (2, 3) and 3 <= array.shape[-1] <= 9


def _each_structure(
    parts: Arrays, roles: Mapping[str, str]
) -> tuple[Sequence[NDArray[Any]], Sequence[NDArray[np.uint8]] | None]:
    positions, sizes = parts["positions"], parts.get("sizes")
    described = f"'{roles['positions']}' has shape {positions.shape}"
    if positions.ndim not in (2, 3) or positions.shape[-1] < 3 or positions.dtype.kind not in "fiu":
        raise ValueError(f"{described}; positions are numbers, as (structures, points, 3)")
    elements = None
    if "elements" in parts:
        if parts["elements"].shape not in (positions.shape[:-1], positions.shape[-2:-1]):
            mismatch = f"'{roles['elements']}' has shape {parts['elements'].shape}"
            raise ValueError(f"{described}, but {mismatch}; give one element for each position")
        elements = np.broadcast_to(_atomic_numbers(parts["elements"]), positions.shape[:-1])
    if sizes is None:
        shape = (-1, *positions.shape[-2:])
        stacked = positions.reshape(shape) if positions.ndim == 2 else positions
        return list(stacked), None if elements is None else list(np.atleast_2d(elements))
    counts = sizes.astype(np.int64).ravel()
    if positions.ndim == 3 and len(counts) == 1:
        counts = counts.repeat(len(positions))
    end_to_end = positions.ndim == 2 and counts.sum() == len(positions)
    padded = positions.ndim == 3 and len(counts) == len(positions)
    if (counts < 0).any() or not (end_to_end or (padded and counts.max() <= positions.shape[1])):
        counted = f"'{roles['sizes']}' counts {counts.sum():,} points in {len(counts):,} structures"
        raise ValueError(f"{described}, but {counted}; make them agree")

    def cut(array: NDArray[Any]) -> list[NDArray[Any]]:
        if end_to_end:
            return np.split(array, np.cumsum(counts)[:-1])
        return [row[:count] for row, count in zip(array, counts.tolist(), strict=True)]

    return cut(positions), None if elements is None else cut(elements)


def _atomic_numbers(array: NDArray[Any]) -> NDArray[np.uint8]:
    """Zero, −1 and empty text are padding."""
    kinds, places = np.unique(array, return_inverse=True)
    words = to_text(kinds).tolist()
    numbers = [0 if word in ("", "0", "-1") else atomic_number(word.strip()) for word in words]
    return np.array(numbers, dtype=np.uint8)[places].reshape(array.shape)


def _repeated(
    parts: Arrays, roles: Mapping[str, str], role: str, count: int, shape: tuple[int, ...]
) -> NDArray[Any] | None:
    """One for each structure, whether they share it or not."""
    if (array := parts.get(role)) is None:
        return None
    size = int(np.prod(shape))
    if array.size in (size, count * size):
        return np.broadcast_to(array.reshape(-1, *shape), (count, *shape))
    if role == "pbc" and array.size in (1, count):
        return np.broadcast_to(array.reshape(-1, 1), (count, 3))
    raise ValueError(f"'{roles[role]}' has shape {array.shape}, not {(count, *shape)}; mend it")


def _columns(
    arrays: Arrays, count: int, classes: Sequence[str] | None
) -> Iterator[tuple[str, list[Any]]]:
    for name, array in arrays.items():
        if array.dtype.kind not in "biufUS":
            continue
        values = (to_text(array) if array.dtype.kind == "S" else array).ravel()
        if name.lower() == "smiles" and values.dtype == "U1":
            values = np.array(["".join(values)])  # ANI keeps it letter by letter.
        if values.size not in (1, count):
            continue
        cells = np.broadcast_to(values, count).tolist()
        if classes is not None and name.lower() in CLASS_NUMBERS and array.dtype.kind in "iu":
            known = dict(enumerate(classes))
            cells = [known.get(label, f"class {label}") for label in cells]
        yield name, cells
