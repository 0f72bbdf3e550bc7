"""Last-layer evidence over 100 prior precisions, beside laplace-torch.

symsel works in float64, and also finds the optimum and the predictive. The peer keeps float32.
"""

import numpy as np
import pytest
import torch
from laplace import Laplace as laplace_torch

from symsel.criteria.laplace import Laplace
from tests.samples import classifier_outcome, linear_outcome, scores_of

HELD_OUT = np.arange(10)
BATCHES = {"classification": 128, "regression": 1024}


def outcome_of(task):
    if task == "regression":
        return linear_outcome(0, sizes=(110_000, 10, 10), width=256)
    outcome = classifier_outcome(0, size=7375, width=128, classes=40)
    return outcome.changed(val=outcome.val.select(HELD_OUT), test=outcome.test.select(HELD_OUT))


class Batches(list):
    """Cut beforehand, so that none of the peer's time goes on collating."""

    @property
    def dataset(self):
        return range(sum(len(targets) for _, targets in self))


def by_the_peer(outcome):
    head = torch.nn.Linear(*outcome.head.weight.shape[::-1])
    head.weight.data, head.bias.data = (
        torch.tensor(p).float() for p in vars(outcome.head).values()
    )
    train, size = outcome.train, BATCHES[outcome.task]
    regression = outcome.task == "regression"
    targets = torch.tensor(
        (train.targets - train.offset).astype("f") if regression else train.targets
    )
    batches = Batches(
        zip(torch.tensor(train.features).float().split(size), targets.split(size), strict=True)
    )

    def evidence():
        model = torch.nn.Sequential(torch.nn.Identity(), head)
        fit = laplace_torch(model, outcome.task, "last_layer", "full")
        fit.fit(batches)
        return [
            fit.log_marginal_likelihood(prior[None]).item() for prior in torch.logspace(-2, 2, 100)
        ]

    return evidence


@pytest.mark.parametrize("whose", ["symsel", "laplace-torch"])
@pytest.mark.parametrize("task", BATCHES)
def test_evidence(benchmark, task, whose):
    outcome = outcome_of(task)

    def by_symsel():
        return scores_of(Laplace(), outcome)["log_marglik", "train"].curve.y

    benchmark.group = f"evidence, {task}"
    work = by_symsel if whose == "symsel" else by_the_peer(outcome)
    assert np.isfinite(benchmark.pedantic(work, rounds=5 if task == "regression" else 1)).all()
