import numpy as np
import pytest
import torch
from laplace import KronLaplace
from torch.utils.data import DataLoader, TensorDataset

from symsel.criteria import network_curvature
from symsel.criteria.network_curvature import curvature
from tests.criteria.test_evidences import POOLED, draw


class ByRow(torch.nn.Module):
    """laplace-torch feeds a network one tensor, so this one takes the structures' rows."""

    def __init__(self, model, structures):
        super().__init__()
        self.network, self.batcher = model.network, model.batcher(structures)

    def forward(self, rows):
        return self.network(self.batcher.take(rows.long().numpy()))


@pytest.mark.parametrize("classes", [0, 3])
def test_the_kronecker_form_equals_laplace_torch(classes):
    drawn = draw(POOLED, classes=classes)
    model, structures = drawn.fresh_model(0), drawn.structures["train"]
    ours = curvature(model, structures, "kronecker")
    labels = torch.zeros(24).long() if classes else torch.zeros(24, 1).double()
    oracle = KronLaplace(ByRow(model, structures), "classification" if classes else "regression")
    oracle.fit(DataLoader(TensorDataset(torch.arange(24), labels), 7))
    blocks = (torch.outer(*pair) if pair[1:] else pair[0] for pair in oracle.H.eigenvalues)
    theirs = torch.cat([block.flatten() for block in blocks]).numpy()
    assert np.sort(ours) == pytest.approx(np.sort(theirs), rel=1e-6, abs=1e-9)


def test_the_function_space_form_is_the_same_block_by_block(monkeypatch):
    drawn = draw(classes=3)
    model, structures = drawn.fresh_model(0), drawn.structures["train"].select(np.arange(7))
    whole = curvature(model, structures, "function-space")
    weights = sum(weight.numel() for weight in model.network.parameters())
    monkeypatch.setattr(network_curvature, "LARGEST_JACOBIAN", 9 * weights)
    assert curvature(model, structures, "function-space") == pytest.approx(whole, abs=1e-9)
