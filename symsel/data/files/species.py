"""From what files call their atoms to elements, or to unnamed types."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator

from symsel.core.errors import InputError
from symsel.core.prose import first_few
from symsel.core.structures import FIRST_TYPE
from symsel.data.files.record import Label

HEAVIEST = 118
MOST_TYPES = 256 - FIRST_TYPE
NAMED_TYPES = 97
"""A prime: a name's remainder by it gives the same type in every file, above the usual indices."""
TYPE = "type "
LABELLED_SYMBOL = re.compile(r"([A-Za-z]{1,2})[-_]?[0-9]*[+-]?")
ATOM_NAME = re.compile(r"[0-9]?([CHNOSP])[A-Z]{0,2}[0-9]*['*]*")
TWO_READINGS = re.compile(r"(C[ADE]|N[DEH]|H[EGO]|OG|SG)[0-9]*")
"""Symbols in capitals that are also the names of a protein's atoms."""
LONGEST_BOND = 1.9
"""In ångströms. Calcium, cadmium, mercury and their like keep farther from any atom."""


def type_label(index: object) -> str:
    """The label of a number that is surely no atomic number."""
    return f"{TYPE}{index}"


def with_types(labels: Sequence[Label], types: Sequence[object]) -> list[Label]:
    """ASE has only X for a point of no element, so its type is in an array of its own."""
    pairs = zip(labels, types, strict=True)
    return [type_label(index) if label == "X" else label for label, index in pairs]


def element_of(word: str) -> int:
    """From a symbol in any letter case, or a label such as C12 or OW; else zero."""
    from ase.data import atomic_numbers

    if symbol := LABELLED_SYMBOL.fullmatch(word):
        name = "H" if word in ("D", "T") else symbol[1].capitalize()
        if number := atomic_numbers.get(name):
            return number
    return atomic_numbers[match[1]] if (match := ATOM_NAME.fullmatch(word)) else 0


def _as_mapping_or_list(types: Any) -> Any:
    if isinstance(types, dict):
        return {str(key): value for key, value in types.items()}
    return [types] if isinstance(types, str) else types


def _check_symbols(types: list[str] | dict[str, str]) -> list[str] | dict[str, str]:
    for word in types.values() if isinstance(types, dict) else types:
        if not (element_of(word) or (word.isdecimal() and int(word) < MOST_TYPES)):
            raise ValueError(f"'{word}' is neither an element's symbol nor the number of a type")
    return types


Types = Annotated[
    list[str] | dict[str, str], BeforeValidator(_as_mapping_or_list), AfterValidator(_check_symbols)
]


class Species:
    """Collects labels first, since what one of them means depends on the others."""

    def __init__(self, types: Types | None) -> None:
        self._types = types or {}
        self._codes: dict[Label, int] = {}
        self._doubtful: set[str] = set()
        self._each: list[int] = []

    def add(self, labels: Sequence[Label], positions: NDArray[np.float64]) -> None:
        distinct = set(labels)
        for label in distinct - self._codes.keys():
            self._codes[label] = len(self._codes)
            if isinstance(label, str) and TWO_READINGS.fullmatch(label):
                self._doubtful |= {label} - set(self._types)
        if self._doubtful & distinct:
            labels = self._by_bonds(labels, positions)
        self._each += map(self._codes.__getitem__, labels)

    def _by_bonds(self, labels: Sequence[Label], positions: NDArray[np.float64]) -> list[Label]:
        """CA is a carbon atom if it has a covalent bond, and calcium if not."""
        from scipy.spatial import KDTree

        if set(labels) == {"CA"}:
            raise ValueError(
                "its atoms are all CA, which may be carbon or calcium; "
                "set types: {CA: C} or types: {CA: Ca}"
            )
        points = np.nan_to_num(positions)
        bonded = KDTree(points).query(points, [2])[0][:, 0] < LONGEST_BOND
        settled = [
            str(label)[0] if close and label in self._doubtful else label
            for label, close in zip(labels, bonded, strict=True)
        ]
        for label in set(settled):
            self._codes.setdefault(label, len(self._codes))
        return settled

    def numbers(self, notes: list[str]) -> NDArray[np.uint8]:
        """For every atom added: its atomic number, or `FIRST_TYPE` and up for an unnamed type."""
        words = [label for label in self._codes if isinstance(label, str)]
        bare = {int(word) for word in words if word.isdecimal()}
        # No chemistry has element 0, and hardly any has just hydrogen, helium, lithium and so on.
        are_indices = bool(self._types) or 0 in bare or 1 < len(bare) == max(bare)
        names = {word: word.removeprefix(TYPE) for word in words}
        indices = {
            word: int(name)
            for word, name in names.items()
            if name.isdecimal() and (are_indices or name != word)
        }
        given = _mapping(self._types, set(indices.values()))
        numbers: dict[Label, int] = {}
        unnamed: dict[int, str] = {}
        for word, name in sorted(names.items()):
            if name in given:
                numbers[word] = element_of(given[name]) or FIRST_TYPE + int(given[name])
            elif word not in indices and (number := _atomic_number(word)):
                numbers[word] = number
            else:
                numbers[word] = FIRST_TYPE + _type_of(name, indices.get(word), unnamed)
        if unnamed:
            listed = first_few([unnamed[index] for index in sorted(unnamed)])
            notes.append(
                f"Points labelled {listed} are of unnamed types; if they are atoms, "
                "'types' can give their elements."
            )
        table = [numbers.get(label, label) for label in self._codes]
        return np.array(table, dtype=np.uint8)[self._each]


def _atomic_number(word: str) -> int:
    if word.isdecimal():
        return int(word) if int(word) <= HEAVIEST else 0
    return element_of(word)


def _type_of(name: str, index: int | None, taken: dict[int, str]) -> int:
    if index is None:
        index = MOST_TYPES - NAMED_TYPES + int.from_bytes(name.encode()) % NAMED_TYPES
    if index >= MOST_TYPES or taken.setdefault(index, name) != name:
        raise InputError(
            f"the label '{name[:20]}' is no element, and has no free number as a type; give it an "
            f"element or a number below {MOST_TYPES}, as in types: {{{name[:20]}: 0}}"
        )
    return index


def _mapping(types: Types, indices: Collection[int]) -> Mapping[str, str]:
    """A list counts from 0 or from 1, whichever the data does."""
    if isinstance(types, dict) or not indices:
        return types if isinstance(types, dict) else {}
    starts = [at for at in (0, 1) if at <= min(indices) and max(indices) < at + len(types)]
    if len(starts) != 1:
        found = first_few([str(index) for index in sorted(indices)])
        raise InputError(
            f"the files have types {found}, and 'types' lists {len(types)}; "
            f"give each with its number, as in types: {{{min(indices)}: {types[0]}}}"
        )
    return {str(index): word for index, word in enumerate(types, start=starts[0])}
