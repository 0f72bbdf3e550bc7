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
        self._in_all: set[Label] | None = None

    def add(self, labels: Sequence[Label], positions: NDArray[np.float64]) -> None:
        distinct = set(labels)
        self._in_all = distinct if self._in_all is None else self._in_all & distinct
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
        unnamed: dict[str, int | None] = {}
        for word, name in sorted(names.items()):
            if name in given:
                numbers[word] = _number_given(given[name])
            elif word not in indices and (number := _atomic_number(word)):
                numbers[word] = number
            else:
                unnamed[word] = indices.get(word)
        taken = {number - FIRST_TYPE for number in numbers.values()}
        types = _numbered(unnamed, taken, always_together=unnamed.keys() <= (self._in_all or set()))
        numbers |= {word: FIRST_TYPE + index for word, index in types.items()}
        if unnamed:
            listed = first_few([names[word] for word in sorted(types, key=types.__getitem__)], 8)
            notes.append(
                f"Points labelled {listed} are of unnamed types; if they are atoms, "
                "'types' can give their elements."
            )
        # Indices that are stored as atomic numbers, as when ASE has read them from LAMMPS.
        whole = {label for label in self._codes if isinstance(label, int)}
        if (
            whole
            and not words
            and (isinstance(self._types, dict) or max(whole) <= len(self._types))
        ):
            given = _mapping(self._types, whole)
            numbers |= {n: _number_given(given[str(n)]) for n in whole if str(n) in given}
        table = [numbers.get(label, label) for label in self._codes]
        return np.array(table, dtype=np.uint8)[self._each]


def _number_given(word: str) -> int:
    return element_of(word) or FIRST_TYPE + int(word)


def _atomic_number(word: str) -> int:
    if word.isdecimal():
        return int(word) if int(word) <= HEAVIEST else 0
    return element_of(word)


def _numbered(
    labels: Mapping[str, int | None], taken: set[int], *, always_together: bool
) -> dict[str, int]:
    """Two names may want one number. One can yield only if no file will have it alone."""
    types = {word: index for word, index in labels.items() if index is not None}
    for word in sorted(labels.keys() - types.keys()):
        remainder, used = int.from_bytes(word.encode()), {*taken, *types.values()}
        steps = range(NAMED_TYPES if always_together else 1)
        choices = (MOST_TYPES - 1 - (remainder + step) % NAMED_TYPES for step in steps)
        types[word] = next((index for index in choices if index not in used), MOST_TYPES)
    if len(types) > MOST_TYPES:
        raise InputError(f"the points have {len(types):,} types, and the limit is {MOST_TYPES}")
    if max(types.values(), default=0) >= MOST_TYPES:
        first = max([-1, *taken]) + 1
        pairs = (f"{word.removeprefix(TYPE)}: {at}" for at, word in enumerate(labels, first))
        raise InputError(
            "the points' labels are no elements, and need numbers that hold in every file; "
            f"add to types: {{{', '.join(pairs)}}}"
        )
    return types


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
