"""A trial that is paused, or made longer, ends as an unbroken one does."""

import pytest

from symsel.execution.plan import expand
from symsel.execution.training import trainings
from symsel.execution.work import Context
from symsel.spec.loading import load_spec
from symsel.store import Study


@pytest.fixture
def train(fresh, tmp_path):
    """Gives the trial's folder, and how many epochs were trained."""

    def train(name, epochs, *changes, until=None):
        usual = "variants=augment", "criteria=error", f"training.epochs={epochs}"
        spec = load_spec(fresh.folder / "spec.yaml", [*usual, *changes])
        plan, study, taken = expand(spec), Study(tmp_path / name), []
        [work] = trainings(plan, study, plan.manifest(), until=until)
        for step in work.steps()[:1]:
            step.action(Context(plan.problems, progress=taken.append))
        per_epoch = -(-work.trial.train_size // spec.recipe.batch_size)
        return work.folders[0], len(taken) / per_epoch

    return train


def tensors(folder):
    """The order of the header's metadata varies."""
    content = folder.weights.read_bytes()
    return content[8 + int.from_bytes(content[:8], "little") :]


def test_a_trial_that_is_advanced_in_parts_ends_to_the_bit_as_an_unbroken_one(train):
    done = [train("parts", 4, until=until) for until in (1, 1, 3)]
    paused = done[-1][0].val_errors()
    done.append(train("parts", 4))
    unbroken, _ = train("unbroken", 4)
    assert [epochs for _, epochs in done] == [1, 0, 2, 1]
    assert paused == unbroken.val_errors()[:3]
    assert tensors(done[-1][0]) == tensors(unbroken)


def test_more_epochs_go_on_from_before_the_decay_and_end_as_a_fresh_training(train):
    short, _ = train("raised", 3, "training.schedule=wsd")
    raised, epochs = train("raised", 6, "training.schedule=wsd")
    fresh, _ = train("fresh", 6, "training.schedule=wsd")
    assert epochs == 6 - 2
    assert tensors(raised) == tensors(fresh) != tensors(short)
    assert raised.val_errors() == fresh.val_errors()


@pytest.mark.parametrize("change", ["training.learning_rate=0.01", "training.epochs=2"])
def test_no_other_training_goes_on_from_that_state(train, change):
    train("study", 3, "training.schedule=wsd")
    folder, epochs = train("study", 3, "training.schedule=wsd", change)
    assert epochs == len(folder.val_errors())
