import math

import numpy as np
import pytest
from scipy import stats

from symsel.criteria.conformal import Conformal
from tests.samples import outcome_of, scores_of


@pytest.mark.parametrize("percent", [1, 5, 10, 18, 30, 45, 70])
def test_the_bound_is_the_exact_order_statistic(percent):
    for count in range(1, 400):
        rank = -(-(count + 1) * (100 - percent) // 100)
        errors = np.arange(count, 0, -1.0)
        assert Conformal(alpha=percent / 100).bound(errors) == (rank if rank <= count else math.inf)


@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.3])
@pytest.mark.parametrize("noise", [stats.norm, stats.cauchy, stats.expon])
def test_coverage_holds_whatever_the_noise(noise, alpha):
    residuals = noise.rvs(size=(3, 100), random_state=0)
    coverage = scores_of(Conformal(alpha=alpha, trials=2000), outcome_of(residuals))[
        "coverage", "test"
    ]
    assert 1 - alpha - 0.004 <= coverage.value <= 1 - alpha + 1 / 101 + 0.004


def test_the_size_is_the_full_width_and_its_error_is_that_of_fresh_data():
    rng = np.random.default_rng(0)
    sizes = [
        scores_of(Conformal(trials=30), outcome_of(rng.normal(size=(3, 300))))["set_size", "test"]
        for _ in range(50)
    ]
    values = [size.value for size in sizes]
    assert np.mean(values) == pytest.approx(2 * stats.norm.ppf(0.95), rel=0.02)
    assert np.mean([size.replicates.std() for size in sizes]) == pytest.approx(
        np.std(values), rel=0.25
    )


def test_too_few_points_give_an_infinite_width_and_say_how_many_are_needed():
    scores = scores_of(Conformal(), outcome_of(np.random.default_rng(0).normal(size=(3, 8))))
    assert scores["set_size", "test"].value == math.inf
    assert "needs 9 calibration points, and there are 8" in scores["set_size", "test"].note
    enough = scores_of(Conformal(), outcome_of(np.random.default_rng(0).normal(size=(3, 9))))
    assert math.isfinite(enough["set_size", "test"].value)


def test_a_shift_hides_in_the_pooled_coverage_but_is_flagged():
    residuals = np.random.default_rng(0).normal(size=(3, 500))
    assert not scores_of(Conformal(), outcome_of(residuals))["transfer_coverage", "test"].note
    scores = scores_of(Conformal(), outcome_of(residuals * [[1], [1], [2]]))
    assert scores["coverage", "test"].value == pytest.approx(0.9, abs=0.01)
    assert scores["transfer_coverage", "test"].value < 0.7
    assert "shortfall" in scores["transfer_coverage", "test"].note
