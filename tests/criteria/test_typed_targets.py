"""Criteria on vectors, tensors and points, against Gaussian densities written out in full."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

from symsel import Outcome, Split
from symsel.criteria.calibration import Calibration
from symsel.criteria.conformal import Conformal
from symsel.criteria.error import Error
from symsel.criteria.heldout_evidence import HeldoutEvidence
from symsel.criteria.laplace import Laplace
from symsel.criteria.scoring import apply, why_not_applicable
from symsel.symmetry.groups import GROUPS
from tests.criteria.typed import (
    CHANNELS,
    KINDS,
    SEGMENTS,
    applied,
    in_another_frame,
    scalar_part,
    tied_weight,
    typed_outcome,
)

PLUGIN = runpy.run_path(str(Path(__file__).parents[2] / "plugins/symsel-crps/symsel_crps.py"))
CRITERIA = [
    *(Error(), Calibration(), Conformal(trials=5), Laplace(), HeldoutEvidence()),
    *(PLUGIN["CRPS"](noise=noise) for noise in ("empirical", "gaussian")),
]
every_head = pytest.mark.parametrize("tied", [True, False], ids=["tied", "free"])
every_kind = pytest.mark.parametrize("target", KINDS.values(), ids=KINDS)


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("symsel.criteria.interface.RESAMPLES", 10)


def numbers_of(outcome):
    """Every value, term and replicate of every criterion, but for the MAE of components."""
    scores = [score for each in CRITERIA for score in apply(each, outcome) if score.name != "mae"]
    parts = [(score.value, score.terms, score.replicates) for score in scores]
    return np.hstack([part for each in parts for part in each if part is not None])


@every_head
@every_kind
def test_no_score_depends_on_the_frame(target, tied):
    outcome = typed_outcome(target, tied=tied)
    [reflection] = -GROUPS["SO3"].sample(1, np.random.default_rng(0))
    assert numbers_of(in_another_frame(outcome, reflection)) == pytest.approx(
        numbers_of(outcome), rel=1e-5, abs=1e-5
    )


def jacobian(outcome, split):
    """(n × degrees of freedom, weights) Of the outputs, by each free weight of the head in turn."""
    target, directions = outcome.target, outcome.target.basis
    if not outcome.head.equivariant:
        design = np.column_stack([split.features, np.ones(len(split))])
        return np.kron(design, np.eye(directions.shape[1]))
    copies = np.cumsum([block.shape[1] for block in target.blocks.values()])
    units = np.eye(copies[-1] * CHANNELS).reshape(-1, copies[-1], CHANNELS)
    outputs = [split.features @ tied_weight(target, np.split(u, copies[:-1])).T for u in units]
    biases = [d for d in directions.T if np.allclose(scalar_part(target) @ d, d)]
    outputs += [np.tile(bias, (len(split), 1)) for bias in biases]
    return np.column_stack([(each @ directions).ravel() for each in outputs])


def centred(outcome, split, part="targets"):
    train = outcome.train
    mean = scalar_part(outcome.target) @ (train.targets - train.offset).mean(axis=0)
    return ((getattr(split, part) - split.offset - mean) @ outcome.target.basis).ravel()


@every_head
@every_kind
def test_heldout_evidence_is_the_joint_density_of_all_components(target, tied):
    outcome = typed_outcome(target, tied=tied, count=12)
    rows, labels = jacobian(outcome, outcome.val), centred(outcome, outcome.val)

    def surprise(log_ridge):
        shape = rows @ rows.T + np.exp(log_ridge) * np.eye(len(rows))
        scale = labels @ np.linalg.solve(shape, labels) / len(labels)
        return -stats.multivariate_normal(cov=scale * shape).logpdf(labels)

    best = minimize_scalar(surprise, bounds=(-6, 6), options={"xatol": 1e-3})
    [score] = HeldoutEvidence().score(outcome)
    assert score.value == pytest.approx(-best.fun / len(outcome.val), abs=1e-5)


@every_head
@every_kind
def test_laplace_is_that_of_the_dense_posterior(target, tied):
    outcome, precision, noise = typed_outcome(target, tied=tied), 0.7, 0.6
    train, test = outcome.train, outcome.test
    rows, fitted = jacobian(outcome, train), centred(outcome, train, "outputs")
    weights = np.linalg.lstsq(rows, fitted)[0]
    covariance = np.linalg.inv(rows.T @ rows / noise**2 + precision * np.eye(len(weights)))
    evidence = (
        stats.norm(fitted, noise).logpdf(centred(outcome, train)).sum()
        + stats.norm(0, precision**-0.5).logpdf(weights).sum()
        - stats.multivariate_normal(weights, covariance).logpdf(weights)
    )
    errors = (test.targets - test.outputs) @ target.basis
    predictive = sum(
        stats.multivariate_normal(cov=j @ covariance @ j.T + noise**2 * np.eye(len(j))).logpdf(e)
        for j, e in zip(np.split(jacobian(outcome, test), len(test)), errors, strict=True)
    )
    scores = applied(Laplace(prior_precision=precision, noise=noise), outcome)
    found = scores["log_marglik", "train"].value, scores["log_lik", "test"].value
    assert found == pytest.approx((evidence, predictive))


def test_a_symmetric_tensor_has_a_density_in_six_dimensions():
    outcome = typed_outcome(KINDS["symmetric"], tied=False)
    val, test = (s.residuals.reshape(-1, 3, 3) for s in outcome.held_out.values())
    val, test = (((e + e.mT) / 2)[:, *np.triu_indices(3)] for e in (val, test))
    lengths = np.sqrt([1, 2, 2, 1, 2, 1])
    noise = stats.norm(0, np.sqrt(np.mean((val * lengths) ** 2)))
    expected = -noise.logpdf(test * lengths).sum(axis=1).mean()
    assert applied(Calibration(), outcome)["nll", "test"].value == pytest.approx(expected)


def noisy_outcome(target, count):
    errors = np.random.default_rng(0).normal(size=(3, count, target.width))
    splits = (Split(ids=np.arange(count), targets=e, outputs=np.zeros_like(e)) for e in errors)
    return Outcome(*splits, target=target)


def test_gaussian_vectors_are_calibrated_at_every_level():
    curve = applied(Calibration(), noisy_outcome(KINDS["vector"], 4000))["nll", "test"].curve
    assert curve.y == pytest.approx(curve.x, abs=0.03)


def test_the_size_of_a_ball_is_its_diameter():
    size = applied(Conformal(trials=10), noisy_outcome(KINDS["vector"], 4000))["set_size", "test"]
    assert size.value == pytest.approx(2 * stats.chi(3).ppf(0.9), rel=0.02)


def test_a_point_of_a_new_structure_is_covered_however_points_depend_on_each_other():
    """Points share their structure's error, and large structures have the smallest errors."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(1500):
        shared = rng.random(12)
        sizes = np.ceil(30 * (1 - shared) ** 2).astype(int)
        scores = shared.repeat(sizes)
        # A new structure's error is uniform, so a bound is also its own coverage.
        covered.append(
            [Conformal().bound(scores, weights) for weights in (1 / sizes.repeat(sizes), None)]
        )
    by_structure, by_point = np.minimum(covered, 1).mean(axis=0)
    assert by_point < 0.6 < 0.9 < by_structure < 0.9 + 2 / 13


