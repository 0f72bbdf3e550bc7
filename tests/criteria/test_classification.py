import numpy as np
import pytest
import torch
from laplace import Laplace as laplace_torch
from scipy import special
from torch.utils.data import DataLoader, TensorDataset

from symsel import CriterionError, Head
from symsel.criteria import laplace
from symsel.criteria.calibration import Calibration
from symsel.criteria.conformal import Conformal
from symsel.criteria.error import Error
from symsel.criteria.laplace import Laplace
from tests.criteria.test_laplace import values_of
from tests.samples import class_outcome, classifier_outcome, scores_of


def on_every_split(logits, targets):
    return class_outcome([logits] * 3, [targets] * 3)


def test_balanced_accuracy_is_over_the_classes_that_a_split_has():
    outcome = on_every_split(np.eye(4)[[0, 0, 0, 3, 2]], [0, 0, 0, 2, 2])
    values = values_of(Error(), outcome)
    assert (values["test_accuracy"], values["test_balanced_accuracy"]) == (0.8, 0.75)


def test_calibration_scores_follow_their_definitions():
    outcome = classifier_outcome(0)
    logits, targets = outcome.test.outputs, outcome.test.targets
    probabilities = special.softmax(logits, axis=1)
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == targets
    bins = [(confidence >= k / 15) & (confidence < (k + 1) / 15) for k in range(15)]
    ece = sum(
        inside.mean() * abs(right[inside].mean() - confidence[inside].mean())
        for inside in bins
        if inside.any()
    )
    nll = torch.nn.functional.cross_entropy(torch.tensor(logits), torch.tensor(targets)).item()
    brier = np.mean(np.linalg.norm(probabilities - np.eye(4)[targets], axis=1) ** 2)
    values = values_of(Calibration(), outcome)
    assert [values[f"test_{name}"] for name in ("nll", "brier", "ece")] == pytest.approx(
        [nll, brier, ece]
    )


def test_confidence_one_shares_the_last_bin():
    # A wrong answer at 1.0 and a right one at 0.95 partly cancel only if they share a bin.
    outcome = on_every_split([[900, 0], [np.log(19), 0]], [1, 0])
    values = values_of(Calibration(), outcome)
    assert (values["test_ece"], values["test_nll"]) == pytest.approx(
        (0.475, (900 - np.log(0.95)) / 2)
    )


def test_logits_that_look_like_probabilities_are_still_logits():
    values = values_of(Calibration(), on_every_split([[0.9, 0.1]] * 2, [0, 0]))
    assert values["test_nll"] == pytest.approx(np.log1p(np.exp(-0.8)))


def test_sets_are_those_of_one_minus_the_true_probability():
    outcome = classifier_outcome(0)
    scores = 1 - special.softmax(
        np.concatenate([outcome.val.outputs, outcome.test.outputs]), axis=1
    )
    targets = np.concatenate([outcome.val.targets, outcome.test.targets])
    first, rest = np.split(np.random.default_rng(0).permutation(400), 2)
    sets = scores[rest] <= np.sort(scores[first, targets[first]])[180]  # ⌈201 × 0.9⌉ = 181
    values = values_of(Conformal(trials=1), outcome)
    assert values["test_set_size"] == pytest.approx(sets.sum(axis=1).mean())
    assert values["test_coverage"] == pytest.approx(sets[np.arange(200), targets[rest]].mean())


def test_coverage_holds():
    coverage = values_of(Conformal(trials=2000), classifier_outcome(0, size=100))["test_coverage"]
    assert 0.9 - 0.004 <= coverage <= 0.9 + 1 / 101 + 0.004


def test_a_saturated_softmax_does_not_fill_the_sets():
    outcome = classifier_outcome(0, classes=40)
    splits = outcome.splits.values()
    sharp = class_outcome(
        [1000 * split.outputs for split in splits], [split.targets for split in splits]
    )
    assert (
        np.mean(
            1 - special.softmax(sharp.test.outputs, axis=1)[np.arange(200), sharp.test.targets] == 1
        )
        > 0.1
    )
    soft_size, sharp_size = (
        values_of(Conformal(), each)["test_set_size"] for each in (outcome, sharp)
    )
    assert sharp_size < 1.5 * soft_size < 30


