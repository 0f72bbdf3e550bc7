"""The user's own modules: their batches, the symmetry that symsel adds, and their errors."""

import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import symsel
from symsel import Field
from symsel.core.errors import StepError
from symsel.core.splits import SPLITS
from symsel.data.neighbours import find_edges
from symsel.data.problem import Problem
from symsel.models.family import Variant
from symsel.models.modules.family import ModuleFamily
from symsel.models.modules.files import file_digest
from symsel.models.modules.given import reference_to
from symsel.models.modules.task import ModuleBatch
from symsel.symmetry.groups import Group
from symsel.testing import check_equivariance
from symsel.training.loop import train
from symsel.training.model import Model
from symsel.training.recipe import Recipe
from symsel.training.trial import Candidate, Trial
from tests.models.test_fields import INPUTS, KINDS, cloud, expected, random_values, with_inputs
from tests.samples import crystals, gyration, molecules

EXAMPLES = Path(__file__).parents[2] / "examples" / "networks"
AXIS = (1.0, -2.0, 0.5)


class Free(nn.Module):
    """It reads positions, edges and inputs as ordinary numbers."""

    def __init__(self, task):
        super().__init__()
        self.task, self.first, self.head = task, nn.LazyLinear(8), nn.Linear(8, task.outputs)

    def forward(self, batch):
        edges = torch.zeros_like(batch.pos).index_add(
            0, batch.edge_index[1], batch.edge_vectors.sin()
        )
        read = [edges, *[batch.pos] * (not self.task.periodic)]
        read += [batch.flat(batch.inputs[name]) for name in self.task.inputs]
        points = self.head((self.first(torch.cat(read, 1)) + 0.5).tanh())
        return points if self.task.per_point else batch.pool(points)


def trial_of(module, symmetry="none", group="O3", epochs=2, **options):
    reference = module if isinstance(module, str) else reference_to(module)
    family, group = (
        ModuleFamily(module=reference, symmetry=symmetry, options=options),
        Group.named(group).about(AXIS),
    )
    variant = Variant(family.treatment, None if symmetry == "none" else group, group)
    recipe = Recipe(**family.recipe_defaults, epochs=epochs, batch_size=10)
    return Trial("", "y", Candidate("mine", family, variant, recipe), 0, None, 0)


def problem_of(structures, target=None):
    labels = (
        random_values(target, structures, np.random.default_rng(2))
        if target
        else gyration(structures)
    )
    return Problem(
        target or Field("y", extensive=True),
        dict.fromkeys(SPLITS, structures),
        dict.fromkeys(SPLITS, labels),
    )


def equivariance_error(trial, problem):
    model, structures, target = (
        Model.fresh(trial, problem, seed=0),
        problem.structures["train"],
        problem.target,
    )
    model.network.double()
    matrices = trial.variant.matched_to.sample(len(structures), np.random.default_rng(3))
    before, after = model.predict(structures), model.predict(structures.transformed(matrices))
    learnt = before - model.scaling.baseline(structures)
    each = matrices[structures.batch_index] if target.per_point else matrices
    return np.abs(after - expected(target, before, each)).max() / np.abs(learnt).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("group", ["O3", "SO3", "O2", "SO2", "C3v", "Td"])
def test_averaging_makes_any_module_exactly_equivariant(group, kind):
    symmetry = "average" if Group.named(group).is_finite else "frames"
    for per_point in (False, True):
        structures = with_inputs(molecules(6, sizes=(4, 8)), INPUTS[2:3])
        problem = problem_of(structures, Field("y", per_point=per_point, **KINDS[kind]))
        assert equivariance_error(trial_of(Free, symmetry, group), problem) < 1e-10


@pytest.mark.parametrize("structures", [crystals(6), cloud(30)], ids=["cells", "clouds"])
def test_frames_serve_cells_and_clouds_and_a_bare_module_fails_that_test(structures):
    problem = problem_of(structures, Field("y", type="vector", per_point=True))
    assert equivariance_error(trial_of(Free, "frames"), problem) < 1e-10
    assert equivariance_error(trial_of(Free), problem) > 1e-2


@pytest.mark.parametrize(("group", "larger"), [("SO3", "O3"), ("O2", "O3"), ("SO2", "O2")])
def test_frames_give_no_larger_symmetry(group, larger):
    trial, other = trial_of(Free, "frames", group), Group.named(larger).about(AXIS)
    probed = replace(trial.candidate, variant=replace(trial.variant, matched_to=other))
    problem = problem_of(molecules(8, sizes=(4, 8)), Field("y"))
    assert equivariance_error(replace(trial, candidate=probed), problem) > 1e-3


