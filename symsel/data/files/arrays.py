"""Structures held as named arrays, as in `.npz`, HDF5 and MATLAB files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays
from symsel.core.errors import find_name
from symsel.core.numerals import to_text
from symsel.core.options import Options
from symsel.core.prose import first_few
from symsel.core.splits import split_called
from symsel.data.files.layouts import OF_POINTS, OF_STRUCTURES, Layout
from symsel.data.files.record import Record, periodic_part
from symsel.data.files.shapes import further_columns
from symsel.data.files.species import HEAVIEST, element_of, type_label

USUAL_NAMES = {
    "positions": "positions position pos R coords coord coordinates xyz points conformations data",
    "elements": "elements z atomic_numbers numbers nuclear_charges species atoms symbols "
    "atom_types atom_type types type charges",
    "sizes": "sizes n_atoms num_atoms natoms n_points num_points N ptr offsets batch",
    "cell": "cell cells lattice box",
    "pbc": "pbc",
    "ids": "ids id names",
}
END_TO_END = ("ptr", "offsets", "batch")
CELL = re.compile(r"(?i)cell|^lattice|^angles$|^box_vectors$")
FRACTIONAL = re.compile(r"(?i)frac|scaled|reduced")
ATOMIC_NUMBERS = re.compile(r"(?i)^z$|number|charges")
TYPES = re.compile(r"(?i)type|kind|species|element|symbol")
POINT_LABELS = re.compile(r"(?i)^(y|pid|faceid)$|label|seg|mask|target|class|part|ind(ex|ices)")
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


def names_positions(arrays: Arrays, names: ArrayNames, group: PurePosixPath) -> bool:
    if names.positions:
        asked = PurePosixPath(names.positions.strip("/"))
        return (group / asked.name).match(str(asked)) and bool(find_name(asked.name, arrays))
    return _usual("positions", arrays) is not None


def could_hold_positions(arrays: Arrays) -> list[str]:
    fitting = {
        name: array.shape
        for name, array in arrays.items()
        if _fits("positions", name, array)
        and not any(pattern.search(name) for pattern in (OF_POINTS, OF_STRUCTURES, CELL))
    }
    # Two columns are 2D positions only for each point, and beside nothing that could be 3D ones.
    in_space = any(len(shape) == 3 and shape[-1] >= 3 for shape in fitting.values())
    return [
        name
        for name, shape in fitting.items()
        if shape[-1] >= 3
        or (not in_space and (len(shape) == 3 or name == _usual("positions", arrays)))
    ]


def records_in(arrays: Arrays, names: ArrayNames, classes: Sequence[str] = ()) -> Iterator[Record]:
    """Arrays with names such as `X_train` and `X_test` are read split by split."""
    by_split: dict[str | None, Arrays] = defaultdict(dict)
    for name, array in arrays.items():
        words = name.split("_")
        rest = "_".join(word for word in words if not split_called(word)) or name
        by_split[next(filter(None, map(split_called, words)), None)][rest] = array
    shared = by_split.pop(None, {})
    if not (by_split and all(map(could_hold_positions, by_split.values()))):
        yield from _records(arrays, names, classes)
        return
    for split, own in by_split.items():
        yield from _records(shared | own | {"split": np.array(split)}, names, classes)


def _records(arrays: Arrays, names: ArrayNames, classes: Sequence[str]) -> Iterator[Record]:
    roles = _roles(arrays, names)
    parts = {role: arrays[name] for role, name in roles.items()}
    layout, labels = _layout(parts, roles)
    count = len(layout.sizes)
    table = parts["positions"][layout.real].astype(np.float64)
    planar = table.shape[1] == 2
    positions = np.pad(table, [(0, 0), (0, 1)]) if planar else table[:, :3]
    for role, rank in (("cell", 2), ("pbc", 1)):
        if planar and role in parts and (given := parts[role]).shape[-rank:] == (2,) * rank:
            parts[role] = np.pad(given, [(0, 0)] * (given.ndim - rank) + [(0, 1)] * rank)
    cells = _repeated(parts, roles, "cell", count, (3, 3))
    repeats = _repeated(parts, roles, "pbc", count, (3,))
    if FRACTIONAL.search(roles["positions"]):
        if cells is None:
            raise ValueError(f"'{roles['positions']}' needs a cell; name its array in arrays.cell")
        positions = np.einsum("pv,pvx->px", positions, cells[layout.batch_index])
    ids = to_text(parts["ids"].ravel()).tolist() if "ids" in parts else [""] * count
    if len(ids) != count:
        raise ValueError(f"'{roles['ids']}' has {len(ids):,} names for {count:,} structures")
    others = {name: array for name, array in arrays.items() if name not in roles.values()}
    keys, point_keys, misfits = _keys(others, layout, classes if labels is None else None)
    point_keys |= further_columns(table[:, 3:])
    if labels is None and cells is not None and cells.any():
        labels = np.full(len(positions), type_label(0))  # A cloud cannot be periodic.
    each = {name: layout.split(values) for name, values in point_keys.items()}
    labelled = None if labels is None else layout.split(labels)
    for row, points in enumerate(layout.split(positions)):
        record = Record(points, name=ids[row], misfits=misfits, planar=planar)
        record.labels = None if labelled is None else labelled[row].tolist()
        record.keys = {name: column[row] for name, column in keys.items()}
        record.point_keys = {name: values[row] for name, values in each.items()}
        if cells is not None:
            pbc = cells[row].any(axis=1) if repeats is None else repeats[row]
            record.cell = periodic_part(cells[row], pbc)
        yield record


def _roles(arrays: Arrays, names: ArrayNames) -> dict[str, str]:
    listed = first_few([f"{name} {array.shape}" for name, array in arrays.items()])
    roles = {}
    for role in USUAL_NAMES:
        if asked := getattr(names, role):
            found = find_name(asked, arrays) or find_name(PurePosixPath(asked).name, arrays)
            if found is None:
                raise ValueError(f"it has no array '{asked}' for arrays.{role}; it has {listed}")
            roles[role] = found
        elif found := _usual(role, arrays):
            roles[role] = found
    unnamed = {name: array for name, array in arrays.items() if name not in roles.values()}
    if "positions" not in roles:
        if len(fitting := could_hold_positions(unnamed)) != 1:
            raise ValueError(f"say which array holds the positions in arrays.positions: {listed}")
        roles["positions"] = fitting[0]
    cells = [name for name, array in unnamed.items() if CELL.search(name) and array.ndim > 1]
    if "cell" not in roles and cells:
        # Even one of the wrong shape, since dropping it would turn crystals into molecules.
        roles["cell"] = max(cells, key=lambda name: arrays[name].size)
    slots = arrays[roles["positions"]].shape[:-1]

    if len(slots) > 1 and not names.sizes and roles.get("sizes", "").lower() in END_TO_END:
        del roles["sizes"]

    def per_point(name: str) -> bool:
        shape = arrays[name].shape
        return shape in (slots, (*slots, 1), slots[-1:], (*slots[-1:], 1)) and shape != slots[:-1]

    guessed = "" if names.elements else roles.get("elements", "")
    if guessed.lower() in ("type", "types", "charges") and not per_point(guessed):
        del roles["elements"]
    if "elements" not in roles:
        # Taking atoms for a cloud would quietly drop their elements.
        fitting = [n for n in unnamed if per_point(n) and _seem_elements(n, arrays[n])]
        if len(fitting) > 1:
            raise ValueError(f"say which array holds the elements in arrays.elements: {listed}")
        if fitting:
            roles["elements"] = fitting[0]
    if "sizes" not in roles and len(slots) == 1:
        counts = [n for n, a in unnamed.items() if a.dtype.kind in "iu" and a.sum() == slots[0]]
        if len(counts := [name for name in counts if not per_point(name)]) == 1:
            roles["sizes"] = counts[0]
    return roles


def _usual(role: str, arrays: Arrays) -> str | None:
    present = filter(None, (find_name(name, arrays) for name in USUAL_NAMES[role].split()))
    return next((name for name in present if _fits(role, name, arrays[name])), None)


def _fits(role: str, name: str, array: NDArray[Any]) -> bool:
    if role == "positions":
        return array.dtype.kind == "f" and array.ndim in (2, 3) and 2 <= array.shape[-1] <= 9
    if role == "elements":
        if name.lower() == "charges":  # Nuclear charges in some data sets, and ±1 in others.
            return _are_whole(array) and array.min(initial=0) == 0 and array.max(initial=0) > 2
        return array.ndim > 0 and (_are_whole(array) or array.dtype.kind in "US")
    return role != "sizes" or _are_whole(array)


def _are_whole(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iu" or (array.dtype.kind == "f" and bool((array % 1 == 0).all()))


def _seem_elements(name: str, array: NDArray[Any]) -> bool:
    """For an array with a name of the user's own. Other labels of points stay keys."""
    if POINT_LABELS.search(name) or not (_are_whole(array) or array.dtype.kind in "US"):
        return False
    if TYPES.search(name) or re.search(r"(?i)atomic_?n", name):
        return True
    if array.dtype.kind in "US":
        return all(map(element_of, filter(None, to_text(np.unique(array)).tolist())))
    kinds = np.unique(array[array != 0])
    in_range = len(kinds) > 0 and kinds[0] > 0 and len(kinds) < kinds[-1] <= HEAVIEST
    return in_range and array.dtype.kind != "f" and not OF_POINTS.search(name)


