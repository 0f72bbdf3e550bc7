"""The shape of a Rapidash network, worked out without torch."""

from dataclasses import dataclass, field
from typing import Literal

from symsel.core.irreps import SCALAR, VECTOR, Irreps
from symsel.data.problem import DataShape
from symsel.data.wiring import NearestNeighbours, Radius
from symsel.symmetry.axes import Axis

Attribute = Literal["length", "cylindrical", "axial", "displacement"]
ATTRIBUTE_SIZES: dict[Attribute, int] = {
    "length": 1,
    "cylindrical": 2,
    "axial": 3,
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
    inputs: Irreps = field(default_factory=dict)
    """The channels that the data's inputs come to. The axis is one more vector."""
    outputs: Irreps = field(default_factory=dict)
    """The target's irreps, if its vectors are built as such and not as ordinary numbers."""

    @property
    def input_channels(self) -> int:
        vectors = self.inputs.get(VECTOR, 0)
        return self.inputs.get(SCALAR, 0) + vectors**2 + vectors * (self.orientations > 1)

    def count_parameters(self, shape: DataShape) -> int:
        channels = self.channels
        attributes = [ATTRIBUTE_SIZES[self.attribute], *[1] * (self.orientations > 1)]
        bases = sum(
            (monomials(size) + 1) * self.basis_hidden + (self.basis_hidden + 1) * self.basis
            for size in attributes
        )
        kernels, bias_and_norm = len(attributes) * self.basis * channels, 3 * channels
        mlp = (channels + 1) * self.mlp_width + (self.mlp_width + 1) * channels
        ends = (len(shape.elements) + self.input_channels) * channels
        if self.outputs:
            rows = self.basis * (self.orientations == 1) + self.inputs.get(VECTOR, 0) + channels + 1
            ends += (rows + sum(self.outputs.values())) * channels + self.outputs.get(SCALAR, 0)
        else:
            ends += (channels + 1) * shape.outputs
        return ends + bases + self.blocks * (kernels + bias_and_norm + mlp)