@pytest.mark.parametrize("structures", [molecules(5), crystals(5), molecules(3, sizes=(70, 80))])
def test_the_flat_form_has_the_edges_that_a_direct_search_finds(structures):
    model = Model.fresh(trial_of(Free), problem_of(structures), seed=0)
    batch = ModuleBatch(
        model.batcher(structures).take(np.arange(len(structures))), model.network.task
    )
    edges = find_edges(structures, model.network.task.cutoff)
    found = zip(*batch.edge_index.tolist(), batch.edge_vectors.norm(dim=1).tolist(), strict=True)
    wanted = zip(edges.senders, edges.receivers, edges.distances, strict=True)
    assert np.array(sorted(found)) == pytest.approx(np.array(sorted(wanted)), abs=1e-4)
    assert (batch.z.tolist(), batch.batch.tolist()) == (
        structures.elements.tolist(),
        structures.batch_index.tolist(),
    )


@pytest.mark.parametrize(
    ("symmetry", "target"),
    [("none", None), ("frames", None), ("none", Field("y", type="vector", per_point=True))],
)
def test_its_last_layer_is_found(symmetry, target):
    problem = problem_of(molecules(20), target)
    outcome = train(trial_of(Free, symmetry), problem)[0].outcome(problem)
    val = outcome.val
    assert val.features.shape[1] == 8 + (target is None)  # A sum of atoms counts the bias.
    assert outcome.head(val.features) + val.offset == pytest.approx(val.outputs, abs=1e-5)


def test_with_no_last_layer_the_outputs_are_the_features():
    problem = problem_of(molecules(20), Field("y", type="vector"))
    outcome = train(trial_of(Free, "frames"), problem)[0].outcome(problem)
    assert outcome.val.features.shape[1] == 3


class Normalised(nn.Module):
    def __init__(self, task):
        super().__init__()
        self.frozen = nn.Linear(3, 4).requires_grad_(False)
        self.rest = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.2), nn.Linear(4, 1))

    def forward(self, batch):
        return self.rest(self.frozen(batch.positions.square().mean(1)))[:, 0]


def test_batch_norm_survives_a_last_batch_of_one_and_a_seed_repeats():
    problem = problem_of(molecules(21))
    first, second = (train(trial_of(Normalised), problem)[1].val_error for _ in range(2))
    assert first == second


def written(tmp_path, body):
    header = "import torch\nfrom torch import nn\n\n\nclass Net(nn.Module):\n"
    (tmp_path / "nets.py").write_text(header + textwrap.indent(textwrap.dedent(body), "    "))
    return f"{tmp_path / 'nets.py'}:Net"


BUILT = "def __init__(self, task):\n    super().__init__()\n    self.layer = nn.Linear(3, 2)\n"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            BUILT + "def forward(self, batch):\n    return self.layer(batch.pos.T)",
            r"Net.forward raised RuntimeError.*nets.py:10 \(return self.layer",
        ),
        (
            BUILT + "def forward(self, batch):\n    return self.layer(batch.positions)",
            r"Net returned shape \(10, \d, 2\).*here \(10, 1\), at nets.py:10",
        ),
        (BUILT + "def forward(self, batch):\n    return {}", "Net returned a dict"),
        (
            BUILT + "def forward(self, batch):\n    return batch.positions[:, 0, 0]",
            "does not depend on its parameters",
        ),
        ("def __init__(self, task):\n    super().__init__()", r"Net has no parameters.*nets.py:5"),
        ("def __init__(self):\n    super().__init__()", r"Net\(task\) raised TypeError.*nets.py:5"),
        ("def __init__(self task): pass", r"SyntaxError.*nets.py:6"),
    ],
)
def test_a_broken_module_gets_one_message_with_its_own_line(tmp_path, body, message):
    with pytest.raises(StepError, match=message) as failure:
        train(trial_of(written(tmp_path, body)), problem_of(molecules(20)))
    assert "(structures, 1)" in str(failure.value)