def _layout(parts: Arrays, roles: Mapping[str, str]) -> tuple[Layout, NDArray[Any] | None]:
    """With the label of each point."""
    positions, sizes = parts["positions"], parts.get("sizes")
    described = f"'{roles['positions']}' has shape {positions.shape}"
    if positions.ndim not in (2, 3) or positions.shape[-1] < 2 or positions.dtype.kind not in "fiu":
        raise ValueError(f"{described}; positions are numbers, as (structures, points, 3 or 2)")
    if sizes is not None and roles["sizes"].lower() in ("ptr", "offsets"):
        sizes = np.diff(np.union1d(sizes, [0, len(positions)]))
    elif sizes is not None and roles["sizes"].lower() == "batch":
        if (np.diff(sizes.astype(np.int64).ravel()) < 0).any():
            raise ValueError("its 'batch' is not in order; sort the points by it")
        sizes = np.unique(sizes, return_counts=True)[1]
    if (layout := Layout.of(positions.shape[:-1], sizes)) is None:
        assert sizes is not None
        counted = f"counts {int(sizes.sum()):,} points in {sizes.size:,} structures"
        raise ValueError(f"{described}, but '{roles['sizes']}' {counted}; make them agree")
    points = positions[layout.real]
    if "elements" not in parts:
        return layout.without(np.asarray(np.isnan(points).all(axis=1))), None
    values, name = layout.of_points(parts["elements"]), roles["elements"]
    if values is None or values.ndim > 1:
        mismatch = f"'{name}' has shape {parts['elements'].shape}"
        raise ValueError(f"{described}, but {mismatch}; give one element for each position")
    kinds, places = np.unique(values, return_inverse=True)
    words = np.strings.strip(to_text(kinds))
    padding = np.isin(words, ["", "-1"])[places]
    zeros = (words == "0")[places]
    # Types leave no gaps in their numbers, whereas elements do.
    has_gaps = kinds.dtype.kind in "iuf" and bool((np.diff(kinds) > 1).any())
    surely_pads = has_gaps and ATOMIC_NUMBERS.search(name)
    if not padding.any() and (
        surely_pads or (layout.real.all() and _pads(zeros, points, layout, name))
    ):
        padding = zeros
    if padding.any() and np.isin(words, ["-1"]).any() and not _pads(padding, points, layout, ""):
        raise ValueError(f"'{name}' is -1 for points that are no padding; number types from 0")
    labels: list[Any] = words.tolist()
    numbers = [int(word) for word in labels if word.isdecimal()]
    if (zeros & ~padding).any() or (TYPES.search(name) and max(numbers, default=0) == 1):
        labels = [type_label(word) if word.isdecimal() else word for word in labels]
    elif ATOMIC_NUMBERS.search(name) and max(numbers, default=0) <= HEAVIEST:
        labels = [int(word) if word.isdecimal() else word for word in labels]
    return layout.without(padding), np.array(labels, dtype=object)[places[~padding]]


