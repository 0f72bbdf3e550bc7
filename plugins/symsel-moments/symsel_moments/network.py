import torch
from torch import Tensor, nn

from symsel.data.problem import DataShape
from symsel.models.batches import Batch
from symsel.models.network import Network


class MomentNetwork(Network):
    def __init__(self, variant: str, shape: DataShape, width: int, radial: int) -> None:
        super().__init__()
        self.variant, self.shape = variant, shape
        self.embedding = nn.Embedding(len(shape.elements), width)
        self.filters = nn.Linear(radial, 2 * width, bias=False)
        self.hidden = nn.Linear(3 * width, width)
        self.head = nn.Linear(width, shape.outputs)

    def features(self, batch: Batch) -> Tensor:
        atoms = self.embedding(batch.species) * batch.real[..., None]
        edges = (batch.positions[:, None] - batch.positions[:, :, None]) / self.shape.spacing.cutoff
        lengths = edges.norm(dim=-1, keepdim=True).clamp(max=1)
        waves = torch.sin(
            torch.pi * lengths * torch.arange(1, self.filters.in_features + 1).to(lengths)
        )
        amounts, pulls = (self.filters(waves) * atoms[:, None].tile(2)).chunk(2, dim=-1)
        if self.variant == "invariant":  # Distances alone.
            sides = pulls.sum(2).square()
        else:
            vectors = torch.einsum("bijc,bijx->bicx", pulls, edges)
            # A vector's length has the symmetry, and its components do not.
            sides = (vectors.square() if self.variant == "equivariant" else vectors).sum(-1)
        mixed = nn.functional.silu(self.hidden(torch.cat([atoms, amounts.sum(2), sides], dim=-1)))
        count = self.shape.mean_size if self.shape.extensive else batch.real.sum(1, keepdim=True)
        return (mixed * batch.real[..., None]).sum(1) / count

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [self.hidden.weight]  # type: ignore[list-item]
