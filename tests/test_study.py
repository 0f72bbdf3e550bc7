"""The audit behind `docs/choosing.md`."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from study.audit import Truth, choosing_scores
from study.summary import summarise
from symsel import Score, Target
from symsel.selection.columns import compare_scores

ROOT = Path(__file__).parents[1]
WOBBLE = np.resize([0.05, -0.05], 100)


def block(errors, guesses, name="mae", classes=()):
    """Only the first two models' test errors differ by example, and so are tied."""

    def scores(place, error, guess):
        better, terms = "higher" if classes else "lower", error + WOBBLE * 10 * (place == 0)
        return {
            "error": [Score.mean(name, terms, better=better, split="test")],
            "guess": [
                Score("guess", error, better=better, split="test"),
                Score("guess", guess, better="lower", split="val"),
            ],
        }

    rows = enumerate(zip(errors, guesses, strict=True))
    runs = {"abcd"[place]: [scores(place, *row)] for place, row in rows}
    target = Target("y", classes=classes)
    return SimpleNamespace(columns=compare_scores(runs), models=list(runs), target=target)


def audit(task):
    return Truth(task).audit("guess", dict(choosing_scores(task))["guess (val)"], cost=1)


def test_a_tied_pick_has_regret_and_equal_scores_are_half_right():
    found = audit(block(errors=[1, 1.02, 2, 3], guesses=[1, 0, 5, 5]))
    assert (found.picked, found.best, found.tied) == ("b", "a", True)
    assert (found.place_of_best, found.best_kept) == (2, False)
    assert found.regret == pytest.approx(0.02)
    assert (found.pairs_right, found.pairs) == (4.5, 6)
    assert (found.clear_pairs_right, found.clear_pairs) == (4.5, 5)


def test_regret_in_classification_is_of_the_error_rate():
    found = audit(block([0.9, 0.7], guesses=[1, 0], name="accuracy", classes=("x", "y")))
    assert (found.tied, found.regret) == (False, pytest.approx(2))


def test_the_manual_shows_the_tables_of_the_kept_results():
    manual = (ROOT / "docs" / "choosing.md").read_text()
    tables = [text for text in summarise(ROOT / "study" / "results") if text.startswith("|")]
    assert [table in manual for table in tables] == [True] * 3
