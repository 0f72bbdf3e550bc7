import numpy as np
import pytest
import torch
from e3nn import o3
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from symsel import InputError, capture

SCALES = torch.tensor([2.0, 3.0, 0.5])


def loaders(classes=0):
    generator = torch.Generator().manual_seed(0)
    found = {}
    for split in ("train", "val", "test"):
        inputs = torch.randn(50, 4, generator=generator)
        targets = inputs[:, :classes].argmax(1) if classes else inputs.sum(1)
        training = split == "train"
        found[split] = DataLoader(TensorDataset(inputs, targets), 16, training, drop_last=training)
    return found


class Atomwise(nn.Module):
    """A read-out of each atom's irreps, scaled and shifted by element, and summed."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, 9)
        self.readout = o3.Linear("3x0e + 2x1o", "0e", biases=True)
        nn.init.constant_(self.readout.bias, 0.7)

    def forward(self, batch):
        atoms = self.readout(self.embed(batch["x"]).tanh())[:, 0] * SCALES[batch["z"]] - 13.6
        return torch.zeros(len(batch["y"])).index_add(0, batch["batch_index"], atoms)


def graphs(seed):
    generator = torch.Generator().manual_seed(seed)
    batch_index = torch.arange(12).repeat_interleave(
        torch.randint(1, 6, (12,), generator=generator)
    )
    return {
        "x": torch.randn(len(batch_index), 4, generator=generator),
        "z": torch.randint(3, batch_index.shape, generator=generator),
        "batch_index": batch_index,
        "y": torch.randn(12, generator=generator),
    }


@pytest.mark.parametrize("classes", [0, 3])
def test_a_plain_module_and_a_shuffling_loader(classes):
    layers = nn.Linear(4, 8), nn.Tanh(), nn.Dropout(0.5), nn.Linear(8, classes or 1)
    model, data = nn.Sequential(*layers, *[nn.LogSoftmax(1)] * bool(classes)), loaders(classes)
    outcome = capture(model, **data)
    assert model.training
    assert all(weight.grad is None for weight in model.parameters())
    hidden = model[:2](data["train"].dataset.tensors[0]).detach()
    assert outcome.task == ("classification" if classes else "regression")
    assert outcome.train.features == pytest.approx(hidden.numpy(), abs=1e-6)
    assert outcome.head.weight == pytest.approx(model[3].weight.detach().numpy(), abs=1e-6)
    assert outcome.head.bias == pytest.approx(model[3].bias.detach().numpy(), abs=1e-6)


def test_a_summed_read_out_gives_the_gradient_of_its_weights():
    model, batch = Atomwise(), graphs(1)
    outcome = capture(model, val=[batch], test=[graphs(2)], outputs=lambda b: 500 * model(b))
    assert outcome.val.offset[:, 0] == pytest.approx(
        -13.6 * 500 * batch["batch_index"].bincount(), 1e-5
    )
    # Each weight's share of each output, which no scaling of features against the head changes.
    weights = model.readout.weight, model.readout.bias
    shares = [
        torch.cat(torch.autograd.grad(output, weights, retain_graph=True)) * torch.cat(weights)
        for output in 500 * model(batch)
    ]
    expected = torch.stack(shares).detach().numpy()
    assert outcome.val.features * outcome.head.weight == pytest.approx(expected, rel=1e-3, abs=1e-2)


def test_with_no_linear_last_layer_the_predictions_are_still_captured():
    model = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Softplus())
    with pytest.warns(UserWarning, match="no evidence"):
        outcome = capture(model, **loaders(3))
    assert not outcome.has("features")
    assert np.ptp(outcome.test.outputs) > 0


def test_probabilities_are_not_taken_for_logits():
    with pytest.raises(InputError, match="gives probabilities"):
        capture(nn.Sequential(nn.Linear(4, 3), nn.Softmax(1)), **loaders(3))
