from dataclasses import replace

import numpy as np
import pytest
import torch

from symsel.execution.plan import expand
from symsel.models.batches import Batcher
from symsel.spec.loading import load_spec
from symsel.training import muon
from symsel.training.augmentation import augmented
from symsel.training.loop import Checkpoints, train
from symsel.training.stepper import Stepper
from tests.samples import ELEMENTS, write_tiny_spec


@pytest.fixture
def planned(tmp_path):
    file = write_tiny_spec(tmp_path)

    def planned(variant, *overrides):
        plan = expand(load_spec(file, [f"variants={variant}", *overrides]))
        return plan.runs[0], plan.problems["mu"]

    return planned


def predictions(run, problem):
    return train(run, problem)[0].predict(problem.structures["test"])


def test_a_network_with_no_hidden_matrices_trains(planned, monkeypatch):
    run, problem = planned("plain", "training.epochs=2")
    network = run.family.build(run.variant, problem.shape, seed=0)
    monkeypatch.setattr(type(network), "hidden_matrices", lambda _: [])
    first, second = train(run, problem)[1].train_loss
    assert second < first


def test_a_seed_repeats_to_the_bit_and_another_does_not(planned):
    first = predictions(*planned("augment"))
    torch.manual_seed(123)
    assert np.array_equal(first, predictions(*planned("augment")))
    assert not np.allclose(first, predictions(*planned("augment", "seeds=[1]")))


@pytest.mark.parametrize(
    "overrides",
    [
        ["training.shift=0.1"],
        ["training={optimiser: adam, schedule: cosine, epochs: 3, batch_size: 20}"],
        ["model={family: rapidash, channels: 8, layers: 2, basis: 8, basis_hidden: 8}"],
    ],
)
def test_training_goes_on_from_any_checkpoint_to_the_same_bits(planned, overrides):
    run, problem = planned("augment", "training.epochs=3", *overrides)
    kept = []
    model, history = train(run, problem, checkpoints=Checkpoints(None, kept.append, every=0))
    assert len(kept) == 3 * 6
    for step in (1, 6, 9, 18):  # Within an epoch, at its end, and at the very end.
        taken = []
        again, its = train(
            run, problem, on_step=taken.append, checkpoints=Checkpoints(kept[step - 1])
        )
        assert len(taken) == 18 - step
        assert (its.train_loss, its.val_error) == (history.train_loss, history.val_error)
        for name, weight in again.network.state_dict().items():
            assert torch.equal(weight, model.network.state_dict()[name])


def test_no_held_out_label_reaches_the_model(planned):
    run, problem = planned("invariant")
    labels = problem.labels | {split: -9 * problem.labels[split] for split in ("val", "test")}
    assert np.array_equal(
        predictions(run, problem), predictions(run, replace(problem, labels=labels))
    )


def test_another_unit_and_zero_give_the_same_model(planned):
    run, problem = planned("equivariant")
    # The zero of an extensive target is one for each atom.
    zeros = {split: 97_000 * each.sizes for split, each in problem.structures.items()}
    labels = {split: 1000 * values - zeros[split] for split, values in problem.labels.items()}
    converted = predictions(run, replace(problem, labels=labels))
    assert (converted + zeros["test"][:, None]) / 1000 == pytest.approx(
        predictions(run, problem), abs=1e-6
    )


@pytest.mark.parametrize(
    "recipe", ["optimiser=muon", "optimiser=adamw", "clip=0.5", "loss=l1", "loss=l2"]
)
def test_it_learns_and_its_outcome_is_consistent(planned, recipe):
    run, problem = planned("equivariant", f"training.{recipe}", "training.epochs=20")
    model, history = train(run, problem)
    outcome = model.outcome(problem)
    error = np.abs(outcome.val.residuals).mean()
    assert error < 0.7 * np.abs(outcome.trivial().val.residuals).mean()
    assert history.val_error[-1] == pytest.approx(error, rel=1e-4)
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


def test_the_papers_moves_turn_each_batch_as_one_and_a_shift_is_not_seen(planned):
    plain = predictions(*planned("plain", "training.epochs=1"))
    shifted = predictions(*planned("plain", "training.epochs=1", "training.shift=0.1"))
    assert not np.array_equal(shifted, plain)
    assert shifted == pytest.approx(plain, abs=1e-3)

    run, problem = planned(
        "invariant", "training.augmented=invariant", "training.augment_per=batch"
    )
    still = list(Batcher(problem.structures["train"], ELEMENTS).by_size(20))
    labels, rng = torch.zeros(120, 1), np.random.default_rng(0)
    moved = [
        batch for batch, _ in augmented(still, problem.target, labels, run, rng, structures=120)
    ]
    pairs = [
        (a.positions.flatten(0, 1), b.positions.flatten(0, 1))
        for a, b in zip(still, moved, strict=True)
    ]
    matrices = torch.stack([torch.linalg.lstsq(*pair).solution for pair in pairs])
    assert torch.allclose(matrices @ matrices.mT, torch.eye(3), atol=1e-4)
    assert torch.pdist(matrices.flatten(1)).min() > 1e-2


def test_the_cosine_schedule_moves_once_an_epoch_after_its_warmup(planned):
    run, problem = planned(
        "plain", "training={schedule: cosine, epochs: 10, warmup: 0.2, learning_rate: 2}"
    )
    stepper = Stepper(
        run.family.build(run.variant, problem.shape, seed=0), run.recipe, steps_per_epoch=3
    )
    rates = []
    for step in range(30):
        stepper.steps_taken = step
        rates.append(stepper.learning_rate)
    assert rates == pytest.approx(np.repeat([1, *(1 + np.cos(np.pi * np.arange(1, 10) / 10))], 3))


def test_without_the_per_element_baseline_the_offset_is_the_training_mean(planned):
    run, problem = planned("plain", "training.baseline=mean", "training.epochs=1")
    outcome = train(run, problem)[0].outcome(problem)
    assert outcome.test.offset == pytest.approx(problem.labels["train"].mean())


def test_divergence_is_an_error_that_says_what_to_do(planned):
    with pytest.raises(match=r"lower training\.learning_rate"):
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
