"""What a model family provides, and the `model` section of a spec."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

from symsel.data.problem import DataShape
from symsel.groups import Group
from symsel.options import Faults, Options

if TYPE_CHECKING:
    from symsel.models.network import Network

MOST_ATOMS = 512

VariantName = Literal["invariant", "equivariant", "augment", "plain"]
VARIANTS: tuple[VariantName, ...] = get_args(VariantName)


@dataclass(frozen=True)
class Variant:
    """One way of treating a symmetry."""

    name: VariantName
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
    tells_mirror_images: ClassVar[bool] = True
    """Whether its equivariant variant under SO3 is another model than under O3."""
    recipe_defaults: ClassVar[Mapping[str, Any]] = {}
    """The `training` options that suit it, where they are not the usual ones."""

    family: str

    def faults(self, groups: Sequence[Group], shape: DataShape | None) -> Faults:
        """Whatever keeps these options from working with the groups and, if known, the data."""
        yield from ()

    @abstractmethod
    def count_parameters(self, variant: Variant, shape: DataShape) -> int: ...

    @abstractmethod
    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network": ...


def size_faults(shape: DataShape | None) -> Faults:
    """The limits of a family that links all pairs of atoms, and wires all clouds alike."""
    if shape and shape.is_cloud and shape.smallest != shape.largest:
        sizes = f"{shape.smallest:,} to {shape.largest:,}"
        yield ("family",), f"needs clouds of one size, and these have {sizes} points"
    if shape and not shape.is_cloud and shape.largest > MOST_ATOMS:
        yield ("family",), f"takes up to {MOST_ATOMS} atoms, and a structure has {shape.largest:,}"
