"""Each evidence against a Gaussian density that is written out in full."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.stats import multivariate_normal, norm

from symsel import CriterionError, Target
from symsel.core.splits import SPLITS
from symsel.criteria.heldout_evidence import HeldoutEvidence
from symsel.criteria.network_laplace import NetworkLaplace
from symsel.criteria.prior_evidence import PriorEvidence
from symsel.criteria.symmetry import Symmetry
from symsel.data.problem import Problem
from symsel.execution.draws import Draw
from symsel.models.family import Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.models.rapidash.family import RapidashFamily
from symsel.symmetry.groups import GROUPS
from symsel.training import tangent
from symsel.training.gradients import gradients
from symsel.training.recipe import Recipe
from symsel.training.trial import Candidate, Trial
from tests.pooled import Pooled
from tests.samples import (
    classifier_outcome,
    crystals,
    gridded_clouds,
    gyration,
    linear_outcome,
    molecules,
    scores_of,
)

IRREPS = IrrepsFamily(family="irreps", irreps="4x0e + 2x1o", layers=2, radial=3, features=4)
RAPIDASH = RapidashFamily(family="rapidash", channels=3, basis=3, basis_hidden=2, layers=1)
POOLED = Pooled(family="pooled")


def draw(family=IRREPS, name="equivariant", classes=0, structures=None, scale=1, group="O3"):
    structures = structures or molecules(24)
    labels = gyration(structures) + np.random.default_rng(0).normal(0, 0.1, len(structures))
    labels = (
        labels.argsort().argsort() * classes // len(labels) if classes else scale * (labels + 7)
    )
    target = Target("y", extensive=False, classes=tuple("abc"[:classes]))
    problem = Problem(target, dict.fromkeys(SPLITS, structures), dict.fromkeys(SPLITS, labels))
    variant = Variant(name, GROUPS[group], GROUPS[group])
    return Draw(
        Trial("", "y", Candidate(name, family, variant, Recipe()), 3, 0, len(labels)),
        {"y": problem},
        None,
    )


def as_if_trained(drawn):
    def model():
        return drawn.fresh_model(0)

    origin = SimpleNamespace(model=model, structures=drawn.structures, group=drawn.group)
    return model().outcome(drawn.problem).changed(origin=origin)


def slow_jacobian(model, structures):
    """(structures, outputs, weights), from one backward pass for each number."""
    rows = []
    for row in range(len(structures)):
        for value in model.network(
            next(model.batcher(structures.select(np.array([row]))).by_size(1))
        )[0]:
            model.network.zero_grad(set_to_none=False)
            value.backward(retain_graph=True)
            rows.append(torch.cat([w.grad.flatten() for w in model.network.parameters()]))
    return torch.stack(rows).view(len(structures), -1, len(rows[0])).double().numpy()


def highest(function, size):
    starts = (np.full(size, start) for start in (-6.0, -2.0, 2.0))
    return max(
        -minimize(
            lambda logs: -function(*np.exp(logs)),
            s,
            method="Nelder-Mead",
            bounds=[(-14, 14)] * size,
        ).fun
        for s in starts
    )


def best_density(kernel, columns):
    def density(scale, noise):
        covariance = scale * kernel + noise * np.eye(len(kernel))
        return multivariate_normal(cov=covariance, allow_singular=True).logpdf(columns.T).sum()

    return highest(density, 2) / len(kernel)


def columns_of(split, classes):
    return np.eye(classes)[split.targets] if classes else split.targets - split.offset


def slow_kernel(drawn):
    model, structures = drawn.fresh_model(3), drawn.structures["train"]
    model.network.calibrate(next(model.batcher(structures).by_size(24)))
    spreads = [
        np.full(w.numel(), w.detach().pow(2).mean() ** 0.5 or 1) for w in model.network.parameters()
    ]
    jacobian = slow_jacobian(model, structures)[:, 0] * np.concatenate(spreads)
    return jacobian @ jacobian.T


@pytest.mark.parametrize("group", ["O3", "SO2"])
def test_anchored_evidence_is_the_density_with_the_invariant_kernel_added(group):
    drawn, centring = draw(name="plain", group=group), np.eye(24) - 1 / 24
    kernels = slow_kernel(drawn), slow_kernel(draw(name="invariant"))
    own, anchor = (each / np.trace(centring @ each @ centring) for each in kernels)
    labels = centring @ columns_of(drawn.outcome().train, 0)
    alone, *mixed = (best_density(own + weight * anchor, labels) for weight in (0, 4, 16))
    score = scores_of(PriorEvidence(), drawn.outcome())["anchored_evidence", "train"]
    assert score.value == pytest.approx(max(mixed), abs=1e-4)
    assert score.value > alone + 0.01


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("family", [IRREPS, RAPIDASH, POOLED], ids=lambda family: family.family)
def test_prior_evidence_is_the_density_under_the_linearised_network(family, classes):
    drawn = draw(family, classes=classes)
    outcome = drawn.outcome()
    columns = columns_of(outcome.train, classes)
    expected = best_density(slow_kernel(drawn), columns - columns.mean(0))
    scores = scores_of(PriorEvidence(), outcome)
    assert scores["prior_evidence", "train"].value == pytest.approx(expected, abs=1e-4)
    noise = (
        norm(0, (columns - columns.mean(0)).std()).logpdf(columns - columns.mean(0)).sum(1).mean()
    )
    assert scores["gain_over_noise", "train"].value == pytest.approx(expected - noise, abs=1e-4)


@pytest.mark.parametrize("size", [4, 40], ids=["fewer examples than features", "more"])
@pytest.mark.parametrize("classes", [0, 2])
def test_heldout_evidence_is_the_density_under_a_linear_head(classes, size):
    outcome = classifier_outcome(0, size, classes=2) if classes else linear_outcome(0, (size,) * 3)
    features = np.column_stack([outcome.val.features, np.ones(size)])
    columns = columns_of(outcome.val, classes) - columns_of(outcome.train, classes).mean(0)
    [score] = HeldoutEvidence().score(outcome)
    assert score.value == pytest.approx(best_density(features @ features.T, columns), abs=1e-4)


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("structure", ["diagonal", "function-space"])
@pytest.mark.parametrize("family", [IRREPS, RAPIDASH], ids=lambda family: family.family)
def test_network_laplace_is_a_ratio_of_gaussian_densities(family, structure, classes):
    outcome = as_if_trained(draw(family, classes=classes, structures=molecules(8)))
    model, train = outcome.model(), outcome.train
    jacobian = slow_jacobian(model, outcome.structures("train"))
    weights = torch.cat([w.detach().flatten() for w in model.network.parameters()]).double().numpy()
    shares = np.exp(train.log_probabilities) if classes else None
    hessians = [np.diag(p) - np.outer(p, p) for p in shares] if classes else np.ones((8, 1, 1))
    matrix = sum(j.T @ h @ j for j, h in zip(jacobian, hessians, strict=True))
    values = np.diag(matrix) if structure == "diagonal" else np.linalg.eigvalsh(matrix).clip(0)

    def evidence(precision, noise=1):
        if classes:
            fit = np.log(shares[np.arange(8), train.targets]).sum()
        else:
            fit = norm.logpdf(train.residuals, scale=noise * model.scaling.spread).sum()
        posterior = norm.logpdf(0, scale=(values / noise**2 + precision) ** -0.5)
        return fit + norm.logpdf(weights, scale=precision**-0.5).sum() - posterior.sum()

    [score] = NetworkLaplace(structure=structure).score(outcome)
    assert score.value == pytest.approx(highest(evidence, 1 if classes else 2), abs=1e-2)


def test_the_kronecker_form_is_given_only_where_it_is_sound():
    outcome = as_if_trained(draw(POOLED))
    values = {
        structure: next(NetworkLaplace(structure=structure).score(outcome)).value
        for structure in ("diagonal", "kronecker", "function-space")
    }
    assert values["diagonal"] < values["kronecker"] < values["function-space"]
    for family in (IRREPS, RAPIDASH):
        with pytest.raises(CriterionError, match="Kronecker form is unsound"):
            list(NetworkLaplace(structure="kronecker").score(as_if_trained(draw(family))))


@pytest.mark.parametrize("criterion", [PriorEvidence(), HeldoutEvidence(), NetworkLaplace()])
def test_a_change_of_unit_shifts_every_models_evidence_alike(criterion):
    def value(name, scale):
        drawn = draw(name=name, scale=scale)
        return next(
            criterion.score(as_if_trained(drawn) if criterion.needs_training else drawn.outcome())
        ).value

    shifts = [value(name, 1000) - value(name, 1) for name in ("equivariant", "plain")]
    examples = 24 if isinstance(criterion, NetworkLaplace) else 1
    assert shifts == pytest.approx([-examples * np.log(1000)] * 2, rel=1e-4)


@pytest.mark.parametrize("structures", [molecules(6), crystals(6), gridded_clouds(6, 48)])
@pytest.mark.parametrize("name", ["invariant", "equivariant", "plain"])
def test_copied_weights_give_each_structure_its_own_gradient(name, structures):
    family = IRREPS.model_copy(update={"irreps": "4x0e + 2x1o + 2x2e", "layers": 3})
    model = draw(family, name, 3, structures, group="SO2").fresh_model(0)
    model.network.double()
    [(rows, fast)] = gradients(model.network, next(model.batcher(structures).by_size(6)), range(3))
    assert np.allclose(fast, slow_jacobian(model, structures)[rows])


def kernel(drawn, structures=None, **options):
    options = {"averaged_over": None, "rounds": 1, "seed": 0} | options
    return tangent.tangent_kernel(
        drawn.fresh_model(0), structures or drawn.structures["train"], **options
    )


def test_a_sketch_keeps_the_kernel_and_the_evidence(monkeypatch):
    drawn = draw(IrrepsFamily(family="irreps"))
    exact, [evidence, *_] = kernel(drawn), PriorEvidence().score(drawn.outcome())
    monkeypatch.setattr(tangent, "MOST_COLUMNS", 8192)
    assert 0 < np.abs(kernel(drawn) - exact).max() < 0.1 * exact.max()
    [sketched, *_] = PriorEvidence().score(replace(drawn, own_work={}, common_work={}).outcome())
    assert sketched.value == pytest.approx(evidence.value, abs=0.02)


def test_an_augmented_kernel_nears_invariance_as_rounds_grow():
    drawn, group = draw(name="augment"), GROUPS["O3"]
    copies = drawn.structures["train"].select(np.zeros(8, dtype=int))
    rotated = copies.transformed(group.sample(8, np.random.default_rng(1)))

    def spread(rounds, group=group):
        matrix = kernel(drawn, rotated, averaged_over=group, rounds=rounds)
        return matrix.diagonal().mean() - matrix.mean()

    assert spread(1, None) / spread(1) > len(group.subgroup())  # As independent draws give.
    assert 2 < spread(1) / spread(8) < 32


def test_a_model_that_respects_the_group_is_not_averaged_over_it():
    assert np.array_equal(kernel(draw(), averaged_over=GROUPS["O3"]), kernel(draw()))


@pytest.mark.parametrize("classes", [0, 3])
def test_symmetry_tells_constrained_models_from_free_ones(classes):
    exact, free = (
        as_if_trained(draw(name=name, classes=classes)) for name in ("equivariant", "plain")
    )
    name, test = "transformed_accuracy" if classes else "transformed_mae", exact.test
    error = np.mean(test.outputs.argmax(1) == test.targets if classes else np.abs(test.residuals))
    scores = scores_of(Symmetry(), exact)
    assert (scores["symmetry_error", "test"].value, scores[name, "test"].value) == pytest.approx(
        (0, error)
    )
    assert 0.1 < scores_of(Symmetry(), free)["symmetry_error", "test"].value < 2


def test_a_model_of_a_smaller_group_has_an_error_under_the_largest():
    outcome = as_if_trained(draw(group="SO2"))
    own, largest = (
        scores_of(criterion, outcome)["symmetry_error", "test"].value
        for criterion in (Symmetry(), Symmetry().with_group(GROUPS["O3"], "z"))
    )
    assert own == 0 < 0.05 < largest