def test_many_points_do_not_make_up_for_few_structures():
    size = applied(Conformal(), typed_outcome(KINDS["charges"], tied=False, count=8))
    assert size["set_size", "test"].value == math.inf
    assert "needs 9 calibration structures, and there are 8" in size["set_size", "test"].note


@pytest.mark.parametrize("target", [KINDS["charges"], SEGMENTS], ids=["charges", "segments"])
def test_repeating_a_structures_points_changes_no_conformal_score(target):
    outcome = typed_outcome(target, tied=False, count=60)
    repeated = {
        name: split.select(np.arange(len(split)).repeat(1 + split.structure_index % 5))
        for name, split in outcome.splits.items()
    }
    before, after = (
        [score.value for score in apply(Conformal(trials=20), each)]
        for each in (outcome, outcome.changed(**repeated))
    )
    assert after == pytest.approx(before)


@pytest.mark.parametrize("form", ["gaussian", "empirical"])
def test_the_energy_score_is_its_defining_expectation(form):
    rng, residuals = np.random.default_rng(0), np.array([[0, 0, 0], [1, 2, -2], [90, 0, 0.0]])
    one, other = rng.normal(scale=2, size=(2, 100_000, 3))
    spread = np.linalg.norm(one - other, axis=1).mean()
    expected = np.linalg.norm(one - residuals[:, None], axis=2).mean(axis=1) - spread / 2
    assert PLUGIN[f"{form}_energy_score"](residuals, one) == pytest.approx(expected, rel=0.04)


def test_crps_does_not_apply_to_classes():
    scores = apply(PLUGIN["CRPS"](), typed_outcome(SEGMENTS, tied=False))
    assert "Brier" in why_not_applicable(scores)
