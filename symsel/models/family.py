"""What a model family provides, and the `model` section of a spec."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from symsel.data.problem import DataShape
from symsel.groups import Group
from symsel.options import Faults, Options

if TYPE_CHECKING:
    from symsel.models.network import Network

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
    most_points: ClassVar[int]
    """The largest structure that it can take."""

    family: str

    def faults(self, groups: Sequence[Group]) -> Faults:
        """Whatever keeps these options from working under the spec's groups."""
        yield from ()

    @abstractmethod
    def count_parameters(self, variant: Variant, shape: DataShape) -> int: ...

    @abstractmethod
    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network": ...
