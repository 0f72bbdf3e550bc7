"""Numbers that come as text."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Fortran and Mathematica write exponents in their own ways, and word processors the minus sign.
EXPONENT = re.compile(r"(?<=[0-9.])(?:[dD]|\*\^)(?=[-+]?[0-9]+$)")
MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
GAPS = ("", "nan", "na", "n/a", "#n/a", "none", "null", "-", "--", "?")
"""What people write for a number that they do not have."""


def to_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            return float(EXPONENT.sub("e", text.translate(MINUS_SIGNS)))
        except ValueError:
            raise ValueError(f"'{text[:40]}' is not a number") from None


def to_array(words: list[str]) -> NDArray[np.float64]:
    """A `ValueError` names a word that is no number."""
    try:
        return np.array(words, dtype=np.float64)
    except ValueError:
        return np.array([to_number(word) for word in words])


def to_numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    """NaN for whatever is no number."""
    if values.dtype.kind != "U":
        return values.astype(np.float64)
    texts = values.tolist()
    if "_" not in "".join(texts):
        with suppress(ValueError):
            return np.fromiter(map(float, texts), np.float64, len(texts))

    def or_nan(text: str) -> float:
        # Python would take the name 1_2 for twelve.
        try:
            return math.nan if "_" in text else to_number(text)
        except ValueError:
            return math.nan

    return np.array([or_nan(text) for text in texts], dtype=np.float64)


def are_numbers(values: NDArray[Any]) -> bool:
    """Whether most are, gaps apart: a stray word must not turn a measurement into classes."""
    if values.dtype.kind != "U":
        return values.dtype.kind != "b"
    given = values[~np.isin(np.strings.lower(values), GAPS)]
    return 2 * int(np.isnan(to_numbers(given)).sum()) <= len(given)


def to_text(values: NDArray[Any]) -> NDArray[np.str_]:
    """With 3 for 3.0, and nothing for NaN."""
    if values.dtype.kind == "f":
        whole = (int(x) if x.is_integer() else x for x in values.tolist())
        return np.array(["" if math.isnan(x) else str(x) for x in whole], dtype=str)
    return np.strings.decode(values, "utf-8") if values.dtype.kind == "S" else values.astype(str)
