import numpy as np
import pytest
from scipy import stats

from symsel import CriterionError
from symsel.criteria.calibration import Calibration
from symsel.criteria.error import Error
from tests.samples import outcome_of, scores_of


def test_errors_on_every_split():
    scores = scores_of(Error(), outcome_of([[3, -4], [1, -1], [0, 2]], unit="meV"))
    assert [scores["mae", split].value for split in ("train", "val", "test")] == [3.5, 1, 1]
    assert scores["rmse", "train"].value == pytest.approx(12.5**0.5)
    assert {score.unit for score in scores.values()} == {"meV"}


def test_the_bootstrap_error_of_rmse_is_the_textbook_one():
    residuals = np.random.default_rng(0).normal(size=(3, 2000))
    replicates = scores_of(Error(), outcome_of(residuals))["rmse", "test"].replicates
    assert replicates.std() == pytest.approx((2 * 2000) ** -0.5, rel=0.15)


def test_nll_is_gaussian_with_its_scale_from_validation_alone():
    train, val, test = np.random.default_rng(0).normal(size=(3, 50)) * [[0.1], [2], [7]]
    scores = scores_of(Calibration(), outcome_of([train, val, test]))
    fitted = stats.norm(*stats.norm.fit(val, floc=0))
    assert scores["nll", "val"].value == pytest.approx(-fitted.logpdf(val).mean())
    assert scores["nll", "test"].value == pytest.approx(-fitted.logpdf(test).mean())


def test_no_scale_fits_perfect_predictions():
    with pytest.raises(CriterionError, match="zero"):
        scores_of(Calibration(), outcome_of(np.zeros((3, 5))))
