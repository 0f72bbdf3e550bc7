"""Numbers and lists as a person would write them."""

import math
from collections.abc import Mapping, Sequence, Sized
from typing import Any

SIGNIFICANT_DIGITS = 3
MOST_DECIMALS = 6
LARGEST_WRITTEN_OUT = 1e9


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def first_few(items: Sequence[str], most: int = 30) -> str:
    shown = [printable(item[:40]) for item in items[:most]]
    return listing([*shown, f"{len(items) - most:,} more"] if len(items) > most else shown)


def split_sizes(splits: Mapping[Any, Sized | int]) -> str:
    sizes = (split if isinstance(split, int) else len(split) for split in splits.values())
    return " / ".join(f"{size:,}" for size in sizes) + " " + " / ".join(splits)


def with_unit(text: str, unit: str) -> str:
    return f"{text} ({unit})" if unit else text


def duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 99.5:
        return f"{seconds:.0f} s"
    if seconds < 9.95 * 60:
        return f"{seconds / 60:.1f} min"
    return f"{seconds / 60:.0f} min" if seconds < 99.5 * 60 else f"{seconds / 3600:.1f} h"


def significant(value: float) -> str:
    return format(value, shared_format([value]))


def shared_format(values: Sequence[float]) -> str:
    """One format for a column, so that its points line up and its smallest value keeps 3 digits."""
    sizes = [abs(value) for value in values if math.isfinite(value) and value]
    if not sizes:
        return ".0f"
    # A value that merely passes near zero, as a log-likelihood may, should not set the digits.
    smallest = max(min(sizes), max(sizes) / 100)
    decimals = max(SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(smallest)), 0)
    if decimals > MOST_DECIMALS or max(sizes) >= LARGEST_WRITTEN_OUT:
        return f".{SIGNIFICANT_DIGITS - 1}e"
    return f",.{decimals}f"


def printable(text: str) -> str:
    """Names come from data and plugins, and must not break a line or steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
