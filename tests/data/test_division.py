from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk

from symsel.core.errors import InputError
from symsel.core.fields import Target
from symsel.core.splits import SPLITS, SplitOptions
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.splitting.division import Pool, divide
from symsel.data.splitting.duplicates import NearDuplicates
from symsel.data.splitting.relations import pool_of
from symsel.data.splitting.trajectories import Motion
from tests.models.probing import rotated, shuffled
from tests.samples import clouds_of, crystals, molecules, structures_of

OFFICIAL = dict(zip(SPLITS, np.split(np.arange(100), [60, 80]), strict=True))


def rows(given=None, **options):
    return divide(SplitOptions(**options), Pool(100, given)).rows


def division_of(structures, labels=None, official=None, **options):
    options = SplitOptions(**options)
    contents = Contents(structures, labels or {}, official)
    return divide(options, pool_of(contents, options, vetted=False)[0])


def with_copies(structures, copies, jitter):
    """Each structure several times over: rotated, translated, reordered and shaken."""
    originals = np.tile(np.arange(len(structures)), copies)
    moved = shuffled(rotated(structures.select(originals), "O3"))
    noise = np.random.default_rng(0).normal(size=moved.positions.shape)
    return replace(moved, positions=moved.positions + 7 + jitter * noise), originals


def trajectory(frames, step):
    walk = np.random.default_rng(0).normal(size=(frames, 8, 3)).cumsum(axis=0) * step
    positions = (walk + molecules(1, sizes=(8, 9)).positions).reshape(-1, 3)
    elements = np.full(len(positions), 6, np.uint8)
    return Structures(np.arange(frames).astype(str), np.full(frames, 8), elements, positions)


@pytest.mark.parametrize("given", [None, OFFICIAL])
def test_splits_are_disjoint_and_held_out_ones_stay_as_training_grows(given):
    small, large = (rows(given, train=n, val=10, test=15) for n in (20, 50))
    assert len(set(np.concatenate(list(large.values())))) == 75
    assert all(np.array_equal(small[split], large[split][: len(small[split])]) for split in SPLITS)


def test_another_seed_stays_within_the_official_splits():
    first, second = (rows(OFFICIAL, test=10, seed=seed) for seed in (0, 1))
    assert set(first["test"]) != set(second["test"])
    assert all(set(second[split]) <= set(OFFICIAL[split]) for split in SPLITS)


def test_fractions_and_defaults():
    def sizes(given=None, **options):
        return [len(split) for split in rows(given, **options).values()]

    assert sizes() == [80, 10, 10]
    assert sizes(train=0.42, val=0.29, test=0.29) == [42, 29, 29]
    assert sizes(test=30) == [60, 10, 30]
    assert sizes({"train": np.arange(70), "test": np.arange(70, 100)}) == [63, 7, 30]
    with pytest.raises(InputError, match="asks for 110 examples, but there are 100"):
        sizes(train=90)


@pytest.mark.parametrize("seed", range(5))
def test_each_split_has_the_classes_in_their_shares(seed):
    classes = np.repeat([0, 1, 2], [140, 50, 10])
    found = divide(SplitOptions(val=0.2, test=0.2, seed=seed), Pool(200, classes=classes)).rows
    assert [np.bincount(classes[found[split]]).tolist() for split in SPLITS] == [
        [84, 30, 6],
        [28, 10, 2],
        [28, 10, 2],
    ]


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole(seed):
    keys = np.random.default_rng(seed).geometric(0.05, 400)
    found = division_of(molecules(400), {Target("parent"): keys}, by="parent", seed=seed)
    seen = [set(keys[found.rows[split]]) for split in SPLITS]
    assert sum(map(len, seen)) == len(set(keys))
    assert sum(map(len, found.rows.values())) == 400
    assert 30 <= len(found.rows["test"]) <= 50
    assert len(set(found.groups["test"])) == len(seen[2])


def test_blocks_are_runs_of_consecutive_frames():
    found = division_of(molecules(200), blocks=20)
    assert (np.sort(found.rows["test"]).reshape(2, 10) % 10 == np.arange(10)).all()


@pytest.mark.parametrize("jitter", [0, 0.004])
@pytest.mark.parametrize("kind", ["molecules", "crystals", "clouds"])
def test_the_default_split_keeps_near_copies_together_and_nothing_else(kind, jitter):
    distinct = {
        "molecules": lambda: molecules(60, sizes=(5, 30)),
        "crystals": lambda: crystals(60),
        "clouds": lambda: clouds_of(np.random.default_rng(0).normal(size=(60, 128, 3))),
    }[kind]()
    assert not NearDuplicates.find(distinct).exist
    structures, originals = with_copies(distinct, 3, jitter)
    found = division_of(structures).rows
    assert [len(set(originals[found[split]])) for split in SPLITS] == [48, 6, 6]
    apart = division_of(structures, duplicates="ignore").rows
    assert set(originals[apart["test"]]) & set(originals[apart["train"]])


def test_a_dense_trajectory_is_cut_in_blocks_with_a_gap_round_them():
    found = division_of(trajectory(2000, step=0.002))
    train, test = found.rows["train"], found.rows["test"]
    assert len(train) > 1200
    assert np.abs(train[:, None] - test).min() > 1
    assert "near-duplicates of a held-out one" in found.notes[0]


