"""The shape of each variant, worked out without torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from symsel.core.irreps import SCALAR, Irrep, Irreps
from symsel.data.problem import DataShape
from symsel.symmetry.groups import Axis


class Path(NamedTuple):
    """Neighbours' `source` features times harmonics of one degree, sent to `target`."""

    source: Irrep
    harmonic: int
    degree: int
    """Of the product. It differs from the target's only where components count as scalars."""
    target: Irrep


@dataclass(frozen=True)
class LayerShape:
    inputs: Irreps
    outputs: Irreps
    paths: tuple[Path, ...]
    last: bool

    @property
    def tensors(self) -> Irreps:
        """The outputs that a group moves."""
        return {irrep: count for irrep, count in self.outputs.items() if irrep != SCALAR}

    @property
    def update_sizes(self) -> list[int]:
        """A change of the scalars, then a gate for each tensor that a later layer reads."""
        return [self.outputs[SCALAR], *(() if self.last else self.tensors.values())]

    def message_channels(self, target: Irrep) -> int:
        arriving = (path for path in self.paths if path.target == target)
        return (
            sum(self.inputs[path.source] * (2 * path.degree + 1) for path in arriving) // target.dim
        )


@dataclass(frozen=True)
class Blueprint:
    irreps: Irreps
    harmonics: int
    """The highest degree that a filter sees."""
    coupled: bool
    """Whether harmonics are coupled as irreps, or their components read as ordinary numbers."""
    parity: bool
    mlp_width: int
    depth: int
    radial: int
    features: int
    axis: Axis | None = None
    """Of the group. Coupled features are told it; other filters see only heights along it."""

    @property
    def zonal(self) -> bool:
        """Whether a filter sees only those harmonics that no turn about the axis changes."""
        return self.axis is not None and not self.coupled

    @property
    def marker(self) -> Irrep | None:
        """The features to which the axis is added, as a constant that the group fixes."""
        return Irrep(1, self.parity) if self.axis and self.coupled else None

    @cached_property
    def layers(self) -> list[LayerShape]:
        """Points start with scalars alone; other irreps appear as soon as a path leads to them."""
        layers = []
        inputs = {SCALAR: self.irreps[SCALAR]}
        for index in range(self.depth):
            paths = tuple(self._paths(inputs))
            reached = {path.target for path in paths}
            outputs = {irrep: count for irrep, count in self.irreps.items() if irrep in reached}
            layers.append(LayerShape(inputs, outputs, paths, last=index == self.depth - 1))
            inputs = outputs
        return layers

    def count_parameters(self, shape: DataShape) -> int:
        scalars = self.irreps[SCALAR]
        total = len(shape.elements) * (scalars + (self.irreps[self.marker] if self.marker else 0))
        total += (scalars + 1) * self.features + (self.features + 1) * shape.outputs
        for layer in self.layers:
            total += sum(self.radial * layer.inputs[path.source] for path in layer.paths)
            total += sum(layer.message_channels(irrep) * n for irrep, n in layer.outputs.items())
            total += sum(2 * count**2 for count in layer.tensors.values())
            total += (sum(layer.outputs.values()) + 1) * self.mlp_width
            total += (self.mlp_width + 1) * sum(layer.update_sizes)
        return total

    def _paths(self, inputs: Irreps) -> Iterator[Path]:
        for source in inputs:
            for harmonic in range(self.harmonics + 1):
                if self.zonal:
                    yield Path(source, harmonic, 0, SCALAR)
                    continue
                odd = self.parity and source.odd != (harmonic % 2 == 1)
                for degree in range(abs(source.degree - harmonic), source.degree + harmonic + 1):
                    target = Irrep(degree, odd) if self.coupled else SCALAR
                    if target in self.irreps:
                        yield Path(source, harmonic, degree, target)