def _pads(marked: NDArray[np.bool_], points: NDArray[Any], layout: Layout, name: str) -> bool:
    """Padding lies in one place, and comes last unless the array's name says atomic numbers."""
    if not marked.any():
        return False
    same_structure = np.diff(layout.batch_index) == 0
    comes_last = not (marked[:-1] & ~marked[1:] & same_structure).any()
    steps = np.diff(np.nan_to_num(points[marked]), axis=0).any(axis=1)
    within = np.diff(layout.batch_index[marked]) == 0
    filler = not np.nan_to_num(points[marked]).any() or (len(steps) > 0 and not steps.any())
    # Structures that were centred after padding each have it in a place of their own.
    coincides = filler or (within.any() and not steps[within].any())
    return bool(coincides and (comes_last or ATOMIC_NUMBERS.search(name)))


def _repeated(
    parts: Arrays, roles: Mapping[str, str], role: str, count: int, shape: tuple[int, ...]
) -> NDArray[Any] | None:
    """One for each structure, whether they share it or not."""
    if (array := parts.get(role)) is None:
        return None
    size = int(np.prod(shape))
    if role == "cell" and array.shape in ((3,), (count, 3)) and array.shape != (3, 3):
        array = array[..., None] * np.eye(3)  # The lengths of a rectangular box.
    if array.size in (size, count * size):
        return np.broadcast_to(array.reshape(-1, *shape), (count, *shape))
    if role == "pbc" and array.size in (1, count):
        return np.broadcast_to(array.reshape(-1, 1), (count, 3))
    raise ValueError(f"'{roles[role]}' has shape {array.shape}; it should be {(count, *shape)}")


def _keys(
    arrays: Arrays, layout: Layout, classes: Sequence[str] | None
) -> tuple[dict[str, list[Any]], Arrays, dict[str, str]]:
    """Those of the structures, those of the points, and what is wrong with the others."""
    keys, point_keys, misfits = {}, {}, {}
    for name, stored in arrays.items():
        array = to_text(stored) if stored.dtype.kind == "S" else stored
        if name.lower() == "smiles" and array.dtype == "U1":
            array = np.array("".join(array.ravel()))  # ANI keeps it letter by letter.
        if array.dtype.kind not in "biufU":
            misfits[name] = f"holds {array.dtype}, which is neither real numbers nor text"
        elif (placed := layout.place(name, array)) is None:
            count = len(layout.sizes)
            misfits[name] = f"has shape {array.shape}, and there are {count:,} structures"
        elif placed[0]:
            point_keys[name] = placed[1]
        elif placed[1].ndim > 1:
            keys[name] = list(placed[1])
        elif classes is not None and name.lower() in CLASS_NUMBERS and array.dtype.kind in "iu":
            known = dict(enumerate(classes))
            keys[name] = [known.get(label, f"class {label}") for label in placed[1].tolist()]
        else:
            keys[name] = placed[1].tolist()
    return keys, point_keys, misfits
