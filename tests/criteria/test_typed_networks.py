"""The criteria that run a network, on targets that rotate and on targets for each point."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.stats import norm

from symsel.core.splits import SPLITS
from symsel.criteria.network_laplace import NetworkLaplace
from symsel.criteria.prior_evidence import PriorEvidence
from symsel.criteria.symmetry import Symmetry
from symsel.data.problem import Problem
from symsel.execution.draws import Draw
from symsel.models.family import Variant
from symsel.symmetry.groups import GROUPS
from symsel.training import tangent
from symsel.training.recipe import Recipe
from symsel.training.trial import Candidate, Trial
from tests.criteria.test_evidences import IRREPS, best_density, highest
from tests.criteria.typed import KINDS, SEGMENTS, applied, scalar_part
from tests.samples import clouds_of, molecules

O3 = GROUPS["O3"]
FAMILY = IRREPS.model_copy(update={"irreps": "4x0e + 2x1o + 1x1e + 1x2e"})
TARGETS = {name: KINDS[name] for name in ("vector", "positions", "symmetric", "charges")}
every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


def draw(target, name="equivariant", structures=None, matrix=None):
    """Random labels, of which a per-point target lacks every third."""
    structures, rng = structures or molecules(6, sizes=(3, 6)), np.random.default_rng(0)
    count = len(structures.positions if target.per_point else structures)
    labels = rng.normal(size=(count, target.basis.shape[1])) @ target.basis.T
    labels = labels.argmax(axis=1) if target.classes else labels
    if target.per_point:
        labels[::3] = -1 if target.classes else np.nan
    if matrix is not None:
        matrices = np.tile(matrix, (len(structures), 1, 1))
        labels = structures.transformed_values(target, labels, matrices)
        structures = structures.transformed(matrices)
    problem = Problem(
        replace(target, extensive=False),
        dict.fromkeys(SPLITS, structures),
        dict.fromkeys(SPLITS, labels),
    )
    candidate = Candidate(name, FAMILY, Variant(name, O3, O3), Recipe(baseline="mean"))
    return Draw(Trial("", "y", candidate, 3, 0, len(structures)), {"y": problem}, None)


def as_if_trained(drawn):
    origin = SimpleNamespace(
        model=lambda: drawn.fresh_model(0), structures=drawn.structures, group=O3
    )
    return origin.model().outcome(drawn.problem).changed(origin=origin)


def slow_jacobian(model, outcome):
    """(labels × degrees of freedom, weights), from one backward pass for each number."""
    structures, target, weights = (
        outcome.structures("train"),
        outcome.target,
        model.network.parameters,
    )
    batch = model.batcher(structures).take(np.arange(len(structures)))
    values = model.network(batch)
    if target.per_point:
        values = values[batch.real][batch.points[batch.real].argsort()][
            outcome.train.point_index.tolist()
        ]
    numbers = (values @ torch.tensor(target.basis).to(values)).flatten()
    options = {"retain_graph": True, "materialize_grads": True}
    rows = [torch.autograd.grad(number, list(weights()), **options) for number in numbers]
    return np.array([torch.cat([part.flatten() for part in row]).double().numpy() for row in rows])


@every_target
def test_prior_evidence_is_the_joint_density_of_all_components(target, monkeypatch):
    drawn = draw(target)
    outcome, model = drawn.outcome(), drawn.fresh_model(3)
    monkeypatch.setattr(type(model.network), "calibrate", lambda *_: None)
    spreads = [
        np.full(w.numel(), w.detach().pow(2).mean() ** 0.5 or 1) for w in model.network.parameters()
    ]
    jacobian = slow_jacobian(model, outcome) * np.concatenate(spreads)
    labels = outcome.train.targets - outcome.train.offset
    labels = (labels - scalar_part(target) @ labels.mean(axis=0)) @ target.basis
    expected = best_density(jacobian @ jacobian.T, labels.reshape(-1, 1)) * labels.shape[1]
    score = applied(PriorEvidence(), outcome)["prior_evidence", "train"]
    assert score.value == pytest.approx(expected, abs=1e-3)


def test_the_kernel_of_a_reordered_cloud_is_at_the_users_points():
    clouds = clouds_of(np.random.default_rng(0).normal(size=(2, 24, 3)))
    drawn = draw(KINDS["charges"], structures=clouds)
    order = np.random.default_rng(1).permutation(24)
    shuffled = clouds_of(clouds.positions.reshape(2, 24, 3)[:, order])
    before, after = (
        tangent.tangent_kernel(drawn.fresh_model(0), *each, averaged_over=None, rounds=1, seed=0)
        for each in ((clouds, order[[5, 17]]), (shuffled, np.array([5, 17])))
    )
    assert after == pytest.approx(before, rel=1e-3)


@pytest.mark.parametrize("kind", ["vector", "symmetric"])
def test_averaging_leaves_an_equivariant_networks_kernel_as_it_is(kind, monkeypatch):
    drawn = draw(KINDS[kind])
    points = np.ones(6, dtype=int) if KINDS[kind].per_point else None
    monkeypatch.setattr(tangent, "_respects", lambda *_: False)
    plain, averaged = (
        tangent.tangent_kernel(
            drawn.fresh_model(0),
            drawn.structures["train"],
            points,
            averaged_over=g,
            rounds=1,
            seed=0,
        )
        for g in (None, O3)
    )
    assert averaged == pytest.approx(plain, abs=1e-4 * plain.max())


def test_the_labels_that_are_read_are_bounded_by_their_components():
    outcome = draw(KINDS["tensor"], structures=molecules(12)).outcome()
    assert len(applied(PriorEvidence(examples=18), outcome)["prior_evidence", "train"].terms) == 4


@pytest.mark.parametrize("target", [KINDS["vector"], KINDS["symmetric"]], ids=["vector", "tensor"])
@pytest.mark.parametrize("structure", ["diagonal", "function-space"])
def test_network_laplace_counts_each_component_of_each_label_once(target, structure):
    outcome = as_if_trained(draw(target))
    model, train = outcome.model(), outcome.train
    jacobian = slow_jacobian(model, outcome)
    weights = torch.cat([w.detach().flatten() for w in model.network.parameters()]).double().numpy()
    matrix = jacobian.T @ jacobian
    values = np.diag(matrix) if structure == "diagonal" else np.linalg.eigvalsh(matrix).clip(0)

    def evidence(precision, noise):
        fit = norm.logpdf(train.residuals @ target.basis, scale=noise * model.scaling.spread).sum()
        posterior = norm.logpdf(0, scale=(values / noise**2 + precision) ** -0.5)
        return fit + norm.logpdf(weights, scale=precision**-0.5).sum() - posterior.sum()

    [score] = NetworkLaplace(structure=structure).score(outcome)
    assert score.value == pytest.approx(highest(evidence, 2), abs=1e-2)


@pytest.mark.parametrize("target", [*TARGETS.values(), SEGMENTS], ids=[*TARGETS, "segments"])
def test_no_score_of_an_equivariant_network_depends_on_the_frame(target):
    def values(matrix):
        drawn = draw(target, matrix=matrix)
        trained = as_if_trained(drawn)
        scores = applied(PriorEvidence(), drawn.outcome()) | applied(Symmetry(), trained)
        return [score.value for score in (scores | applied(NetworkLaplace(), trained)).values()]

    [reflection] = -GROUPS["SO3"].sample(1, np.random.default_rng(0))
    assert values(reflection) == pytest.approx(values(None), rel=1e-3, abs=1e-4)


@every_target
def test_only_a_free_network_has_an_equivariance_error(target):
    exact, free = (
        applied(Symmetry(), as_if_trained(draw(target, name)))["symmetry_error", "test"].value
        for name in ("equivariant", "plain")
    )
    assert exact == 0 < 0.05 < free


def test_labels_are_transformed_with_their_structures():
    outcome = as_if_trained(draw(KINDS["positions"]))
    score = applied(Symmetry(), outcome)["transformed_mean_distance", "test"]
    assert score.value == pytest.approx(np.linalg.norm(outcome.test.residuals, axis=1).mean())
