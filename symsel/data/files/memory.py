"""Data that is given in memory. It is kept in the cache, where it is read like any file."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symsel.core.cache import Arrays, cache_folder
from symsel.core.io import atomic_writer
from symsel.core.splits import split_called
from symsel.data.files.formats import ReadOptions
from symsel.data.files.given import end_to_end, read_given


def as_paths(data: Any) -> Any:
    """A spec's `dataset.path` for named arrays or ASE's `Atoms`, whole or split by split."""
    if not (isinstance(data, Mapping) and data and all(split_called(str(key)) for key in data)):
        return _saved(data)
    return {
        split: {name: _saved(each) for name, each in part.items()}
        if _are_test_sets(split, part)
        else _saved(part)
        for split, part in data.items()
    }


def _are_test_sets(split: str, part: Any) -> bool:
    def holds_structures(value: Any) -> bool:
        return isinstance(value, Mapping) or (
            isinstance(value, list | tuple) and hasattr(value[0], "numbers")
        )

    named = split_called(split) == "test" and isinstance(part, Mapping)
    return named and all(len(value) and holds_structures(value) for value in part.values())


def _saved(data: Any) -> Path:
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **_arrays(data))
    # Its folder is named by its content, and its own name gives the structures their ids.
    file = (
        cache_folder() / "given" / hashlib.sha256(stream.getbuffer()).hexdigest()[:16] / "data.npz"
    )
    if not file.exists():
        with atomic_writer(file) as target:
            target.write(stream.getbuffer())
    return file


def _arrays(data: Any) -> Arrays:
    if isinstance(data, Mapping):
        return end_to_end(data)
    contents = read_given(data, ReadOptions())
    structures = contents.structures
    arrays = {field.name: values for field, values in contents.labels.items()}
    arrays |= {
        "positions": structures.positions[:, : 3 - structures.planar],
        "sizes": structures.sizes,
    }
    arrays |= {} if structures.is_cloud else {"elements": structures.elements}
    return arrays | ({} if structures.cells is None else {"cell": structures.cells})
