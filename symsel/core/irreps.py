"""Irreps of O(3) in e3nn's notation and basis, without the seconds that importing e3nn takes."""

import math
import re
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
HIGHEST_DEGREE = 6
MOST_CHANNELS = 4096
TERM = re.compile(r"\s*(?:([0-9]+)\s*x\s*)?([0-9]+)([eoy])\s*")


class Irrep(NamedTuple):
    degree: int
    odd: bool = False
    """Whether inversion flips its sign."""

    @property
    def dim(self) -> int:
        return 2 * self.degree + 1

    @property
    def is_harmonic(self) -> bool:
        """Whether it has the parity of a spherical harmonic, as a vector has."""
        return self.odd == (self.degree % 2 == 1)

    def __str__(self) -> str:
        return f"{self.degree}{'o' if self.odd else 'e'}"


SCALAR, VECTOR, PSEUDOVECTOR = Irrep(0), Irrep(1, odd=True), Irrep(1)
Irreps = dict[Irrep, int]
"""The number of channels of each irrep, in sorted order."""


def parse_terms(text: str) -> list[tuple[int, Irrep]]:
    """Read text such as `32x0e + 32x1o`, in the order in which it is written."""
    terms = []
    for term in text.split("+"):
        if not (match := TERM.fullmatch(term)):
            raise ValueError(f"cannot read '{term.strip()}'; write terms such as 32x0e + 32x1o")
        count, degree = int(match[1] or 1), int(match[2])
        if degree > HIGHEST_DEGREE:
            raise ValueError(f"degree {degree} is above the limit of {HIGHEST_DEGREE}")
        terms.append(
            (count, Irrep(degree, degree % 2 == 1 if match[3] == "y" else match[3] == "o"))
        )
    if (total := sum(count for count, _ in terms)) > MOST_CHANNELS:
        raise ValueError(f"{total:,} channels are above the limit of {MOST_CHANNELS:,}")
    return terms


def parse_irreps(text: str, *, parity: bool = True) -> Irreps:
    """Count the channels of each irrep. Without `parity`, every irrep counts as even."""
    channels: Counter[Irrep] = Counter()
    for count, irrep in parse_terms(text):
        channels[Irrep(irrep.degree, irrep.odd and parity)] += count
    return {irrep: count for irrep, count in sorted(channels.items()) if count}


def format_irreps(irreps: Irreps) -> str:
    return " + ".join(f"{count}x{irrep}" for irrep, count in irreps.items())


def harmonics(degree: int, directions: Array) -> Array:
    """(directions, 2 × degree + 1) Real spherical harmonics of norm 1, whose polar axis is y."""
    x, y, z = directions.T
    columns = []
    for order in range(-degree, degree + 1):
        size = abs(order)
        polar = np.polynomial.Legendre.basis(degree).deriv(size)(y)
        norm = (2 if size else 1) * math.factorial(degree - size) / math.factorial(degree + size)
        azimuthal = (z + 1j * x) ** size
        columns.append(math.sqrt(norm) * polar * (azimuthal.imag if order < 0 else azimuthal.real))
    return np.stack(columns, axis=1)


@cache
def raising(degree: int) -> Array:
    """The Clebsch-Gordan matrix from the product of degrees `degree - 1` and 1 to `degree`."""
    directions = np.random.RandomState(0).normal(size=(200, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    products = harmonics(degree - 1, directions)[:, :, None] * directions[:, None]
    # The solution of least norm is unique, and therefore commutes with every rotation.
    matrix = np.linalg.lstsq(products.reshape(200, -1), harmonics(degree, directions), 1e-9)[0].T
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
