"""The shape of a Rapidash network, worked out without torch."""

from dataclasses import dataclass
from typing import Literal

from symsel.data.problem import DataShape
from symsel.data.wiring import NearestNeighbours, Radius
from symsel.symmetry.groups import Axis

Attribute = Literal["length", "cylindrical", "upright", "displacement"]
ATTRIBUTE_SIZES: dict[Attribute, int] = {
    "length": 1,
    "cylindrical": 2,
    "upright": 3,
    "displacement": 3,
}


def monomials(attributes: int) -> int:
    """Products of one, two and three attributes, repeats included."""
    return attributes + attributes**2 + attributes**3


@dataclass(frozen=True)
class RapidashBlueprint:
    attribute: Attribute
    """What a kernel sees of an edge."""
    orientations: int
    """One stands for none."""
    channels: int
    mlp_width: int
    basis: int
    basis_hidden: int
    blocks: int
    wiring: NearestNeighbours | Radius | None
    """A search for each block of a cloud, a cut-off, or a molecule's complete graph."""
    summed: bool
    """Whether it pools by a sum or a mean."""
    length: float
    """The unit in which kernels see an edge."""
    axis: Axis | None = None
    """The group's. Orientations then lie on a circle around it, or a lone one along it."""

    def count_parameters(self, shape: DataShape) -> int:
        channels = self.channels
        attributes = [ATTRIBUTE_SIZES[self.attribute], *[1] * (self.orientations > 1)]
        bases = sum(
            (monomials(size) + 1) * self.basis_hidden + (self.basis_hidden + 1) * self.basis
            for size in attributes
        )
        kernels, bias_and_norm = len(attributes) * self.basis * channels, 3 * channels
        mlp = (channels + 1) * self.mlp_width + (self.mlp_width + 1) * channels
        ends = len(shape.elements) * channels + (channels + 1) * shape.outputs
        return ends + bases + self.blocks * (kernels + bias_and_norm + mlp)
