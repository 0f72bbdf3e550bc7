"""What a model family provides, and the `model` section of a spec."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from symsel.core.digests import code_digest, is_built_in
from symsel.core.options import Options, SpecErrors
from symsel.data.neighbours import MOST_EDGES
from symsel.data.problem import DataShape
from symsel.symmetry.groups import Group

if TYPE_CHECKING:
    from symsel.models.network import Network

MOST_NEIGHBOURS = 2_000

VariantName = Literal["invariant", "equivariant", "augment", "plain"]
VARIANTS: tuple[VariantName, ...] = get_args(VariantName)
Treatment = Literal[VariantName, "average", "frames"]
"""The last two are for a user's module, which symsel averages over poses."""


@dataclass(frozen=True)
class Variant:
    """One way of treating a symmetry."""

    name: Treatment
    group: Group | None
    """The group that it respects or is augmented by; `plain` has none."""
    matched_to: Group
    """Its size is that of the equivariant variant under this group."""


class Family(Options):
    """The base of families, which register under the entry point group `symsel.families`.

    Only `build` may import torch: everything else serves planning, which must start at once.
    """

    version: ClassVar[int]
    """Raised whenever the same options would give another network, so that runs are redone."""
    groups: ClassVar[tuple[str, ...]]
    finite_variants: ClassVar[tuple[Treatment, ...]] = ()
    """Those that it can also build under any finite group."""
    sees_handedness: ClassVar[bool] = True
    """Whether its equivariant variant under SO3 is another model than under O3."""
    takes_cells: ClassVar[bool] = False
    """Whether its networks ask for a `Radius` and so see periodic images."""
    takes_fields: ClassVar[bool] = False
    """Whether its networks read `shape.inputs`, and give vectors, tensors and per-point outputs."""
    has_variants: ClassVar[bool] = True
    """Whether it builds the four variants, and not one network that symsel wraps."""
    recipe_defaults: ClassVar[Mapping[str, Any]] = {}
    """The `training` options that suit it, where they are not the usual ones."""

    family: str

    def supports(self, group: Group, variant: Treatment) -> bool:
        named = group.name in self.groups and not group.generators
        return named or (group.is_finite and variant in self.finite_variants)

    def code(self) -> str:
        """A hash of the code that builds its networks. A built-in family has its `version`."""
        return "" if is_built_in(type(self)) else code_digest(type(self))

    def identity(self) -> dict[str, Any]:
        """The options that decide its networks."""
        return self.model_dump(mode="json")

    def errors(self, groups: Sequence[Group], shape: DataShape | None) -> SpecErrors:
        """Whatever keeps these options from working with the groups and, if known, the data."""
        yield from ()

    def describe(self, shape: DataShape) -> str:
        """What its defaults come to on this data, for the user to see."""
        return ""

    def cost(self, variant: Variant, shape: DataShape) -> float:
        """Roughly how long an example takes, beside the other variants. The longest start first."""
        return {"equivariant": 2.0, "invariant": 0.8}.get(variant.name, 1.0)

    @abstractmethod
    def count_parameters(self, variant: Variant, shape: DataShape) -> int: ...

    @abstractmethod
    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network": ...


def cutoff_errors(shape: DataShape | None, cutoff: float | None) -> SpecErrors:
    if not shape or shape.is_cloud or cutoff is None:
        return
    suited = f"{shape.spacing.cutoff:g} suits this data"
    if cutoff <= shape.spacing.nearest:
        nearest = f"a typical atom's nearest neighbour is {shape.spacing.nearest:.2g} away"
        yield ("cutoff",), f"{cutoff:g} leaves most atoms alone, since {nearest}; {suited}"
    if shape.average_neighbours(cutoff) > min(MOST_NEIGHBOURS, MOST_EDGES / max(shape.largest, 1)):
        limits = f"{MOST_NEIGHBOURS:,} neighbours an atom or {MOST_EDGES:,} pairs a structure"
        yield ("cutoff",), f"passes the limit of {limits}; {suited}"


def describe_cutoff(shape: DataShape, cutoff: float) -> str:
    spacing = shape.spacing
    if cutoff != spacing.cutoff:
        return f"cut-off {cutoff:g}"
    return f"cut-off {cutoff:g}, about {spacing.neighbours:.0f} neighbours an atom"
