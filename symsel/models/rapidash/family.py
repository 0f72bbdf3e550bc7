"""The family's options, and how they become its four variants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field

from symsel.core.irreps import SCALAR, VECTOR, Irreps
from symsel.core.options import Count, Positive, SpecErrors
from symsel.data.problem import DataShape
from symsel.data.spacing import Spacing
from symsel.data.wiring import NearestNeighbours, Radius, Search
from symsel.models.family import Family, Variant, cutoff_errors, describe_cutoff
from symsel.models.rapidash.blueprint import RapidashBlueprint
from symsel.symmetry.axes import Axis
from symsel.symmetry.groups import Group

if TYPE_CHECKING:
    from symsel.models.network import Network

Width = Annotated[Count, Field(ge=2, le=4096)]

MLP_EXPANSION = 4
THINNING = 4
LARGEST_COMPLETE_SCALE = 64
SIZE_GAP = 0.2
"""The paper's variants differ by up to this share; beyond it the scalar ones are widened."""


class RapidashFamily(Family):
    """The paper's network (Vadgama et al., 2025); the defaults are the paper's sizes."""

    version = 1
    groups = ("O3", "SO3", "O2", "SO2")
    finite_variants = ("augment", "plain")
    sees_handedness = False
    takes_cells = True
    takes_fields = True
    recipe_defaults: ClassVar[Mapping[str, Any]] = {"learning_rate": 0.002, "clip": 0.5}

    channels: Width | None = None
    """By default 256 for molecules and 128 for clouds."""
    layers: Annotated[Count, Field(le=64)] | None = None
    """Blocks: by default 7 for molecules, and 9 for clouds, one within and one between scales."""
    basis: Width = 256
    basis_hidden: Width = 128
    orientations: Annotated[Count, Field(ge=2, le=256)] = 8
    neighbours: Annotated[Count, Field(ge=2)] = 8
    cutoff: Positive | None = None
    """For atoms. By default, small molecules are complete graphs."""
    pooling: Literal["sum", "mean"] | None = None
    """For atoms. By default, a sum for an extensive target."""

    def errors(self, groups: Sequence[Group], shape: DataShape | None) -> SpecErrors:
        if shape and shape.is_cloud and self.layers and self.layers % 2 == 0:
            yield ("layers",), "should be odd for clouds: a block for each scale, and one between"
        if shape and shape.is_cloud and self.cutoff:
            yield ("cutoff",), "is for atoms; in a cloud, 'neighbours' sets the edges"
        fields = [shape.output, *(each.field for each in shape.inputs)] if shape else []
        if other := next((of for of in fields if of.blocks.keys() - {SCALAR, VECTOR}), None):
            which = f"the input '{other.name}'" if other.name else "a target"
            yield (
                ("family",),
                f"takes scalars and vectors, and {which} is a {other.kind}; use irreps",
            )
        yield from cutoff_errors(shape, self.cutoff)

    def describe(self, shape: DataShape) -> str:
        if shape.is_cloud:
            return f"{self.neighbours} neighbours a point"
        radius = self._radius(shape)
        return describe_cutoff(shape, radius.cutoff) if radius else "all pairs of atoms"

    def count_parameters(self, variant: Variant, shape: DataShape) -> int:
        return self.blueprint(variant, shape).count_parameters(shape)

    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network":
        from symsel.models.rapidash.network import RapidashNetwork

        return RapidashNetwork.seeded(self.blueprint(variant, shape), shape, seed=seed)

    def blueprint(self, variant: Variant, shape: DataShape) -> RapidashBlueprint:
        axis = variant.group.fixed_axis if variant.group else None
        if variant.name == "equivariant":
            return self._equivariant(axis, shape)
        equivariant = self._equivariant(variant.matched_to.fixed_axis, shape)
        scalar = replace(
            equivariant,
            attribute="displacement",
            orientations=1,
            axis=None,
            inputs=shape.input_irreps(typed=False),
            outputs={},
        )
        if variant.name == "invariant":
            scalar = replace(
                scalar,
                attribute="cylindrical" if axis else "length",
                axis=axis,
                inputs=_typed_inputs(shape, axis),
                outputs=equivariant.outputs,
            )
        goal = equivariant.count_parameters(shape)
        gap = goal - scalar.count_parameters(shape)
        if gap <= SIZE_GAP * goal:
            return scalar
        per_unit = scalar.blocks * (2 * scalar.channels + 1)
        return replace(scalar, mlp_width=scalar.mlp_width + round(gap / per_unit))

    def _equivariant(self, axis: Axis | None, shape: DataShape) -> RapidashBlueprint:
        channels = self.channels or (128 if shape.is_cloud else 256)
        blocks = self.layers or (9 if shape.is_cloud else 7)
        return RapidashBlueprint(
            attribute="axial" if axis else "cylindrical",
            orientations=self.orientations,
            channels=channels,
            mlp_width=MLP_EXPANSION * channels,
            basis=self.basis,
            basis_hidden=self.basis_hidden,
            # For each point of a cloud, the coarser scales come back through one more block.
            blocks=blocks + (shape.is_cloud and shape.output.per_point and blocks > 1),
            wiring=self._wiring(shape.largest, blocks) if shape.is_cloud else self._radius(shape),
            summed=shape.is_cloud or (self.pooling == "sum" if self.pooling else shape.extensive),
            # The paper's kernels see clouds of radius 1, and molecules in ångströms.
            length=shape.radius if shape.is_cloud else shape.spacing.cutoff / Spacing.cutoff,
            axis=axis,
            inputs=_typed_inputs(shape, axis),
            outputs={}
            if shape.output.is_invariant
            else {irrep: block.shape[1] for irrep, block in shape.output.blocks.items()},
        )

    def _radius(self, shape: DataShape) -> Radius | None:
        if self.cutoff or not shape.small_molecules:
            return Radius(self.cutoff or shape.spacing.cutoff)
        return None

    def _wiring(self, points: int, blocks: int) -> NearestNeighbours:
        searches, size = [], points
        for block in range(blocks):
            if block % 2:
                coarse = math.ceil(size / THINNING)
                searches.append(Search(size, coarse, 1))
                size = coarse
            else:
                complete = block == blocks - 1 and size <= LARGEST_COMPLETE_SCALE
                searches.append(
                    Search(size, size, size if complete else min(self.neighbours, size))
                )
        return NearestNeighbours(points, tuple(searches))


def _typed_inputs(shape: DataShape, axis: Axis | None) -> Irreps:
    inputs = shape.input_irreps()
    needs_axis = axis and (VECTOR in inputs or not shape.output.is_invariant)
    return inputs | {VECTOR: inputs.get(VECTOR, 0) + 1} if needs_axis else inputs
