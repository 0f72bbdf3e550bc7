"""The family's options, and how they become four variants of one size."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, field_validator

from symsel.core.irreps import PSEUDOVECTOR, SCALAR, VECTOR, Irrep, format_irreps, parse_irreps
from symsel.core.options import Count, Positive, SpecErrors
from symsel.data.problem import DataShape
from symsel.models.family import VARIANTS, Family, Variant, cutoff_errors, describe_cutoff
from symsel.models.irreps.blueprint import Blueprint
from symsel.models.irreps.stages import Stage, plan_stages
from symsel.symmetry.groups import Group
from symsel.symmetry.invariants import Invariants, invariants_of

if TYPE_CHECKING:
    from symsel.models.network import Network

MLP_EXPANSION = 2
CHANNELS_FOR_AN_INPUT = 8
WIDTHS = range(1, 2**16)


class IrrepsFamily(Family):
    """Message passing on features of the given e3nn irreps."""

    version = 1
    groups = ("O3", "SO3", "O2", "SO2")
    finite_variants = VARIANTS
    takes_cells = True
    takes_fields = True

    irreps: str = "32x0e + 32x1o"
    layers: Annotated[Count, Field(le=64)] = 3
    cutoff: Positive | None = None
    radial: Annotated[Count, Field(ge=2, le=256)] = 8
    features: Annotated[Count, Field(le=4096)] = 64
    samples: list[Count] | None = None
    """On clouds, the points that each layer keeps."""
    neighbours: list[Count] | None = None
    """On clouds, the neighbours of each point that a layer keeps."""

    @field_validator("irreps")
    @classmethod
    def _normalise(cls, text: str) -> str:
        irreps = parse_irreps(text)
        if irreps.get(SCALAR, 0) < 2:
            raise ValueError("needs two or more scalars to read out, as in 32x0e + 32x1o")
        if max(irreps).degree == 0:
            raise ValueError("has only scalars, so every variant would be the same; add 32x1o")
        return format_irreps(irreps)

    def errors(self, groups: Sequence[Group], shape: DataShape | None) -> SpecErrors:
        for key, counts in (("samples", self.samples), ("neighbours", self.neighbours)):
            if counts is not None and len(counts) != self.layers:
                yield (key,), f"should have one number for each of the {self.layers} layers"
                return
            elif counts and shape and not shape.is_cloud:
                yield (key,), "is for point clouds; in a molecule, 'cutoff' sets the neighbours"
        yield from cutoff_errors(shape, self.cutoff)
        for group in groups:
            blueprint = self._equivariant(group, shape)
            if blueprint.marker and blueprint.marker not in blueprint.irreps:
                yield ("irreps",), f"needs vectors to hold the axis of {group.name}; add 16x1o"
            reached = blueprint.layers[-1].outputs
            if missing := [str(irrep) for irrep in blueprint.irreps if irrep not in reached]:
                problem = (
                    f"under {group.name}, no path reaches {' or '.join(missing)} by layer "
                    f"{self.layers}; the harmonics are 0e, 1o, 2e, 3o and so on, and other irreps "
                    "need those and more layers"
                )
                yield ("irreps",), problem

    def count_parameters(self, variant: Variant, shape: DataShape) -> int:
        return self.blueprint(variant, shape).count_parameters(shape)

    def describe(self, shape: DataShape) -> str:
        reach = self._reach(shape)
        if not isinstance(reach, tuple):
            return describe_cutoff(shape, reach)
        samples, neighbours, cutoffs = (
            " / ".join(f"{value:{style}}" for value in values)
            for values, style in (
                ((stage.search.queries for stage in reach), ","),
                ((stage.search.neighbours for stage in reach), ","),
                ((stage.cutoff for stage in reach), ".2g"),
            )
        )
        return f"the layers keep {samples} points, with {neighbours} neighbours within {cutoffs}"

    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network":
        from symsel.models.irreps.network import IrrepsNetwork

        blueprint = self.blueprint(variant, shape)
        return IrrepsNetwork(blueprint, shape, reach=self._reach(shape), seed=seed)

    def blueprint(self, variant: Variant, shape: DataShape) -> Blueprint:
        equivariant = self._equivariant(variant.matched_to, shape)
        size = equivariant.count_parameters(shape)
        if variant.matched_to.is_finite:
            # Its filters have more weights, for which the MLP gives up as much as half its width.
            larger = replace(equivariant, invariants=_invariants(variant.matched_to))
            least = larger.mlp_width // 2
            equivariant = _of_size(size, shape, lambda n: replace(larger, mlp_width=max(n, least)))
            size = equivariant.count_parameters(shape)
        if variant.name == "equivariant":
            return equivariant
        invariant = variant.name == "invariant"
        axis = variant.group.fixed_axis if variant.group and invariant else None
        harmonics = 0 if invariant and not axis else equivariant.harmonics
        inputs = shape.input_irreps(typed=invariant)
        outputs = equivariant.outputs if invariant else {}
        if axis and (outputs or inputs.keys() - {SCALAR}):  # The axis is one more input vector.
            inputs = dict(sorted((inputs | {VECTOR: inputs.get(VECTOR, 0) + 1}).items()))
        scalar = replace(
            equivariant,
            coupled=False,
            parity=True,
            harmonics=harmonics,
            axis=axis,
            inputs=inputs,
            outputs=outputs,
            invariants=_invariants(variant.group if invariant else None),
        )
        widened = _of_size(
            size, shape, lambda n: replace(scalar, irreps={SCALAR: n}, mlp_width=MLP_EXPANSION * n)
        )
        # One channel more is a large step in a small network; the MLP's width takes up the rest.
        return _of_size(size, shape, lambda n: replace(widened, mlp_width=n))

    def _reach(self, shape: DataShape) -> float | tuple[Stage, ...]:
        if not shape.is_cloud:
            return self.cutoff or shape.spacing.cutoff
        return plan_stages(
            shape,
            layers=self.layers,
            samples=self.samples,
            neighbours=self.neighbours,
            cutoff=self.cutoff,
        )

    def _equivariant(self, group: Group, shape: DataShape | None) -> Blueprint:
        inputs = shape.input_irreps(parity=group.reflections) if shape else {}
        # An input needs features of its own irrep, and a pseudoscalar reaches the others via 1e.
        needed = [*inputs, *[PSEUDOVECTOR] * (Irrep(0, odd=True) in inputs)]
        asked = parse_irreps(self.irreps, parity=group.reflections)
        irreps = dict(sorted((dict.fromkeys(needed, CHANNELS_FOR_AN_INPUT) | asked).items()))
        reach = self._reach(shape) if shape and shape.output.per_point else None
        blocks = shape.output.blocks if shape and not shape.output.is_invariant else {}
        return Blueprint(
            irreps=irreps,
            harmonics=max(irreps).degree,
            coupled=True,
            parity=group.reflections,
            mlp_width=MLP_EXPANSION * irreps[SCALAR],
            depth=len(reach) if isinstance(reach, tuple) else self.layers,
            radial=self.radial,
            features=self.features,
            axis=group.fixed_axis,
            inputs=inputs,
            outputs={irrep: block.shape[1] for irrep, block in blocks.items()},
        )


def _invariants(group: Group | None) -> Invariants | None:
    return invariants_of(group) if group and group.is_finite else None


def _of_size(size: int, shape: DataShape, resized: Callable[[int], Blueprint]) -> Blueprint:
    """At the width whose count of parameters is nearest."""

    def excess(width: int) -> int:
        return resized(width).count_parameters(shape) - size

    above = WIDTHS[bisect_left(WIDTHS, 0, key=excess)]
    return resized(min(max(above - 1, 2), max(above, 2), key=lambda n: abs(excess(n))))
