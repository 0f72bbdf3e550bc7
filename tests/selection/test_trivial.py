"""The trivial predictor is the best that can be done with no network, in any frame."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from symsel import Field, Outcome, Split
from symsel.criteria.trivial import TrivialError


def outcome(labels, offsets, target=None):
    splits = (
        Split(ids=np.arange(len(y)), targets=y, outputs=0 * y, offset=offset)
        for y, offset in zip(labels, offsets, strict=True)
    )
    return Outcome(*splits, target=target)


def errors_on_test(of):
    return {s.name: s.value for s in TrivialError().score(of) if s.split == "test"}


def test_it_is_the_offset_plus_the_median_under_mae_and_the_mean_under_rmse():
    rng = np.random.default_rng(0)
    noise, offsets = rng.lognormal(size=(3, 99)), 10 * rng.normal(size=(3, 99))
    found = errors_on_test(outcome(noise + offsets, offsets))
    assert found["mae"] == pytest.approx(np.abs(noise[2] - np.median(noise[0])).mean())
    assert found["rmse"] == pytest.approx(np.sqrt(np.mean((noise[2] - noise[0].mean()) ** 2)))


def test_an_offset_that_fits_noise_is_left_out():
    rng = np.random.default_rng(0)
    noise, inputs = rng.lognormal(sigma=2, size=(3, 99)), rng.normal(size=(3, 99, 8))
    offsets = inputs @ np.linalg.lstsq(inputs[0], noise[0])[0]
    plain = np.abs(noise[2] - np.median(noise[0])).mean()
    assert errors_on_test(outcome(noise, offsets))["mae"] == pytest.approx(plain)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("kind", [{"type": "position"}, {"type": "tensor"}, {"irreps": "2x0e+1o"}])
def test_it_rotates_with_the_data(kind, squared):
    target, rng = Field("y", **kind), np.random.default_rng(0)
    offsets = rng.normal(size=(3, 30, target.width))
    labels = offsets + rng.lognormal(size=offsets.shape)
    action = target.action(Rotation.random(1, rng).as_matrix())[0]
    stored, rotated = (
        outcome(labels @ m.T, offsets @ m.T, target).trivial(squared=squared).test.outputs
        for m in (np.eye(target.width), action)
    )
    assert rotated == pytest.approx(stored @ action.T)


def test_a_tensor_gets_the_multiple_of_the_identity_with_the_least_mean_distance():
    labels, identity = np.random.default_rng(0).lognormal(size=(3, 50, 9)), np.eye(3).ravel()
    best = minimize_scalar(lambda c: np.linalg.norm(labels[0] - c * identity, axis=1).mean()).x
    trivial = outcome(labels, 0 * labels, Field("y", type="tensor")).trivial()
    assert trivial.test.outputs[0] == pytest.approx(best * identity)


@pytest.mark.parametrize("seed", range(8))
def test_a_baseline_fitted_at_one_composition_holds_for_a_doubled_cell(seed):
    noise = np.random.default_rng(seed).normal(size=(3, 50))
    offsets = np.full((3, 50), -632.1) * [[1], [1], [2]]
    assert errors_on_test(outcome(noise + offsets, offsets))["mae"] < 2
