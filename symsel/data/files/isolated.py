"""Records of lone atoms, which give reference values and are no examples."""

import math
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, find_name
from symsel.core.numerals import to_numbers, to_text
from symsel.data.contents import Contents

ROUNDING = 1e-5
"""One value, written with fewer digits in another file, may differ by so much."""


def isolated_atoms(whole: Contents) -> NDArray[np.bool_]:
    """As MACE and GAP mark them."""
    sizes = whole.structures.sizes
    if not whole.target("config_type"):
        return np.zeros(len(sizes), dtype=bool)
    kinds = np.strings.lower(to_text(whole["config_type"]))
    return np.isin(kinds, ["isolatedatom", "isolated_atom"]) & (sizes == 1)


def lone_values(
    whole: Contents, rows: NDArray[np.int64], targets: Collection[str]
) -> Iterator[tuple[str, dict[int, float]]]:
    """For each key, by atomic number. Two values for one element are refused in `targets`."""
    from ase.data import chemical_symbols

    elements = whole.structures.elements[whole.structures.starts[rows]].tolist()
    for target, values in whole.labels.items():
        if target.classes or target.per_point or values.ndim > 1:
            continue
        numbers = dict(zip(rows.tolist(), to_numbers(values[rows]).tolist(), strict=True))
        firsts: dict[int, int] = {}
        clashes = []
        for element, (row, number) in zip(elements, numbers.items(), strict=True):
            first = firsts.setdefault(element, row) if math.isfinite(number) else None
            if first is not None and not math.isclose(number, numbers[first], abs_tol=ROUNDING):
                clashes.append(
                    f"the isolated {chemical_symbols[element]} atom has {target.name} = "
                    f"{numbers[first]} in {whole.place(first)}, but {number} in {whole.place(row)}"
                )
        if clashes and find_name(target.name, targets):
            raise InputError(f"{clashes[0]}; keep the one that goes with the other labels")
        if not clashes:
            yield target.name, {element: numbers[row] for element, row in firsts.items()}
