from typing import TYPE_CHECKING

from pydantic import PositiveInt

from symsel import Family
from symsel.data.problem import DataShape
from symsel.models.family import Variant

if TYPE_CHECKING:
    from symsel.models.network import Network


class Moments(Family):
    """One round of messages: how much lies around each atom, and to which side."""

    version = 1
    groups = ("O3",)

    width: PositiveInt = 32
    radial: PositiveInt = 8

    def count_parameters(self, variant: Variant, shape: DataShape) -> int:
        hidden = len(shape.elements) + 2 * self.radial + 3 * self.width + 1
        return hidden * self.width + (self.width + 1) * shape.outputs

    def build(self, variant: Variant, shape: DataShape, *, seed: int) -> "Network":
        # Imported only here, since planning must start at once.
        import torch

        from symsel_moments.network import MomentNetwork

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            return MomentNetwork(variant.name, shape, self.width, self.radial)
