import numpy as np
import pytest

from symsel.core.fields import Target
from symsel.core.splits import SPLITS
from symsel.data.problem import Problem
from symsel.data.scaling import Scaling
from symsel.models.batches import Batcher
from tests.samples import ELEMENTS, gyration, molecules


def fit(structures, labels, *, extensive, elements=ELEMENTS, isolated=None):
    target = Target("y", extensive=extensive)
    return Scaling.fit(target, structures, labels, elements=elements, isolated=isolated)


@pytest.mark.parametrize("extensive", [True, False])
def test_the_baseline_recovers_per_element_values(extensive):
    def labels(structures):
        total = structures.composition(ELEMENTS) @ [-13.6, -1029.9, -2042.6]
        return total if extensive else total / structures.sizes - 97_000

    seen, unseen = molecules(50), molecules(50, seed=1)
    baseline = fit(seen, labels(seen), extensive=extensive).baseline(unseen)
    assert baseline[:, 0] == pytest.approx(labels(unseen), abs=1e-7, rel=0)


@pytest.mark.parametrize("extensive", [True, False])
def test_standard_values_ignore_unit_and_zero_even_with_an_unseen_element(extensive):
    structures = molecules(50)

    def standard(labels):
        scaling = fit(structures, labels, elements=(*ELEMENTS, 9), extensive=extensive)
        return scaling.standardise(structures, labels)

    values, zero = standard(gyration(structures)), 97_000 * structures.sizes**extensive
    assert np.mean(values**2) == pytest.approx(1)
    assert standard(3 * gyration(structures) - zero) == pytest.approx(values, abs=1e-8)


@pytest.mark.parametrize("extensive", [True, False])
def test_a_far_label_hardly_moves_the_baseline_or_the_spread(extensive):
    structures = molecules(200)
    labels = np.where(np.arange(200) == 7, -20, gyration(structures))
    clean, spoilt = (
        fit(structures, y, extensive=extensive) for y in (gyration(structures), labels)
    )
    assert spoilt.spread == pytest.approx(clean.spread, rel=0.2)
    assert spoilt.baseline(structures) == pytest.approx(clean.baseline(structures), abs=0.03)


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        (lambda s: np.full(len(s), 0.1), "0.1 in every training example"),
        (lambda s: 1.5 * s.sizes, "follows exactly from the composition"),
    ],
)
def test_a_target_with_nothing_to_learn_is_refused(label, reason):
    structures = molecules(30)
    problem = Problem(
        Target("y", extensive=True),
        dict.fromkeys(SPLITS, structures),
        dict.fromkeys(SPLITS, label(structures)),
    )
    assert reason in problem.why_unlearnable()


def test_isolated_atoms_settle_what_the_labels_cannot():
    structures = molecules(50)
    labels = structures.composition(ELEMENTS) @ [-13.6, -1029.9, -2042.6] + gyration(structures)
    free, given = (
        fit(structures, labels, elements=(*ELEMENTS, 9), extensive=True, isolated=isolated)
        for isolated in ({}, {1: -12.0, 9: -2713.5})
    )
    assert np.array(given.per_element[:3]) == pytest.approx(np.array(free.per_element[:3]))
    assert (len(free.undetermined), len(given.undetermined)) == (1, 0)


def test_an_epoch_serves_each_structure_once_with_little_padding():
    structures = molecules(500, sizes=(3, 30))
    batcher, rng = Batcher(structures, ELEMENTS), np.random.default_rng(0)
    first, second = (list(batcher.shuffled(32, rng)) for _ in range(2))
    assert sorted(row for batch in first for row in batch.rows.tolist()) == list(range(500))
    assert sum(batch.real.numel() for batch in first) < 1.15 * structures.sizes.sum()
    assert {frozenset(b.rows.tolist()) for b in first} != {
        frozenset(b.rows.tolist()) for b in second
    }