def test_empty_sets_are_counted_and_noted():
    targets = np.arange(300) % 3
    logits = np.eye(3)[targets] * np.random.default_rng(0).uniform(2, 9, size=(3, 300, 1))
    scores = scores_of(Conformal(), class_outcome(logits, [targets] * 3))
    assert scores["empty_rate", "test"].value == pytest.approx(0.1, abs=0.01)
    assert "sets are empty" in scores["set_size", "test"].note


def test_too_few_points_give_every_class_even_those_that_no_split_has():
    size = scores_of(Conformal(), on_every_split(np.eye(7)[[0, 1, 0, 1]], [0, 1, 0, 1]))[
        "set_size", "test"
    ]
    assert size.value == 7
    assert "needs 9 calibration points" in size.note


@pytest.mark.parametrize("options", [{}, {"prior_precision": 0.01}])
@pytest.mark.parametrize(("size", "width"), [(1100, 5), (8, 20)])
def test_laplace_equals_laplace_torch(size, width, options):
    outcome = classifier_outcome(0, size=size, width=width)
    ours = values_of(Laplace(**options), outcome)
    head = torch.nn.Linear(width, 4, dtype=torch.float64)
    head.weight.data, head.bias.data = (
        torch.tensor(outcome.head.weight),
        torch.tensor(outcome.head.bias),
    )
    theirs = laplace_torch(
        torch.nn.Sequential(torch.nn.Identity(), head),
        "classification",
        subset_of_weights="last_layer",
        hessian_structure="full",
        prior_precision=torch.tensor([ours["prior_precision"]], dtype=torch.float64),
    )
    examples = torch.tensor(outcome.train.features), torch.tensor(outcome.train.targets)
    theirs.fit(DataLoader(TensorDataset(*examples), batch_size=256))
    assert ours["log_marglik"] == pytest.approx(theirs.log_marginal_likelihood().item(), rel=1e-6)
    predictive = theirs(torch.tensor(outcome.test.features), link_approx="probit").log().numpy()
    assert ours["test_log_lik"] == pytest.approx(
        predictive[np.arange(size), outcome.test.targets].sum(), rel=1e-6
    )
    for factor in () if options else (0.9, 1.1):
        nearby = torch.tensor([factor * ours["prior_precision"]], dtype=torch.float64)
        assert theirs.log_marginal_likelihood(nearby) < ours["log_marglik"]


def test_a_large_head_takes_the_kronecker_form_which_is_exact_for_constant_probabilities(
    monkeypatch,
):
    outcome = classifier_outcome(0)
    head = Head(np.zeros((4, 5)), outcome.head.bias)
    splits = {
        name: split.changed(outputs=head(split.features)) for name, split in outcome.splits.items()
    }
    constant = outcome.changed(**splits, head=head)
    full = values_of(Laplace(), constant)
    monkeypatch.setattr(laplace, "LARGEST_FULL_HEAD", 23)
    assert values_of(Laplace(), constant) == pytest.approx(full, rel=1e-6)
    assert "Kronecker" in scores_of(Laplace(), constant)["log_marglik", "train"].note


def test_laplace_stays_finite_on_a_saturated_low_rank_head():
    targets = np.arange(30) % 2
    values = values_of(Laplace(), on_every_split(40 * np.eye(5)[targets], targets))
    assert np.isfinite(list(values.values())).all()


def test_a_noise_level_for_classes_is_refused():
    with pytest.raises(CriterionError, match="no noise level"):
        values_of(Laplace(noise=0.5), classifier_outcome(0))


@pytest.mark.parametrize("targets", [[0, 3], [0, -1], [0, 0.5]])
def test_targets_must_be_class_indices(targets):
    with pytest.raises(ValueError, match="class indices below 3"):
        on_every_split(np.zeros((2, 3)), targets)
