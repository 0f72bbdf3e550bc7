"""How often the verdict is wrong. The bounds allow for the few trials, at a true rate of 5%."""

import numpy as np
import pytest
from scipy import stats

from symsel import Score
from symsel.selection.columns import compare_scores
from tests.selection.simulation import NOISES, called_different, recommended


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("models", "seeds", "examples", "shares"),
    [
        (2, 2, 30, (9, 1, 0)),
        (2, 3, 30, (1, 0, 0)),
        (2, 5, 4, (0, 1, 0)),
        (4, 2, 4, (1, 1, 1)),
        (4, 5, 30, (1, 0, 0)),
    ],
)
def test_equal_models_are_seldom_called_different(models, seeds, examples, shares, paired):
    setting = {"models": models, "seeds": seeds, "examples": examples, "shares": shares}
    assert called_different(800 // models, paired=paired, **setting) <= 0.075


@pytest.mark.parametrize(("models", "seeds", "least"), [(2, 2, 0.6), (4, 2, 0.5), (4, 5, 0.85)])
def test_a_real_gap_is_found(models, seeds, least):
    assert called_different(100, models=models, seeds=seeds, gap=5) >= least


@pytest.mark.parametrize("examples", [4, 7, 60])
@pytest.mark.parametrize("noise", NOISES)
def test_noise_seldom_gets_a_recommendation(noise, examples):
    behaviour = "memorised" if examples < 60 else "constant"
    assert recommended(100, noise, examples=examples, behaviour=behaviour) <= 0.06


@pytest.mark.parametrize("noise", ["normal", "lognormal", "mostly zeros"])
def test_a_signal_in_noise_gets_a_recommendation(noise):
    assert recommended(30, noise, examples=60, signal=5) >= 0.95


def tied(**seeds):
    runs = {
        model: [{"c": [Score("s", value, better="lower", split="val")]} for value in values]
        for model, values in seeds.items()
    }
    return [model for model, cell in compare_scores(runs)[0].cells.items() if cell.tied]


def test_a_tie_over_seeds_alone_is_welchs_test():
    rng = np.random.default_rng(0)
    pairs = [(rng.normal(size=5), gap + 3 * rng.normal(size=4)) for gap in np.linspace(0, 9, 100)]
    expected = [stats.ttest_ind(a, b, equal_var=False).pvalue >= 0.05 for a, b in pairs]
    assert [bool(tied(a=a, b=b)) for a, b in pairs] == expected


def test_a_model_with_wild_seeds_does_not_blur_the_others():
    assert tied(best=[1, 1.01], worse=[2, 2.01], wild=[1.5, 90]) == ["wild"]


def test_clearly_worse_models_do_not_widen_the_leaders_tie():
    far = {str(n): [50 + n, 50.1 + n, 50.2 + n] for n in range(8)}
    assert tied(best=[1, 1.1, 1.2], second=[1.25, 1.35, 1.45], **far) == []


def test_a_bootstrap_of_few_examples_has_few_degrees_of_freedom():
    def scores(errors):
        details = {"better": "lower", "split": "val"}
        return [
            Score.mean("a", errors, **details),
            Score.resampled("b", np.mean, errors, **details),
        ]

    runs = {"x": [{"c": scores(np.zeros(4))}], "y": [{"c": scores(np.array([0.1, 1, 1, 2]))}]}
    assert [column.cells["y"].tied for column in compare_scores(runs)] == [True, True]
