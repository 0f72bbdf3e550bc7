import numpy as np
import pytest

from symsel.data.batches import Batcher
from symsel.data.problem import Problem, Target
from symsel.data.scaling import Scaling
from symsel.data.splits import SPLITS, SplitOptions
from tests.samples import ELEMENTS, gyration, molecules

OFFICIAL = dict(zip(SPLITS, np.split(np.arange(100), [60, 80]), strict=True))


@pytest.mark.parametrize("official", [None, OFFICIAL])
def test_splits_are_disjoint_and_held_out_ones_stay_as_training_grows(official):
    small, large = (SplitOptions(train=n, val=10, test=15).rows(100, official) for n in (20, 50))
    assert len(set(np.concatenate(list(large.values())))) == 75
    assert all(np.array_equal(small[split], large[split][: len(small[split])]) for split in SPLITS)


def test_another_seed_stays_within_the_official_splits():
    first, second = (SplitOptions(test=10, seed=seed).rows(100, OFFICIAL) for seed in (0, 1))
    assert set(first["test"]) != set(second["test"])
    assert all(set(second[split]) <= set(OFFICIAL[split]) for split in SPLITS)


def test_fractions_and_defaults():
    def sizes(**options):
        return [len(rows) for rows in SplitOptions(**options).rows(100, None).values()]

    assert sizes() == [80, 10, 10]
    assert sizes(train=0.42, val=0.29, test=0.29) == [42, 29, 29]
    assert sizes(test=30) == [60, 10, 30]


@pytest.mark.parametrize("extensive", [True, False])
def test_the_baseline_recovers_per_element_values_under_a_large_offset(extensive):
    def labels(structures):
        total = structures.composition(ELEMENTS) @ [-13.6, -1029.9, -2042.6]
        return (total if extensive else total / structures.sizes) - 97_000

    seen, unseen = molecules(50), molecules(50, seed=1)
    scaling = Scaling.fit(seen, labels(seen), elements=ELEMENTS, extensive=extensive)
    assert scaling.baseline(unseen) == pytest.approx(labels(unseen), abs=1e-7, rel=0)


@pytest.mark.parametrize("extensive", [True, False])
def test_standard_values_ignore_unit_and_zero_even_with_an_unseen_element(extensive):
    structures = molecules(50)

    def standard(labels):
        scaling = Scaling.fit(structures, labels, elements=(*ELEMENTS, 9), extensive=extensive)
        assert abs(scaling.per_element[-1]) < 1e-9
        return scaling.standardise(structures, labels)

    values = standard(gyration(structures))
    assert (values.mean(), values.std()) == pytest.approx((0, 1))
    assert standard(3 * gyration(structures) - 97_000) == pytest.approx(values, abs=1e-8)


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        (lambda s: np.full(len(s), 0.1), "0.1 in every training example"),
        (lambda s: np.where(s.ids == "7", np.nan, gyration(s)), "not finite in 1 example, first 7"),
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


def test_an_epoch_serves_each_structure_once_with_little_padding():
    structures = molecules(500, sizes=(3, 30))
    batcher, rng = Batcher(structures, ELEMENTS), np.random.default_rng(0)
    first, second = (list(batcher.shuffled(32, rng)) for _ in range(2))
    assert sorted(row for batch in first for row in batch.rows.tolist()) == list(range(500))
    assert sum(batch.real.numel() for batch in first) < 1.15 * structures.sizes.sum()
    assert {frozenset(b.rows.tolist()) for b in first} != {
        frozenset(b.rows.tolist()) for b in second
    }
