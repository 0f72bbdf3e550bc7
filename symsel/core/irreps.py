"""e3nn's notation for irreps, read without the seconds that importing e3nn takes."""

import re
from collections import Counter
from typing import NamedTuple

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

    def __str__(self) -> str:
        return f"{self.degree}{'o' if self.odd else 'e'}"


SCALAR = Irrep(0)
Irreps = dict[Irrep, int]
"""The number of channels of each irrep, in sorted order."""


def parse_irreps(text: str, *, parity: bool = True) -> Irreps:
    """Read text such as `32x0e + 32x1o`. Without `parity`, every irrep counts as even."""
    channels: Counter[Irrep] = Counter()
    for term in text.split("+"):
        if not (match := TERM.fullmatch(term)):
            raise ValueError(f"cannot read '{term.strip()}'; write terms such as 32x0e + 32x1o")
        count, degree = int(match[1] or 1), int(match[2])
        if degree > HIGHEST_DEGREE:
            raise ValueError(f"degree {degree} is above the limit of {HIGHEST_DEGREE}")
        odd = match[3] == "o" or (match[3] == "y" and degree % 2 == 1)
        channels[Irrep(degree, odd and parity)] += count
    if channels.total() > MOST_CHANNELS:
        raise ValueError(f"{channels.total():,} channels are above the limit of {MOST_CHANNELS:,}")
    return {irrep: count for irrep, count in sorted(channels.items()) if count}


def format_irreps(irreps: Irreps) -> str:
    return " + ".join(f"{count}x{irrep}" for irrep, count in irreps.items())
