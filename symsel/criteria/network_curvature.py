"""Eigenvalues of a whole network's Gauss-Newton matrix, through laplace-torch."""

from collections import Counter
from functools import reduce
from threading import RLock
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from laplace import DiagLaplace, FunctionalLaplace, KronLaplace
from laplace.curvature import CurvlinopsGGN
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset
from tqdm import tqdm

from symsel import CriterionError, Structures
from symsel.training.gradients import NUMBERS_AT_ONCE, gradients
from symsel.training.model import Model

if TYPE_CHECKING:
    from symsel.criteria.network_laplace import Structure

LARGEST_JACOBIAN = 2**26
LARGEST_KERNEL = 6_000

# laplace-torch's hidden progress bars would make a semaphore, which a worker then leaks.
tqdm.set_lock(RLock())


class _ByRow(nn.Module):
    """laplace-torch feeds a network one tensor, so this one takes the structures' rows."""

    def __init__(self, model: Model, structures: Structures) -> None:
        super().__init__()
        self.network, self.batcher = model.network.eval(), model.batcher(structures)

    def forward(self, rows: Tensor) -> Tensor:
        return self.network(self.batcher.take(rows.long().numpy()))


class _Jacobians(CurvlinopsGGN):
    """Its own take time as the square of the batch, and need networks that torch.func can trace."""

    model: _ByRow

    def jacobians(self, x: Any, enable_backprop: bool = False) -> tuple[Tensor, Tensor]:
        network, batch = self.model.network, self.model.batcher.take(x.numpy())
        parts = [part for _, part in gradients(network, batch, range(network.head.out_features))]
        with torch.no_grad():
            return torch.cat(parts), network(batch)


def curvature(model: Model, structures: Structures, structure: "Structure") -> NDArray[np.float64]:
    if structure != "diagonal":
        model.network.double()
    wrapped, count = _ByRow(model, structures), len(structures)
    outputs = model.network.head.out_features
    numbers = outputs * sum(weight.numel() for weight in wrapped.parameters())
    likelihood = "regression" if outputs == 1 else "classification"

    def fitted(approximation: Any, batch_size: int) -> Any:
        # The matrix does not depend on the labels.
        labels = (
            torch.zeros(count, 1).to(model.network.head.weight)
            if outputs == 1
            else torch.zeros(count).long()
        )
        approximation.fit(DataLoader(TensorDataset(torch.arange(count), labels), batch_size))
        return approximation

    if structure == "diagonal":
        at_once = min(max(NUMBERS_AT_ONCE // numbers, 1), 4 * model.batch_size)
        values = fitted(DiagLaplace(wrapped, likelihood, backend=_Jacobians), at_once).H
    elif structure == "kronecker":
        _check_factorises(wrapped, count)
        blocks = fitted(KronLaplace(wrapped, likelihood), model.batch_size).H.eigenvalues
        values = torch.cat([reduce(torch.outer, factors).flatten() for factors in blocks])
    else:
        if count * outputs > LARGEST_KERNEL:
            most = LARGEST_KERNEL // outputs
            raise CriterionError(f"the function-space form takes at most 'examples: {most}' here")
        approximation = FunctionalLaplace(wrapped, likelihood, count, backend=_Jacobians)
        values = _through_kernel(fitted(approximation, max(LARGEST_JACOBIAN // numbers, 1)))
    return values.detach().double().clamp(min=0).numpy()


@torch.no_grad()
def _through_kernel(fitted: Any) -> Tensor:
    """With Λ = R Rᵀ the likelihood's curvature, JᵀΛJ and Rᵀ J Jᵀ R have the same eigenvalues."""
    if fitted.n_outputs == 1:
        return torch.linalg.eigvalsh(fitted.K_MM)
    shares = torch.cat([fitted.model(rows) for rows, _ in fitted.train_loader]).softmax(dim=1)
    roots = (torch.eye(fitted.n_outputs) - shares[:, :, None]) * shares.sqrt()[:, None]
    kernel = fitted.K_MM.view(*shares.shape, *shares.shape)
    weighted = torch.einsum("iac,iajb,jbd->icjd", roots, kernel, roots)
    return torch.linalg.eigvalsh(weighted.reshape(fitted.K_MM.shape))


@torch.no_grad()
def _check_factorises(wrapped: _ByRow, count: int) -> None:
    """Kronecker factors are sound for a linear layer that meets each structure exactly once."""
    met: Counter[nn.Module] = Counter()
    layers = {name: m for name, m in wrapped.network.named_modules() if list(m.parameters(False))}

    def tally(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        met[layer] += inputs[0].shape[:-1].numel()

    linear = (layer for layer in layers.values() if isinstance(layer, nn.Linear))
    hooks = [layer.register_forward_pre_hook(tally) for layer in linear]
    rows = torch.arange(min(count, 8))
    wrapped(rows)
    for hook in hooks:
        hook.remove()
    if any(met[layer] != len(rows) for layer in layers.values()):
        raise CriterionError(
            "the Kronecker form is unsound for this network, whose weights are shared between "
            "points or lie outside linear layers; use 'structure: diagonal' or 'function-space'"
        )