SOURCE = """
import helper
from torch import nn
WIDTH, DEPTH = 4, 2
SCALE = 2
def block(): return nn.Linear(WIDTH, helper.SIZE)
class One(nn.Module):
    def __init__(self, task): self.layer = block()
class Other(nn.Module):
    def forward(self, batch): return SCALE
if __name__ == "__main__":
    print("one")
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("nets.py", "self.layer", "self.first", True),
        ("nets.py", "nn.Linear", "nn.Bilinear", True),
        ("nets.py", "4, 2", "8, 2", True),
        ("helper.py", "3", "5", True),
        ("nets.py", "class One", "# A remark.\nclass One", False),
        ("nets.py", "return SCALE", "return -SCALE", False),
        ("nets.py", "SCALE = 2", "SCALE = 3", False),
        ("nets.py", '"one"', '"two"', False),
    ],
)
def test_only_the_code_that_it_depends_on_is_in_its_identity(tmp_path, file, old, new, counts):
    (tmp_path / "nets.py").write_text(SOURCE)
    (tmp_path / "helper.py").write_text("SIZE = 3")
    before = file_digest(tmp_path / "nets.py", "One")
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    assert (file_digest(tmp_path / "nets.py", "One") != before) == counts


def test_a_class_from_a_notebook_is_known_by_its_code():
    def reference(source):
        cell = {"__name__": "__main__", "helper": None}
        exec(source.replace("import helper", ""), cell)
        return reference_to(cell["One"])

    assert reference(SOURCE) == reference("\n\n" + SOURCE.replace("return SCALE", "return 0"))
    for old, new in (("self.layer", "self.first"), ("nn.Linear", "nn.Bilinear"), ("4, 2", "8, 2")):
        assert reference(SOURCE) != reference(SOURCE.replace(old, new))
    with pytest.raises(symsel.InputError, match="give the class Linear and not an instance"):
        reference_to(nn.Linear(2, 2))


@pytest.mark.parametrize(
    ("module", "options", "equivariant"),
    [
        ("pointnet.py:PointNet", {}, False),
        ("egnn.py:EGNN", {"width": 16}, True),
        ("stock_e3nn.py:StockE3nn", {"hidden": "8x0e + 4x1o", "layers": 1}, True),
        ("stock_nequip.py:NequIP", {"num_layers": 2, "num_features": 8, "parity": False}, True),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_worked_examples_learn_and_have_the_symmetry_that_they_claim(
    module, options, equivariant
):
    structures = molecules(40)
    problem = problem_of(structures)
    trial = trial_of(f"{EXAMPLES / module}", epochs=8, **options)
    fast = trial.recipe.model_copy(update={"learning_rate": 0.02})
    model, history = train(replace(trial, candidate=replace(trial.candidate, recipe=fast)), problem)
    assert history.train_loss[-1] < 0.9 * history.train_loss[0]
    assert torch.get_default_dtype() == torch.float32

    def check():
        def predict(positions):
            moved = replace(structures, positions=positions)
            return model.predict(moved) - model.scaling.baseline(moved)

        check_equivariance(
            predict, structures.positions, inputs=["position"], tolerance=1e-4, trials=3
        )

    if equivariant:
        check()
    else:
        with pytest.raises(AssertionError, match="is off by"):
            check()


def test_the_checker_takes_tensors_several_outputs_and_finite_groups():
    x = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))

    def moments(x, power):
        centred = x - x.mean(0)
        return centred.T @ centred, x.mean(0), (centred**power).sum()

    kinds = {"inputs": ["position", None], "outputs": ["tensor", "position", "scalar"]}
    assert check_equivariance(moments, x, 4, **kinds, group="Oh") < 1e-5
    with pytest.raises(AssertionError, match=r"output 2 \(scalar\) is off by"):
        check_equivariance(moments, x, 4, **kinds)
    with pytest.raises(AssertionError, match="under a translation"):
        check_equivariance(lambda x: x.sum(0), x, inputs=["position"], outputs="vector")
    with pytest.raises(AssertionError, match="is zero or not finite"):
        check_equivariance(lambda x: 0 * x, x, inputs=["vector"], outputs="vector")


def test_the_checker_takes_points_in_a_plane_and_whole_numbers():
    x = np.random.default_rng(0).integers(-9, 9, (6, 2))

    def across(x):
        return (x - x.mean(0)) @ [[0, 1], [-1, 0]]

    assert check_equivariance(across, x, inputs="position", outputs="vector", group="SO2") < 1e-9
    with pytest.raises(AssertionError, match="under a reflection of O2"):
        check_equivariance(across, x, inputs="position", outputs="vector")


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([None], ["vector"] * 2, "no argument would be transformed"),
        (["positions"], ["vector"] * 2, "did you mean 'position'"),
        (["vector"], "vector", "2 results, and 1 types"),
    ],
)
def test_the_checker_refuses_types_that_do_not_fit(inputs, outputs, message):
    with pytest.raises(ValueError, match=message):
        check_equivariance(lambda x: (x, x), np.eye(3), inputs=inputs, outputs=outputs)
