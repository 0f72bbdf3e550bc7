"""CPU time until the validation MAE is that of a tuned NequIP. Needs `pip install nequip`."""

import time

import pytest

from symsel.execution.plan import expand
from symsel.spec.loading import spec_from
from symsel.training.loop import train
from tests.benchmarks.nequip_rival import Settings, prepared

TUNED = {
    "homo": Settings(epochs=20, learning_rate=0.03, features=16, cutoff=4.0),
    "cv": Settings(epochs=20, learning_rate=0.03, features=16, cutoff=4.0),
}
EPOCHS = (3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 30)
REACHED = {}


def planned(target, epochs=1):
    dataset = {"name": "qm9", "targets": target, "split": {"train": 4000, "val": 1000, "test": 2}}
    plan = expand(
        spec_from({"dataset": dataset, "variants": "equivariant", "training": {"epochs": epochs}})
    )
    return plan.runs[0], plan.problems[target]


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("target", TUNED)
@pytest.mark.filterwarnings("ignore:Found `per_type")
def test_nequip(benchmark, target):
    pytest.importorskip("nequip")
    problem = planned(target)[1]
    benchmark.group = f"time to an error, {target}"
    with prepared(problem, TUNED[target]) as (fit, validate):
        benchmark.pedantic(fit)
        REACHED[target] = validate()
    print(f"\n{target}: NequIP reaches {REACHED[target]:.4g}")
    assert REACHED[target] < problem.scaling().spread / 2


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("target", TUNED)
def test_symsel(benchmark, target):
    """With its defaults, and the fewest epochs that do: a schedule needs its length beforehand."""
    goal = REACHED.get(target) or pytest.skip("NequIP sets the goal")
    epochs = next(n for n in EPOCHS if train(*planned(target, n))[1].val_error[-1] <= goal)
    benchmark.group = f"time to an error, {target}"
    error = benchmark.pedantic(train, planned(target, epochs))[1].val_error[-1]
    print(f"\n{target}: symsel reaches {error:.4g} in {epochs} epochs")
    assert error <= goal
