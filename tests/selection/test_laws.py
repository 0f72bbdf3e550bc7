"""Laws that a comparison obeys, through all the built-in criteria."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from symsel import Score
from symsel.core.errors import InputError
from symsel.selection.agreement import agreements
from symsel.selection.columns import compare_scores, error_column
from symsel.selection.learning import constant_rivals
from symsel.selection.recommendation import check_deciding_score, recommend, still_improving
from symsel.spec.plugins import CRITERIA
from symsel.spec.schema import DEFAULT_CRITERIA
from tests.samples import classifier_outcome, linear_outcome, outcome_of


def compare(outcomes):
    criteria = {name: CRITERIA.find(name)() for name in (*DEFAULT_CRITERIA, "laplace")}
    return compare_scores(
        {
            model: [{name: list(criterion.score(outcome)) for name, criterion in criteria.items()}]
            for model, outcome in outcomes.items()
        }
    )


def verdicts(columns):
    return {
        c.key: [(model, c.cells[model].tied) for model in c.ranking] for c in columns if c.better
    }


def recommendation(outcomes, by="mae"):
    columns = compare(outcomes)
    score = error_column(columns, "val").score
    rivals = constant_rivals(next(iter(outcomes.values())), score, with_offset=True)
    return recommend(columns, rivals, {}, by=by, caveats=[])


def one_column(**seeds_by_model):
    runs = {
        model: [{"mine": [score]} for score in seeds] for model, seeds in seeds_by_model.items()
    }
    [column] = compare_scores(runs)
    return column


def mean_score(terms, better="lower"):
    return Score.mean("score", terms, better=better, split="val")


@pytest.mark.parametrize(("scale", "shift"), [(27211.4, 0), (1e-6, 0), (1, 273.15), (-3, -97_000)])
def test_no_ranking_or_tie_depends_on_the_unit_or_the_zero(scale, shift):
    def models(**unit):
        noises = {"a": 0.30, "b": 0.305, "c": 0.32, "d": 0.5}
        return {m: linear_outcome(k, noise=n, **unit) for k, (m, n) in enumerate(noises.items())}

    assert verdicts(compare(models(scale=scale, shift=shift))) == verdicts(compare(models()))


def test_equally_good_models_are_called_tied_about_95_times_in_100():
    ties = Counter()
    for pair in range(40):
        for column in compare({"a": linear_outcome(2 * pair), "b": linear_outcome(2 * pair + 1)}):
            if column.better and column.score != "complexity":
                ties[column.key] += column.cells[column.ranking[1]].tied
    assert len(ties) == 15
    assert min(ties.values()) >= 34


def test_identical_models_tie_on_every_score():
    columns = compare({"a": linear_outcome(0), "b": linear_outcome(0)})
    assert all(verdict == [("a", False), ("b", True)] for verdict in verdicts(columns).values())


def test_a_clearly_worse_model_is_not_tied():
    columns = compare({"worse": linear_outcome(0, noise=0.6), "better": linear_outcome(1)})
    for (_, score, *_), verdict in verdicts(columns).items():
        assert score == "complexity" or verdict == [("better", False), ("worse", False)]


def test_a_tie_is_a_paired_t_test_at_five_percent():
    rng = np.random.default_rng(0)
    found = set()
    for gap in np.linspace(0, 0.05, 30):
        first = 10 * rng.random(100)
        second = first + gap + 0.1 * rng.normal(size=100)
        column = one_column(a=[mean_score(first)], b=[mean_score(second)])
        tied = column.cells[column.ranking[1]].tied
        assert tied == (stats.ttest_rel(first, second).pvalue >= 0.05)
        found.add(tied)
    assert found == {True, False}


def test_the_variance_over_seeds_is_added():
    terms = np.random.default_rng(0).random(100)
    steady = [mean_score(terms + 0.1)] * 3
    assert not one_column(a=[mean_score(terms)] * 3, b=steady).cells["b"].tied
    column = one_column(a=[mean_score(terms + luck) for luck in (-0.2, 0, 0.2)], b=steady)
    assert column.cells["b"].tied
    assert column.cells["a"].estimate.stderr == pytest.approx(
        np.hypot(stats.sem(terms), 0.2 / 3**0.5)
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_never_preferred(value):
    column = one_column(a=[mean_score([value, 1], "higher")], b=[mean_score([1, 2], "higher")])
    assert column.ranking == ["b"]
    assert "not finite" in column.cells["a"].note


@pytest.mark.parametrize("by", ["mae", "rmse", "nll", "set_size", "log_lik", "log_marglik"])
def test_test_labels_do_not_reach_the_recommendation(by):
    good, bad = linear_outcome(0), linear_outcome(1, noise=0.6)
    ruined = good.changed(test=good.test.changed(outputs=good.test.outputs + 100))
    chosen = recommendation({"bad": bad, "good": ruined}, by)
    assert (chosen.model, chosen.tied) == ("good", [])


def test_the_recommendation_is_withheld_when_nothing_was_learned():
    rng = np.random.default_rng(0)
    noise = outcome_of(rng.normal(size=(3, 200)))
    guesses = {
        model: noise.changed(val=noise.val.changed(outputs=0.1 * rng.normal(size=200)))
        for model in "abcd"
    }
    withheld = recommendation(guesses)
    assert withheld.model is None
    assert "trivial predictor" in withheld.caveats[0]


@pytest.mark.parametrize(
    ("by", "message"),
    [("tail", "test data only"), ("noise", "diagnostic"), ("rsme", "'rmse'"), ("nll", "mine.nll")],
)
def test_a_score_that_cannot_decide_is_refused(by, message):
    scores = [
        Score("tail", 1, better="lower", split="test"),
        Score("nll", 1, better="lower", split="val"),
    ]
    columns = compare({"a": linear_outcome(0)}) + compare_scores({"a": [{"mine": scores}]})
    with pytest.raises(InputError, match=message):
        check_deciding_score(columns, by)


def test_still_improving():
    assert still_improving(np.linspace(2, 1, 30).tolist())
    assert still_improving([1.0])
    assert not still_improving((1 + np.exp(-np.arange(30) / 3)).tolist())


def test_equally_good_classifiers_are_called_tied_and_a_worse_one_is_not():
    ties = Counter()
    for pair in range(25):
        for column in compare(
            {"a": classifier_outcome(2 * pair), "b": classifier_outcome(2 * pair + 1)}
        ):
            if column.better and column.score != "complexity":
                ties[column.key] += column.cells[column.ranking[1]].tied
    assert len(ties) == 19
    assert min(ties.values()) >= 21
    chosen = recommendation(
        {"worse": classifier_outcome(0, noise=3), "a": classifier_outcome(1)}, "accuracy"
    )
    assert (chosen.model, chosen.tied) == ("a", [])


def test_agreement_counts_picks_and_is_kendalls_tau_b():
    rng = np.random.default_rng(0)
    errors, scores = rng.integers(4, size=(2, 12, 6))  # With many equal values.
    scores -= errors
    targets = [
        compare_scores(
            {
                str(model): [
                    {
                        "error": [Score("mae", error, better="lower", split="test")],
                        "mine": [Score("merit", score, better="higher", split="val")],
                    }
                ]
                for model, (error, score) in enumerate(zip(*pair, strict=True))
            }
        )
        for pair in zip(errors, scores, strict=True)
    ]
    [found] = agreements(targets)
    assert (found.targets, found.best) == (
        12,
        np.sum(scores.argmax(axis=1) == errors.argmin(axis=1)),
    )
    taus = [
        stats.kendalltau(-score, error).statistic
        for score, error in zip(scores, errors, strict=True)
    ]
    assert found.rank_agreement == pytest.approx(np.mean(taus))
