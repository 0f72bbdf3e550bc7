"""Modules as people write them: in packages, in float64, with autograd or batch statistics."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from symsel import Field
from symsel.core.errors import StepError
from symsel.criteria.symmetry import Symmetry
from symsel.models.modules.files import file_digest
from symsel.models.modules.given import reference_to
from symsel.models.modules.task import ModuleBatch
from symsel.training.gradients import AtPoints, gradients
from symsel.training.loop import train
from symsel.training.model import Model
from tests.models.test_modules import Free, problem_of, trial_of
from tests.samples import crystals, molecules

NET = """
import torch
{header}
class Net(torch.nn.Module):
    def __init__(self, task):
        super().__init__()
        self.layer, self.scale = torch.nn.Linear(3, 1), SCALE
    def forward(self, batch):
        return batch.pool(self.layer(batch.pos @ torch.eye(3)))
"""


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def project(folder, header, files=()):
    for name, text in {"net.py": NET.format(header=header), **dict(files)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder / 'net.py'}:Net"


def fresh(module, structures=None, target=None):
    return Model.fresh(trial_of(module), problem_of(structures or molecules(6), target), seed=0)


def test_two_projects_each_get_their_own_helper_of_one_name(tmp_path):
    header = "from sizes import SCALE"
    both = [project(tmp_path / str(n), header, {"sizes.py": f"SCALE = {n}"}) for n in (1, 2)]
    sys.path.insert(0, str(tmp_path / "1"))  # As for a script that is run there.
    assert [fresh(each).network.module.scale for each in both] == [1, 2]


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("source", [".sizes", "mine.sizes"])
def test_a_file_in_a_package_imports_from_it_and_an_edit_there_counts(tmp_path, source, marked):
    folder, files = tmp_path / "mine", {"__init__.py": ""} if marked else {}
    module = project(folder, f"from {source} import SCALE", files | {"sizes.py": "SCALE = 1"})
    assert fresh(module).network.module.scale == 1
    before = file_digest(folder / "net.py", "Net")
    (folder / "sizes.py").write_text("SCALE = 1  # A remark.")
    (folder / "another.py").write_text("SCALE = 3")
    assert file_digest(folder / "net.py", "Net") == before
    (folder / "sizes.py").write_text("SCALE = 20")
    assert file_digest(folder / "net.py", "Net") != before
    assert fresh(module).network.module.scale == 20


def test_a_file_that_sets_float64_has_it_in_every_build_and_call(tmp_path):
    module = project(tmp_path, "SCALE = torch.set_default_dtype(torch.float64)")
    models = [train(trial_of(module), problem_of(molecules(6)))[0] for _ in range(2)]
    assert [each.network.module.layer.weight.dtype for each in models] == [torch.float64] * 2
    assert torch.get_default_dtype() == torch.float32


class Fourier(nn.Module):
    def __init__(self, task):
        super().__init__()
        self.waves, self.head = torch.tensor(np.random.randn(3, 4)).float(), nn.Linear(4, 1)
        self.register_buffer("places", torch.arange(3).expand(2, 3))

    def forward(self, batch):
        batch.positions *= 2
        return self.head(batch.pool((batch.pos @ self.waves).sin())).squeeze()


def test_a_model_that_is_built_again_from_its_weights_predicts_the_same():
    structures = molecules(11)
    trained, again = train(trial_of(Fourier), problem_of(structures))[0], fresh(Fourier, structures)
    again.network.load_state_dict(trained.network.state_dict())
    assert np.array_equal(again.predict(structures), trained.predict(structures))


def test_a_module_that_changes_positions_in_place_leaves_the_batch_alone():
    model = fresh(Fourier)
    batch = model.batcher(molecules(6)).take(np.arange(6))
    assert torch.equal(model.network(batch), model.network(batch))


class Forces(nn.Module):
    def __init__(self, task):
        super().__init__()
        self.stiffness = nn.Parameter(torch.tensor(0.5))

    def forward(self, batch):
        batch.pos.requires_grad_()
        energy = self.stiffness * batch.edge_vectors.square().sum()
        return -torch.autograd.grad(energy, batch.pos, create_graph=self.training)[0]


@pytest.mark.parametrize("structures", [molecules(6), crystals(6)], ids=["molecules", "cells"])
def test_a_module_may_differentiate_by_its_positions(structures):
    problem = problem_of(structures, Field("y", type="vector", per_point=True))
    model = train(trial_of(Forces), problem)[0]
    assert model.outcome(problem).val.outputs.shape == (len(structures.elements), 3)

    batch = model.batcher(structures).take(np.arange(1))
    flat = ModuleBatch(batch, model.network.task)
    pull = 4 * flat.edge_vectors[flat.edge_index[1] == 0].sum(0)
    network = AtPoints(fresh(Forces, structures, problem.target).network, np.zeros(6, int)).eval()
    [(_, jacobian)] = gradients(network, batch, range(3))
    assert jacobian.flatten() == pytest.approx(pull, abs=1e-3)


class BySize(nn.Module):
    def __init__(self, task):
        super().__init__()
        self.normalise, self.frozen = nn.BatchNorm1d(1, momentum=0.5), nn.BatchNorm1d(1)

    def train(self, mode=True):
        super().train(mode).frozen.eval()
        return self

    def forward(self, batch):
        return self.normalise(self.frozen(batch.real.sum(1, keepdim=True).float()))


def test_batch_norm_sees_a_fair_sample_of_sizes_and_stays_frozen_if_asked():
    structures = molecules(200, sizes=(4, 12))
    module = train(trial_of(BySize, epochs=1), problem_of(structures))[0].network.module
    assert module.normalise.running_var.item() == pytest.approx(structures.sizes.var(), rel=0.5)
    assert module.frozen.num_batches_tracked == 0


def test_a_module_that_starts_with_nan_is_not_blamed_on_the_learning_rate():
    class Rooted(Free):
        def forward(self, batch):
            return (-1 - super().forward(batch).abs()).sqrt()

    with pytest.raises(StepError, match="returned NaN or infinity for its first batch"):
        train(trial_of(Rooted), problem_of(molecules(6)))


def test_a_class_among_the_options_does_not_arrive_as_text():
    with pytest.raises(ValueError, match=r"functools.partial\(YourModule, act="):
        trial_of(Free, act=[reference_to(nn.Tanh)])


@pytest.mark.parametrize("sizes", [(4, 8), (70, 80)])
def test_open_structures_are_centred(sizes):
    structures = molecules(3, sizes=sizes)
    model = fresh(Free, structures := replace(structures, positions=structures.positions + 50))
    batch = ModuleBatch(model.batcher(structures).take(np.arange(3)), model.network.task)
    assert batch.pool(batch.pos).abs().max() < 1e-4


class Linear(nn.Module):
    """On centred points, it gives nothing but rounding."""

    def __init__(self, task):
        super().__init__()
        self.layer = nn.Linear(3, 3)

    def forward(self, batch):
        return batch.pool(self.layer(batch.pos))


def test_a_model_that_gives_only_rounding_has_no_symmetry_error():
    problem = problem_of(molecules(8), Field("y", type="vector"))
    model = Model.fresh(trial := trial_of(Linear, "frames"), problem, seed=0)
    origin = SimpleNamespace(
        model=lambda: model, structures=problem.structures, group=trial.variant.group
    )
    scores = Symmetry().score(model.outcome(problem).changed(origin=origin))
    assert {score.value for score in scores if score.name == "symmetry_error"} == {0}
