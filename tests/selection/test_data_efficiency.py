"""Several training sizes in one spec, and the data efficiency."""

from dataclasses import replace

import numpy as np
import pytest

from symsel import Score, Target
from symsel.report.wording import efficiency_sentence
from symsel.selection.columns import compare_scores
from symsel.selection.comparison import ModelSummary, TargetComparison
from symsel.selection.data_efficiency import data_efficiencies
from symsel.selection.recommendation import Recommendation

SIZES = (100, 200, 400, 800)


def block_at(size, factors):
    """Errors fall as one over the root of the size."""
    spread = np.linspace(0.5, 1.5, 200)
    errors = {name: factor * spread / size**0.5 for name, factor in factors.items()}
    columns = compare_scores(
        {
            name: [{"error": [Score.mean("mae", e, better="lower", split="val")]}]
            for name, e in errors.items()
        }
    )
    models = [ModelSummary(name, 1, 1, 9, False, cost=1 + 3 * (name == "ours")) for name in factors]
    advice = Recommendation("mae", columns[0], [])
    return TargetComparison(Target("y"), models, columns, "", [], advice, [], train_size=size)


def test_a_power_law_gives_the_exact_share_of_data():
    *smaller, largest = (
        block_at(n, {"ours": 1, "same": 1, "near": 3**0.5, "far": 4}) for n in SIZES
    )
    same, near, far = data_efficiencies(replace(largest, smaller=smaller))
    assert (same.tied, same.data_share) == (True, None)
    assert (near.data_share, near.error_saved) == pytest.approx((1 / 3, 1 - 3**-0.5))
    assert efficiency_sentence(near) == (
        "ours against near: 42% ± 1 lower validation error, 4.0× slower, "
        "matches it with 33% of the data."
    )
    assert "at most 12% of the data" in efficiency_sentence(far)
    assert not list(data_efficiencies(largest))


def test_sizes_share_their_held_out_sets_and_the_runs_of_a_lone_size(done):
    lone = done.report()["scores"]
    finished = done.run("dataset.split.train=[120, 30, 60]")
    assert "4 to train, 2 already done" in finished.stderr
    assert "Is it worth it? mu by training size" in finished.stdout
    report = done.report()
    assert [row for row in report["scores"] if row["train_size"] == 120] == lone
    assert ([row["train_size"] for row in report["recommended"]], len(report["worth"])) == (
        [30, 60, 120],
        1,
    )
    stored = [np.load(file) for file in done.study.rglob("outcome.npz")]
    assert len({(*each["val_ids"], *each["test_ids"]) for each in stored}) == 1
    assert len({tuple(each["train_ids"][:30]) for each in stored}) == 1
    assert sorted(len(each["train_ids"]) for each in stored) == [30, 30, 60, 60, 120, 120]
    assert "error-against-data" in done.symsel("figures").stdout
