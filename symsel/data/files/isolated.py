"""Records of lone atoms, which give reference values and are no examples."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from symsel.core.numerals import to_numbers, to_text
from symsel.data.contents import Contents


def isolated_atoms(whole: Contents) -> NDArray[np.bool_]:
    """As MACE and GAP mark them."""
    sizes = whole.structures.sizes
    if not whole.target("config_type"):
        return np.zeros(len(sizes), dtype=bool)
    kinds = np.strings.lower(to_text(whole["config_type"]))
    return np.isin(kinds, ["isolatedatom", "isolated_atom"]) & (sizes == 1)


def lone_values(whole: Contents, lone: NDArray[np.bool_]) -> Iterator[tuple[str, dict[int, float]]]:
    elements = whole.structures.elements[whole.structures.starts[lone]]
    for target, values in whole.labels.items():
        numbers = to_numbers(values[lone])
        known = np.isfinite(numbers) & (not target.classes)
        means = {
            element: float(numbers[known & (elements == element)].mean())
            for element in set(elements[known].tolist())
        }
        yield target.name, means
