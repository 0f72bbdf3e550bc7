"""The shape of each variant, worked out without torch."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from symsel.core.irreps import SCALAR, VECTOR, Irrep, Irreps
from symsel.data.problem import DataShape
from symsel.symmetry.axes import Axis
from symsel.symmetry.invariants import Invariants


class Path(NamedTuple):
    """Neighbours' `source` features times harmonics of one degree, sent to `target`."""

    source: Irrep
    harmonic: int
    degree: int
    """Of the product. It differs from the target's only where components count as scalars."""
    target: Irrep


def factors_of(irrep: Irrep) -> tuple[Irrep, ...]:
    """Harmonics whose product holds it. Scalars and vectors need none."""
    if irrep in (SCALAR, VECTOR):
        return ()
    if irrep.degree == 0:
        return (VECTOR,) * 3
    degree = irrep.degree - irrep.is_harmonic
    return Irrep(degree, odd=degree % 2 == 1), VECTOR


@dataclass(frozen=True)
class LayerShape:
    inputs: Irreps
    outputs: Irreps
    paths: tuple[Path, ...]
    last: bool
    """Whether only its scalars are read."""

    @property
    def tensors(self) -> Irreps:
        """The outputs that are no scalars."""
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
    """Of O2 or SO2. Coupled features are told it; other filters see only heights along it."""
    inputs: Irreps = field(default_factory=dict)
    """The channels that the data's inputs come to."""
    outputs: Irreps = field(default_factory=dict)
    """The target's irreps, if the read-out builds them as such and not as ordinary numbers."""
    invariants: Invariants | None = None
    """A finite group's. Filters of degree 0 see its scalars too, and of degree 1 its vectors."""

    @property
    def shells(self) -> int:
        """How many of the radial functions multiply each of a finite group's functions."""
        return max(self.radial // 2, 2)

    def basis(self, harmonic: int) -> list[int]:
        """For each basis function of a filter, its factor on the reversed edge."""
        degrees = []
        if self.invariants and harmonic < 2:
            scalars = [each.degree for each in self.invariants.scalars]
            degrees = self.invariants.vector_degrees if harmonic else scalars
        own = [degree for degree in degrees for _ in range(self.shells)]
        return [(-1) ** degree for degree in [harmonic] * self.radial + own]

    @property
    def zonal(self) -> bool:
        """Whether a filter sees only those harmonics that no rotation about the axis changes."""
        return self.axis is not None and not self.coupled

    @property
    def marker(self) -> Irrep | None:
        """The features to which the axis is added, as a constant that the group fixes."""
        return Irrep(1, self.parity) if self.axis and self.coupled else None

    @cached_property
    def layers(self) -> list[LayerShape]:
        """Points start with scalars and inputs; other irreps appear once a path leads to them."""
        layers = []
        inputs = {irrep: self.irreps[irrep] for irrep in (SCALAR, *self.carried_inputs)}
        for index in range(self.depth):
            paths = tuple(self._paths(inputs))
            reached = {path.target for path in paths}
            outputs = {irrep: count for irrep, count in self.irreps.items() if irrep in reached}
            last = index == self.depth - 1 and not self.outputs
            layers.append(LayerShape(inputs, outputs, paths, last))
            inputs = outputs
        return layers

    @property
    def end_channels(self) -> int:
        """Of each irrep, where inputs are projected on edges and where outputs are built."""
        return max(self.features // 2, 2)

    @property
    def carried_inputs(self) -> Irreps:
        """Those that become hidden features of their own irreps."""
        return {irrep: n for irrep, n in self.inputs.items() if self.coupled and irrep != SCALAR}

    @property
    def projected_inputs(self) -> Irreps:
        """Those that a network of scalars sees through their components along the edges."""
        usable = {
            irrep: n for irrep, n in self.inputs.items() if irrep.degree and irrep.is_harmonic
        }
        return {} if self.coupled else usable

    @property
    def input_invariants(self) -> int:
        return sum(n if irrep == SCALAR else n**2 for irrep, n in self.inputs.items())

    @property
    def edge_irreps(self) -> list[Irrep]:
        """The harmonics that the read-out sums over each point's edges."""
        used = {each for irrep in self.outputs for each in (irrep, *factors_of(irrep))}
        return sorted(irrep for irrep in used if irrep.degree and irrep.is_harmonic)

    @property
    def end_harmonics(self) -> int:
        """The highest degree that the encoder or the read-out sees."""
        return max(
            (irrep.degree for irrep in (*self.projected_inputs, *self.edge_irreps)), default=0
        )

    def hidden_irrep(self, irrep: Irrep) -> Irrep:
        return Irrep(irrep.degree, irrep.odd and self.parity)

    def source_channels(self, irrep: Irrep) -> int:
        """Of that irrep, from edges, hidden features and inputs."""
        hidden = self.hidden_irrep(irrep)
        found = self.layers[-1].outputs.get(hidden, 0) + self.inputs.get(hidden, 0)
        return found + self.end_channels * (irrep in self.edge_irreps)

    def merged_channels(self, irrep: Irrep) -> int:
        return self.source_channels(irrep) + self.end_channels * bool(factors_of(irrep))

    def count_parameters(self, shape: DataShape) -> int:
        scalars = self.irreps[SCALAR]
        total = len(shape.elements) * (scalars + (self.irreps[self.marker] if self.marker else 0))
        total += (scalars + 1) * self.features + self._encoder_parameters()
        total += self._readout_parameters() if self.outputs else (self.features + 1) * shape.outputs
        for layer in self.layers:
            total += sum(len(self.basis(p.harmonic)) * layer.inputs[p.source] for p in layer.paths)
            total += sum(layer.message_channels(irrep) * n for irrep, n in layer.outputs.items())
            total += sum(2 * count**2 for count in layer.tensors.values())
            total += (sum(layer.outputs.values()) + 1) * self.mlp_width
            total += (self.mlp_width + 1) * sum(layer.update_sizes)
        return total

    def _encoder_parameters(self) -> int:
        scalars = self.irreps[SCALAR]
        carried = sum(n * self.irreps[irrep] for irrep, n in self.carried_inputs.items())
        projected = sum(
            n + len(self.basis(irrep.degree)) + scalars
            for irrep, n in self.projected_inputs.items()
        )
        return self.input_invariants * scalars + carried + projected * self.end_channels

    def _readout_parameters(self) -> int:
        rows = self.irreps[SCALAR] + 1 + sum(len(self.basis(i.degree)) for i in self.edge_irreps)
        for irrep, copies in self.outputs.items():
            rows += self.features + 1 + copies + sum(map(self.source_channels, factors_of(irrep)))
            rows += 0 if irrep == SCALAR else self.merged_channels(irrep)
        return rows * self.end_channels + self.outputs.get(SCALAR, 0)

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
