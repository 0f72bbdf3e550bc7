import numpy as np
import pytest
import torch
from laplace import Laplace as laplace_torch
from scipy import optimize, stats
from torch.utils.data import DataLoader, TensorDataset

from symsel import CriterionError, Head
from symsel.criteria.laplace import Laplace
from tests.samples import linear_outcome, outcome_of, scores_of


def values_of(criterion, outcome):
    return {
        name if split == "train" else f"{split}_{name}": score.value
        for (name, split), score in scores_of(criterion, outcome).items()
    }


def oracle(outcome, precision, noise, centre):
    """laplace-torch's full last-layer fit, on the targets less their offset and `centre`."""
    head = torch.nn.Linear(outcome.head.weight.shape[1], 1, dtype=torch.float64)
    head.weight.data = torch.tensor(outcome.head.weight)
    head.bias.data = torch.tensor(outcome.head.bias - centre)
    fit = laplace_torch(
        torch.nn.Sequential(torch.nn.Identity(), head),
        "regression",
        subset_of_weights="last_layer",
        hessian_structure="full",
        prior_precision=torch.tensor([precision], dtype=torch.float64),
        sigma_noise=torch.tensor(noise, dtype=torch.float64),
    )
    train = outcome.train
    examples = torch.tensor(train.features), torch.tensor(train.targets - train.offset - centre)
    fit.fit(DataLoader(TensorDataset(*examples), batch_size=128))
    return fit


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"noise": 1.0, "centre_bias": False},
        {"prior_precision": 3.0},
        {"noise": 2, "prior_precision": 0.1},
    ],
)
@pytest.mark.parametrize(("examples", "width"), [(300, 6), (10, 40)])
def test_equals_laplace_torch(examples, width, options):
    outcome = linear_outcome(0, sizes=(examples, 20, 30), width=width, shift=5)
    ours = values_of(Laplace(**options), outcome)
    centre = np.mean(outcome.train.targets - outcome.train.offset) * options.get(
        "centre_bias", True
    )
    theirs = oracle(outcome, ours["prior_precision"], ours["noise"], centre)
    assert ours["log_marglik"] == pytest.approx(theirs.log_marginal_likelihood().item(), rel=1e-6)
    assert ours["log_lik"] == pytest.approx(theirs.log_likelihood.item(), rel=1e-6)
    assert ours["complexity"] == pytest.approx(ours["log_lik"] - ours["log_marglik"])

    mean, variance = (part.numpy().ravel() for part in theirs(torch.tensor(outcome.test.features)))
    predictive = stats.norm(mean, np.sqrt(variance + ours["noise"] ** 2))
    targets = (outcome.test.targets - outcome.test.offset - centre).ravel()
    assert ours["test_log_lik"] == pytest.approx(predictive.logpdf(targets).sum(), rel=1e-6)


@pytest.mark.parametrize("fixed", [{}, {"noise": 0.5}, {"prior_precision": 40.0}])
def test_the_search_finds_what_a_general_optimiser_finds(fixed):
    outcome = linear_outcome(0)

    def misfit(logs):
        options = dict(zip(("prior_precision", "noise"), np.exp(logs), strict=True)) | fixed
        return -values_of(Laplace(**options), outcome)["log_marglik"]

    best = optimize.minimize(misfit, [0.0, 0.0], method="Nelder-Mead", tol=1e-9)
    assert values_of(Laplace(**fixed), outcome)["log_marglik"] == pytest.approx(
        -best.fun, rel=1e-10
    )


def test_the_noise_is_fitted_and_the_curve_peaks_at_the_optimum():
    outcome = linear_outcome(0, scale=1000)
    scores = scores_of(Laplace(), outcome)
    assert scores["noise", "train"].value == pytest.approx(outcome.train.residuals.std(), rel=0.03)
    curve = scores["log_marglik", "train"].curve
    assert curve.x[np.argmax(curve.y)] == pytest.approx(scores["prior_precision", "train"].value)
    assert curve.y.max() == pytest.approx(scores["log_marglik", "train"].value)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_grid_widens_to_a_distant_optimum(scale):
    found = values_of(Laplace(noise=1.0), linear_outcome(0, scale=scale, noise=0))
    for factor in (0.5, 2):
        nearby = Laplace(noise=1.0, prior_precision=factor * found["prior_precision"])
        other = values_of(nearby, linear_outcome(0, scale=scale, noise=0))
        assert other["complexity"] > found["complexity"]


def test_low_rank_float32_features_give_what_their_span_gives():
    outcome = linear_outcome(0)
    splits = {
        name: split.changed(features=split.features.astype(np.float32))
        for name, split in outcome.splits.items()
    }
    narrow = outcome.changed(**splits)
    # Four copies at half the size are an isometry into a space of four times the width.
    copies = {
        name: split.changed(features=np.tile(split.features, 4) / 2)
        for name, split in splits.items()
    }
    wide = outcome.changed(
        **copies, head=Head(np.tile(outcome.head.weight, 4) / 2, outcome.head.bias)
    )
    assert values_of(Laplace(), wide) == pytest.approx(values_of(Laplace(), narrow), rel=1e-5)


def test_no_finite_optimum_fails_clearly():
    zero_head = outcome_of([[1, -1]] * 3).changed(head=Head([[0.0]], [0.0]))
    with pytest.raises(CriterionError, match="no finite prior precision"):
        values_of(Laplace(), zero_head)
    with pytest.raises(CriterionError, match="training error is zero"):
        values_of(Laplace(), linear_outcome(0, noise=0))
