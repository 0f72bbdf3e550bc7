from dataclasses import replace

import numpy as np
import pytest
import torch

from symsel.spec.loading import load_spec
from symsel.spec.plan import expand
from symsel.training import muon
from symsel.training.loop import DivergedError, train
from symsel.training.stepper import Stepper
from tests.samples import write_tiny_spec


@pytest.fixture
def planned(tmp_path):
    file = write_tiny_spec(tmp_path)

    def planned(variant, *overrides):
        plan = expand(load_spec(file, [f"variants={variant}", *overrides]))
        return plan.runs[0], plan.problems["mu"]

    return planned


def predictions(run, problem):
    return train(run, problem)[0].predict(problem.structures["test"])


def test_a_seed_repeats_to_the_bit_and_another_does_not(planned):
    first = predictions(*planned("augment"))
    torch.manual_seed(123)
    assert np.array_equal(first, predictions(*planned("augment")))
    assert not np.allclose(first, predictions(*planned("augment", "seeds=[1]")))


def test_no_held_out_label_reaches_the_model(planned):
    run, problem = planned("invariant")
    labels = problem.labels | {split: -9 * problem.labels[split] for split in ("val", "test")}
    assert np.array_equal(
        predictions(run, problem), predictions(run, replace(problem, labels=labels))
    )


def test_another_unit_and_zero_give_the_same_model(planned):
    run, problem = planned("equivariant")
    labels = {split: 1000 * values - 97_000 for split, values in problem.labels.items()}
    converted = predictions(run, replace(problem, labels=labels))
    assert (converted + 97_000) / 1000 == pytest.approx(predictions(run, problem), abs=1e-6)


@pytest.mark.parametrize("recipe", ["optimiser=muon", "optimiser=adamw", "loss=l1", "loss=l2"])
def test_it_learns_and_its_outcome_is_consistent(planned, recipe):
    run, problem = planned("equivariant", f"training.{recipe}", "training.epochs=20")
    model, history = train(run, problem)
    outcome = model.outcome(problem)
    error = np.abs(outcome.val.residuals).mean()
    assert error < 0.7 * np.abs(outcome.trivial().val.residuals).mean()
    assert history.val_mae[-1] == pytest.approx(error, rel=1e-4)
    assert outcome.head(outcome.test.features) + outcome.test.offset == pytest.approx(
        outcome.test.outputs
    )


@pytest.mark.parametrize(("group", "signs"), [("O3", {-1, 1}), ("SO3", {1})])
def test_augment_sees_plains_batches_moved_by_fresh_elements_of_its_group(
    planned, monkeypatch, group, signs
):
    seen = []
    step = Stepper.step
    monkeypatch.setattr(Stepper, "step", lambda *args: seen.append(args[1]) or step(*args))
    for variant in ("plain", "augment"):
        train(*planned(variant, f"group={group}", "training.epochs=2"))
    matrices = torch.cat(
        [
            torch.linalg.lstsq(plain.positions, augment.positions).solution[plain.real.sum(1) > 4]
            for plain, augment in zip(seen[:12], seen[12:], strict=True)
        ]
    )
    assert torch.allclose(matrices @ matrices.mT, torch.eye(3), atol=1e-3)
    assert set(matrices.det().round().tolist()) == signs
    assert torch.pdist(matrices.flatten(1)).min() > 1e-2


def test_divergence_is_an_error_that_says_what_to_do(planned):
    with pytest.raises(DivergedError, match=r"lower training\.learning_rate"):
        train(*planned("equivariant", "training.learning_rate=1e30"))


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="needs torch 2.9")
def test_stacked_muon_follows_torchs_own():
    generator = torch.Generator().manual_seed(0)
    starts = [torch.randn(shape, generator=generator) for shape in [(8, 24), (24, 8), (5, 16)]]
    ours, theirs = ([torch.nn.Parameter(start.clone()) for start in starts] for _ in range(2))
    ratio = muon.STEP_SIZE / 0.2  # torch's steps have a root mean square of 0.2.
    optimisers = [
        muon.Muon(ours, lr=0.02, weight_decay=0.5),
        torch.optim.Muon(
            theirs,
            lr=0.02 * ratio,
            weight_decay=0.5 / ratio,
            momentum=muon.MOMENTUM,
            adjust_lr_fn="match_rms_adamw",
        ),
    ]
    for _ in range(5):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn(mine.shape, generator=generator)
            other.grad = mine.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for start, mine, other in zip(starts, ours, theirs, strict=True):
        assert (mine - other).norm() < 0.03 * (other - start).norm()  # torch's works in bfloat16.
