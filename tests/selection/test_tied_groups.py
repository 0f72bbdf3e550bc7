"""In a screen, anchored evidence ranks the models, and prior evidence settles a tie of groups."""

import numpy as np
import pytest

from symsel import Score
from symsel.selection.columns import compare_scores
from symsel.selection.recommendation import recommend_untrained
from symsel.symmetry.groups import GROUPS

WOBBLE = np.resize([10.0, -10.0], 100)
"""Terms with a mean of 0, and a standard error of about 1."""


def advice(models, by="anchored_evidence"):
    """Each model has its anchored and its prior evidence, in standard errors from the best."""

    def scores(anchored, prior):
        terms = anchored + WOBBLE * bool(anchored)
        return [
            Score.mean("anchored_evidence", terms, better="higher", split="train"),
            Score.mean("other", terms, better="higher", split="train"),
            Score.mean(
                "prior_evidence", prior + WOBBLE * bool(prior), better="higher", split="train"
            ),
            Score("gain_over_noise", 1, better=None, split="train"),
        ]

    runs = {name: [{"prior_evidence": scores(*values)}] for name, values in models.items()}
    groups = {name: GROUPS.get(name.partition("/")[2]) for name in models}
    return recommend_untrained(compare_scores(runs), groups, by=by, caveats=[])


@pytest.mark.parametrize(
    ("models", "model", "tied"),
    [
        ({"e/SO3": (0, -2), "e/O3": (-0.5, -4), "i/O3": (-3, 0)}, "e/O3", ["e/SO3"]),
        ({"e/SO3": (0, 0), "e/O3": (-0.5, -0.5)}, "e/O3", ["e/SO3"]),
        ({"e/SO3": (0, 0), "e/O3": (-0.5, -1.5)}, "e/SO3", ["e/O3"]),
        ({"e/O2": (0, 0), "e/SO3": (-0.5, -0.5)}, "e/O2", ["e/SO3"]),
        ({"e/O3": (0, -2), "plain": (-0.5, 0)}, "plain", ["e/O3"]),
        ({"e/O3": (0, -2), "i/O3": (-0.5, 0)}, "e/O3", ["i/O3"]),
        ({"plain": (0, -5), "i/O3": (-3, 0)}, "plain", []),
    ],
)
def test_only_a_tie_between_groups_changes_the_lead(models, model, tied):
    assert (advice(models).model, advice(models).tied) == (model, tied)


def test_a_score_that_the_user_names_decides_alone():
    assert advice({"e/SO3": (0, -5), "e/O3": (-0.5, 0)}, by="other").model == "e/SO3"
