"""The keys of all the records, gathered into columns and arrays."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import filterfalse, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, find_name
from symsel.core.fields import Field
from symsel.core.numerals import GAPS, to_number, to_text
from symsel.core.prose import printable
from symsel.data.field_types import SHAPES, USUAL_NAMES

ID_KEYS = ("id", "name", "mol_id", "material_id", "structure_id", "identifier", "uid", "comment")
LONGEST_VALUE = 120
SAMPLE = 20
SEVERAL = re.compile(r"_JSON \[|\[|\S+\s+\S|[^,]+,[^,]+,")
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
UNIT_KEY = re.compile(r"(?i)(.+)[_ ]units?|units?_(.+)")

ByRow = dict[int, Any]


class Keys:
    """What records say of themselves and of their points, by the rows that say it."""

    def __init__(self) -> None:
        self.of_structures: dict[str, ByRow] = defaultdict(dict)
        self.of_points: dict[str, ByRow] = defaultdict(dict)
        self.units: dict[str, str] = {}
        self.misfits: dict[str, str] = {}

    def add_units(self, units: Mapping[str, str]) -> None:
        for key, unit in units.items():
            if self.units.setdefault(key, unit).lower() != unit.lower():
                raise InputError(
                    f"'{key}' is in {self.units[key]} for some structures and in {unit} for "
                    "others; convert them to one unit"
                )

    def tabulate(
        self, sizes: NDArray[np.int64], notes: list[str]
    ) -> tuple[dict[str, NDArray[Any]], dict[tuple[str, bool], NDArray[Any]]]:
        """The columns, and the arrays by their names and whether they are per point."""
        _merge_spellings(self.of_structures, notes, {})
        _merge_spellings(self.of_points, notes, {"charge": "charges"})  # ASE's name in XYZ files.
        columns, arrays = {}, {}
        for key, values in self.of_structures.items():
            several = None if key.lower() in ID_KEYS else _as_arrays(values)
            if several is None:
                columns[key] = _column(values, len(sizes))
                if key.lower() not in ID_KEYS and (stray := _stray_word(values)):
                    self.misfits[key] = stray
            elif _follows_sizes(several, sizes) and key not in self.of_points:
                self.of_points[key] = several
            else:
                rows = {row: value[None] for row, value in several.items()}
                arrays[key, False] = self._joined(key, rows, np.ones_like(sizes))
        for key, values in self.of_points.items():
            name = key
            while (
                name in columns or (name, False) in arrays or name in self.of_points.keys() - {key}
            ):
                name = "charges" if name == "charge" else f"{name}_per_point"
            if name != key:
                notes.append(f"Structures and points both have '{key}'; the points' is '{name}'.")
                self.units |= {name: self.units[key]} if key in self.units else {}
            arrays[name, True] = self._joined(name, values, sizes)
        names = [*columns, *(key for key, _ in arrays)]
        for key, column in columns.items():
            match = UNIT_KEY.fullmatch(key) if column.dtype.kind == "U" else None
            if match and (measured := find_name(match[1] or match[2], names)):
                for unit in filter(None, np.unique(column).tolist()):
                    self.add_units({measured: unit})
        return columns, {key: array for key, array in arrays.items() if array is not None}

    def _joined(self, key: str, values: ByRow, sizes: NDArray[np.int64]) -> NDArray[Any] | None:
        shapes = {value.shape[1:] for value in values.values()}
        is_tensor = shapes == {(9,), (3, 3)} or USUAL_NAMES["tensor"].search(key)
        if len(shapes) > 1 and is_tensor and shapes <= set(SHAPES["tensor"]):
            tensor = Field(key, type="tensor")
            values, shapes = {row: tensor.flattened(each) for row, each in values.items()}, {(9,)}
        if len(shapes) > 1:
            one, other, *_ = sorted(shapes)
            self.misfits[key] = f"has shape {one} in some structures and {other} in others"
            return None
        parts = list(values.values())
        is_text = any(part.dtype.kind in "US" for part in parts)
        if is_text:
            parts = [to_text(part.ravel()).reshape(part.shape) for part in parts]
        given = np.concatenate(parts, dtype=None if is_text else np.float64)
        if len(values) == len(sizes):
            return given
        whole = np.full((sizes.sum(), *given.shape[1:]), "" if is_text else np.nan, given.dtype)
        whole[np.isin(np.arange(len(sizes)), list(values)).repeat(sizes)] = given
        return whole


def _merge_spellings(keys: dict[str, ByRow], notes: list[str], synonyms: Mapping[str, str]) -> None:
    """`Energy` and `energy` are one key, unless some structure has both."""
    spellings = defaultdict(list)
    for key in keys:
        spellings[synonyms.get(key, key.lower())].append(key)
    for first, *others in spellings.values():
        rows = [row for key in (first, *others) for row in keys[key]] if others else []
        if others and len(rows) == len(set(rows)):
            for other in others:
                keys[first] = dict(sorted((keys[first] | keys.pop(other)).items()))
                notes.append(f"Some structures write '{first}' as '{other}'; it is one key.")


def _as_arrays(values: ByRow) -> ByRow | None:
    """If any of the values is several numbers, and none is other text."""
    try:
        kinds = set(map(type, values.values()))
        if not kinds & {str, np.ndarray}:
            return None
        if np.ndarray not in kinds:
            _numbers(next(filterfalse(_is_gap, values.values()), ""))  # Most text fails at once.
            if not _has_several(list(map(str, values.values()))):
                return None
        given = {row: each for row, each in values.items() if not _is_gap(each)}
        return {row: _numbers(value) for row, value in given.items()}
    except (ValueError, TypeError):
        return None


def _is_gap(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and str(value).lower() in GAPS


def _stray_word(values: ByRow) -> str:
    """What spoils a key of which nearly every value is several numbers."""

    def is_several(value: Any) -> bool:
        try:
            return _numbers(value).size > 1 and _numbers(value).dtype.kind != "U"
        except (ValueError, TypeError):
            return False

    if sum(map(is_several, islice(values.values(), SAMPLE))) < 0.8 * min(len(values), SAMPLE):
        return ""
    odd = (row for row, value in values.items() if not (_is_gap(value) or is_several(value)))
    if (row := next(odd, None)) is None:
        return ""
    return f"is '{printable(str(values[row])[:40])}' in structure {row + 1:,}, among arrays"


def _has_several(texts: list[str]) -> bool:
    joined = "".join(texts)
    return any(mark in joined for mark in " \t,[") and any(map(SEVERAL.match, texts))


def _numbers(value: Any) -> NDArray[Any]:
    if not isinstance(value, str):
        return np.asarray(value)
    if "[[" in value:
        return np.array(json.loads(value.removeprefix("_JSON ")), dtype=np.float64)
    if "_" in value.removeprefix("_JSON ") or THOUSANDS.fullmatch(value):
        raise ValueError(value)
    words = value.removeprefix("_JSON ").strip("[]").replace(",", " ").split()
    return np.array([to_number(word) for word in words])


def _follows_sizes(values: ByRow, sizes: NDArray[np.int64]) -> bool:
    """Whether it has a row for each point, in structures of several sizes."""
    lengths = [len(value) if value.ndim else 0 for value in values.values()]
    return len(set(lengths)) > 1 and lengths == sizes[list(values)].tolist()


def _column(values: ByRow, count: int) -> NDArray[Any]:
    kinds = set(map(type, values.values()))
    if kinds <= {int, float} and (kinds == {float} or max(map(abs, values.values())) < 2**53):
        numbers = np.full(count, np.nan)
        numbers[list(values)] = list(values.values())
        return numbers
    texts = values.values() if len(values) == count else (values.get(r, "") for r in range(count))
    return np.array([str(text)[:LONGEST_VALUE].strip() for text in texts])
