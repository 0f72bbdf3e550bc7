"""HDF5 files, as one set of named arrays for each group that holds positions."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays
from symsel.core.io import check_unpacked
from symsel.core.numerals import to_text
from symsel.data.files.arrays import ArrayNames, could_hold_positions, names_positions

ROOT = PurePosixPath()
Groups = dict[PurePosixPath, Arrays]


def hdf5_groups(stream: BinaryIO, names: ArrayNames) -> Iterator[tuple[str, Arrays]]:
    """Each with the arrays of the groups that can only belong to it, and of those above it."""
    groups = _read(stream)
    holders = [path for path, arrays in groups.items() if names_positions(arrays, names, path)]
    holders = holders or [path for path, arrays in groups.items() if could_hold_positions(arrays)]
    if not holders:
        yield "", {str(path / name): a for path in groups for name, a in groups[path].items()}
        return
    below = defaultdict(list)
    for holder in holders:
        for path in (holder, *holder.parents):
            below[path].append(holder)
    merged = {holder: dict(groups[holder]) for holder in holders}
    for path in sorted(groups.keys() - merged.keys(), key=lambda path: (-len(path.parts), path)):
        nearest = next(each for each in (path, *path.parents) if each in below)
        for holder in [nearest] if nearest in merged else below[nearest]:
            for name, array in groups[path].items():
                taken = name in merged[holder]
                merged[holder][f"{path.name}/{name}" if taken else name] = array
    for holder, arrays in merged.items():
        yield "" if holder == ROOT else str(holder), arrays


def _read(stream: BinaryIO) -> Groups:
    """Data sets and attributes. A link to another file is not followed."""
    import h5py

    with h5py.File(stream) as file:
        items: list[tuple[PurePosixPath, Any]] = [(ROOT, file)]
        file.visititems(lambda path, item: items.append((PurePosixPath(path), item)))
        datasets = [
            (path, item)
            for path, item in items
            if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        ]
        check_unpacked(sum(item.nbytes for _, item in datasets), file.id.get_filesize())
        groups: Groups = defaultdict(dict)
        for path, item in items:
            if isinstance(item, h5py.Group):
                groups[path] |= {key: _array(value) for key, value in item.attrs.items()}
        for path, item in datasets:
            # H5MD keeps a quantity as the group `position`, with `value` beside `step` and `time`.
            named = path.parent if path.name == "value" and path.parent != ROOT else path
            groups[named.parent][named.name] = _array(item[()])
            for key in item.attrs:
                if key.lower() in ("unit", "units"):
                    groups[named.parent][f"{named.name}_unit"] = _array(item.attrs[key])
        return groups


def _array(value: Any) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype.kind == "O" and all(isinstance(each, str | bytes) for each in array.flat):
        array = np.array(array.tolist())
    return to_text(array) if array.dtype.kind == "S" else array