@pytest.mark.parametrize("amplitude", [0.03, 0.1])
def test_independent_frames_of_a_symmetric_crystal_are_not_near_duplicates(amplitude):
    frames = [bulk("Si", cubic=True) for _ in range(500)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(amplitude, seed)
    assert len(division_of(structures_of(frames)).rows["train"]) > 380


def test_a_trajectory_is_split_in_blocks_even_where_no_frames_are_near_duplicates():
    found = division_of(trajectory(400, step=0.05))
    assert np.count_nonzero(np.diff(np.sort(found.rows["test"])) > 1) <= 1


def test_a_given_split_is_kept_but_its_leak_is_counted():
    structures, _ = with_copies(molecules(50, sizes=(5, 20)), 2, 0.001)
    found = division_of(structures, official={"train": np.arange(90), "test": np.arange(90, 100)})
    assert sorted(found.rows["test"]) == list(range(90, 100))
    assert sum(int(note.split()[0]) for note in found.notes) == 10


def test_part_of_an_official_split_keeps_its_classes_shares_whatever_seed_made_it():
    classes, order = np.arange(4000) // 1000, np.random.RandomState(42).permutation(3500)
    given = {"train": order[:2500], "val": order[2500:], "test": np.arange(3500, 4000)}
    rows = divide(SplitOptions(val=100), Pool(4000, given, classes=classes)).rows
    assert np.bincount(classes[rows["val"]]) == pytest.approx(
        np.bincount(classes[given["val"]]) / 10, abs=1
    )


def short_runs(count, frames, *, one_molecule, step=0.05, walk=True):
    """Each run starts from a geometry of its own. With each frame's run."""
    rng, runs = np.random.default_rng(1), np.repeat(np.arange(count), frames)
    starts = molecules(count, sizes=(8, 9) if one_molecule else (5, 12))
    starts = replace(starts, elements=starts.elements * 0 + 6) if one_molecule else starts
    moves = [step * rng.normal(size=(frames, size, 3)) for size in starts.sizes]
    moves = np.concatenate([(m.cumsum(axis=0) if walk else m).reshape(-1, 3) for m in moves])
    still = starts.select(runs)
    return replace(still, positions=still.positions + moves), runs


def shared(keys, found):
    """How many of the keys' values occur in more than one split."""
    return sum(len(set(keys[rows])) for rows in found.values()) - len(set(keys))


@pytest.mark.parametrize("walk", [True, False])
@pytest.mark.parametrize("one_molecule", [True, False])
@pytest.mark.parametrize(("count", "frames"), [(12, 60), (30, 20), (60, 4)])
def test_short_runs_stay_whole(count, frames, one_molecule, walk):
    structures, runs = short_runs(count, frames, one_molecule=one_molecule, walk=walk)
    assert shared(runs, division_of(structures).rows) == 0


def test_runs_stay_whole_when_validation_is_cut_from_given_training_data():
    structures, runs = short_runs(30, 10, one_molecule=True)
    given = {"train": np.arange(250), "test": np.arange(250, 300)}
    assert shared(runs, division_of(structures, official=given).rows) == 0


def test_a_run_goes_on_when_an_atom_is_wrapped_into_its_cell():
    structures, runs = short_runs(20, 15, one_molecule=True)
    periodic = replace(structures, cells=np.tile(4 * np.eye(3), (300, 1, 1))).wrapped()
    assert Motion(periodic).runs().tolist() == runs.tolist()


@pytest.mark.parametrize("atoms", [2, 3, 20])
def test_independent_frames_of_one_molecule_form_no_runs(atoms):
    still = molecules(1, sizes=(atoms, atoms + 1)).select(np.zeros(300, int))
    noise = 0.05 * np.random.default_rng(0).normal(size=still.positions.shape)
    assert Motion(replace(still, positions=still.positions + noise)).runs() is None


def test_being_sorted_by_molecule_makes_no_runs():
    still = molecules(3, sizes=(2, 4), seed=3).select(np.repeat([0, 1, 2], 200))
    stretch = 1 + 0.05 * np.random.default_rng(0).normal(size=600)[still.batch_index, None]
    assert Motion(replace(still, positions=still.positions * stretch)).runs() is None


@pytest.mark.parametrize("count", [2, 8])
@pytest.mark.parametrize("kind", ["copies", "runs"])
def test_a_class_that_is_one_shape_or_run_is_in_every_split(kind, count):
    if kind == "copies":
        structures, classes = with_copies(molecules(count, sizes=(5, 9)), 40, 0)
    else:
        structures, classes = short_runs(count, 40, one_molecule=False)
    pool = pool_of(Contents(structures, {}), SplitOptions(), vetted=False)[0]
    found = divide(SplitOptions(), replace(pool, classes=classes)).rows
    assert [len(set(classes[rows])) for rows in found.values()] == [count] * 3


def test_classes_of_many_shapes_keep_their_copies_together():
    structures, originals = with_copies(molecules(60, sizes=(5, 20)), 4, 0)
    pool = pool_of(Contents(structures, {}), SplitOptions(), vetted=False)[0]
    assert shared(originals, divide(SplitOptions(), replace(pool, classes=originals % 3)).rows) == 0


def test_published_splits_come_from_one_shuffle_of_all_the_rows():
    order = np.random.RandomState(42).permutation(100)
    found = divide(SplitOptions(), Pool(100, OFFICIAL, vetted=True)).rows
    assert [rows.tolist() for rows in found.values()] == [
        [row for row in order if row in OFFICIAL[split]] for split in SPLITS
    ]
