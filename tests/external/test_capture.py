from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from e3nn import o3
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from symsel import InputError, capture
from symsel.models.loaders import copied_to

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


class Potential(nn.Module):
    """It takes forces from its energy, and so frees the graph."""

    def __init__(self, how):
        super().__init__()
        self.how, self.embed, self.readout = how, nn.Linear(4, 5), nn.Linear(5, 1)

    def forward(self, batch):
        x = batch["x"].requires_grad_()
        atoms = self.readout(self.embed(x).tanh())[:, 0]
        energy = torch.zeros(len(batch["y"])).index_add(0, batch["batch_index"], atoms)
        if self.how == "backward":
            energy.sum().backward()
            gradient = x.grad
        elif self.how in ("grad", "detach"):
            [gradient] = torch.autograd.grad(energy.sum(), x)
            energy = energy.detach() if self.how == "detach" else energy
        else:
            gradient = torch.func.grad(lambda x: self.readout(self.embed(x).tanh()).sum())(x)
        return {"energy": energy, "forces": -gradient[:, :3]}


@pytest.mark.parametrize("how", ["grad", "backward", "detach"])
def test_the_last_layer_of_a_model_that_computes_forces_is_found(how):
    model, batch = Potential(how), graphs(1)
    outcome = capture(model, val=[batch], test=[graphs(2)], outputs=lambda b: model(b)["energy"])
    assert outcome.head(outcome.val.features) == pytest.approx(outcome.val.outputs, abs=1e-5)
    assert [(w.grad, w.requires_grad) for w in model.parameters()] == [(None, True)] * 4


@pytest.mark.parametrize("how", ["grad", "backward", "func"])
def test_forces_are_captured_as_a_vector_for_each_point(how):
    model, batch = Potential(how), graphs(1)
    outcome = capture(
        model,
        val=[batch],
        test=[graphs(2)],
        outputs=lambda b: model(b)["forces"],
        targets=lambda b: b["x"][:, 1:],
        sizes=lambda b: b["batch_index"].bincount(),
        type="vector",
        last_layer=False,
    )
    assert np.array_equal(outcome.val.structure_index, batch["batch_index"])
    assert outcome.val.outputs == pytest.approx(model(batch)["forces"].detach().numpy())


def clouds(seed, *shape):
    """Batches that are padded to different lengths."""
    generator = torch.Generator().manual_seed(seed)
    return [
        (
            torch.randn(len(sizes), max(sizes), 4, generator=generator),
            torch.tensor(sizes),
            torch.randn(len(sizes), max(sizes), *shape, generator=generator),
        )
        for sizes in ([2, 5, 3], [4, 1], [1])
    ]


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, ()),
        ({"type": "pseudovector"}, (3,)),
        ({"type": "tensor"}, (3, 3)),
        ({"type": "tensor"}, (6,)),
        ({"irreps": "0e + 1o"}, (4,)),
    ],
)
def test_padded_points_keep_their_last_layer(options, shape):
    model, val = nn.Linear(4, int(np.prod(shape))), clouds(0, *shape)
    outcome = capture(
        model,
        val=val,
        test=clouds(1, *shape),
        outputs=lambda b: 7 * model(b[0]).view(b[2].shape) + 2,
        sizes=lambda b: b[1],
        **options,
    )
    real = torch.cat([x[:size] for batch in val for x, size in zip(*batch[:2], strict=True)])
    assert outcome.val.features == pytest.approx(real.numpy(), abs=1e-5)
    assert outcome.val.offset == pytest.approx(2, abs=1e-4)


def test_a_segmentation_leaves_out_ignored_points():
    points, labels = torch.randn(6, 5, 4), torch.arange(30).view(6, 5) % 3
    labels[0, 1] = -100
    outcome = capture(nn.Linear(4, 3), val=[(points, labels)], test=[(points, labels.flip(0))])
    assert outcome.val.ids[:5].tolist() == ["row 1#1", "row 1#3", "row 1#4", "row 1#5", "row 2#1"]
    assert outcome.val.features[1] == pytest.approx(points[0, 2].numpy())


def test_a_graph_librarys_batch_says_which_points_belong_together():
    model, index = nn.Linear(4, 3), torch.arange(24) // 4
    batch = SimpleNamespace(x=torch.randn(24, 4), y=torch.randn(24, 3), batch=index)
    outcome = capture(model, test=[batch], outputs=lambda b: model(b.x), type="vector")
    assert (len(outcome.val), outcome.val.independent) == (12, 3)


def test_three_numbers_need_a_type():
    with pytest.raises(InputError, match="vector, pseudovector or position"):
        capture(nn.Linear(4, 3), test=[(torch.randn(8, 4), torch.randn(8, 3))])


def test_outputs_that_are_mixed_after_the_layer_have_no_last_layer():
    model, batches = nn.Linear(4, 3), [(torch.randn(8, 4), torch.randn(8, 3))]
    with pytest.warns(UserWarning, match="mixed or scaled unequally"):
        capture(model, test=batches, outputs=lambda b: model(b[0]).cumsum(1), type="vector")


def test_every_tensor_of_a_nested_batch_goes_to_the_device():
    @dataclass(frozen=True)
    class Graph:
        edges: list

    one, pair = torch.ones(1), namedtuple("Pair", "left right")
    batch = {"a": (one, {"b": pair(one, "text")}), "graph": Graph([one])}
    moved = copied_to(batch, torch.device("meta"))
    tensors = moved["a"][0], moved["a"][1]["b"].left, moved["graph"].edges[0], batch["a"][0]
    assert [tensor.device.type for tensor in tensors] == ["meta"] * 3 + ["cpu"]


def test_nothing_is_made_float64_before_it_is_on_the_cpu():
    class OnMps(torch.Tensor):
        def cpu(self):
            return self.as_subclass(torch.Tensor)

        def double(self):
            raise TypeError("Cannot convert a MPS Tensor to float64")

    batches = [(torch.randn(8, 4).as_subclass(OnMps), torch.randn(8).as_subclass(OnMps))]
    assert capture(nn.Linear(4, 1), test=batches).has("features")
