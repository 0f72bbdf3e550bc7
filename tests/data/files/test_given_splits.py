from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms

from symsel import InputError, read
from symsel.spec.loading import dataset_from, spec_from
from tests.data.test_division import short_runs, with_copies
from tests.samples import gyration, labelled_frames, molecules

NAMED = {"train": "train.xyz", "test": {"600K": "b.xyz", "300K": "a.xyz"}}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(file, structures, extra=(), **keys):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    frames = labelled_frames(structures, y=gyration(structures), **keys)
    ase.io.write(file, [*frames, *extra])


def lone(symbol, value):
    return Atoms(symbol, info={"config_type": "IsolatedAtom", "y": value})


def dataset(path, **options):
    return spec_from({"dataset": {"path": path, "targets": "y"} | options}).dataset


def sizes(path, **options):
    return {split: len(y) for split, y in dataset(path, **options).problem("y").labels.items()}


def write_named():
    for seed, (file, count) in enumerate({"train": 40, "a": 7, "b": 12}.items()):
        write(f"{file}.xyz", molecules(count, seed))


def test_named_test_sets_keep_their_order_and_letter_case():
    write_named()
    assert [*sizes(NAMED).items()] == [
        ("train", 36),
        ("val", 4),
        ("test:600K", 12),
        ("test:300K", 7),
    ]


def test_one_test_size_limits_each_named_set():
    write_named()
    assert [*sizes(NAMED, split={"test": 10}).values()] == [36, 4, 10, 7]


@pytest.mark.parametrize("test", ["a.xyz", NAMED["test"], None])
def test_a_resolved_spec_has_the_same_paths(test):
    first = dataset_from({"path": {"train": "train.xyz"} | ({"test": test} if test else {})})
    assert dataset_from(first.model_dump(mode="json")).path == first.path


@pytest.mark.parametrize("names", [["../up"], ["a:b"], ["hot", "Hot"]])
def test_a_test_sets_name_must_suit_a_file(names):
    with pytest.raises(InputError, match=r"cannot name a test set|listed twice"):
        dataset_from({"path": {"train": "train.xyz", "test": dict.fromkeys(names, "a.xyz")}})


@pytest.mark.parametrize("kind", ["independent", "copies", "runs"])
@pytest.mark.parametrize("split", [{}, {"val": 0.2, "train": 0.5}, {"by": "family"}, {"blocks": 9}])
def test_no_test_set_affects_training_or_another_test_set(kind, split):
    train = {
        "independent": lambda: molecules(60),
        "copies": lambda: with_copies(molecules(20), 3, 0.001)[0],
        "runs": lambda: short_runs(12, 5, one_molecule=False)[0],
    }[kind]()
    write("train.xyz", train, name=[f"m{row}" for row in range(60)], family=np.arange(60) // 4)
    write("a.xyz", molecules(9, 1), name=[f"m{row}" for row in range(9)], family=-np.arange(9))
    # It has no names, repeats itself and the training data, and brings a lone atom.
    write("b.xyz", train.select(np.arange(30) // 2), extra=[lone("H", 3.0)])
    tests = ("a.xyz", {"a": "a.xyz"}, {"b": "b.xyz", "a": "a.xyz"}, {"b": "b.xyz"})
    found = [dataset({"train": "train.xyz", "test": t}, split=split).problem("y") for t in tests]
    assert len({problem.digest for problem in found}) == 1
    assert found[1].test_digests["a"] == found[2].test_digests["a"]


def test_no_test_set_affects_the_points_scale_or_classes_of_shapes():
    rng = np.random.default_rng(0)

    def shapes(folder, count, points, scale):
        Path(folder).mkdir(parents=True)
        for number in range(count):
            np.save(f"{folder}/{number}.npy", scale * rng.normal(size=(points + number, 3)))

    for name in ("cup", "pot"):
        shapes(f"d/train/{name}", 10, 20, 1)
        shapes(f"d/test/{name}", 2, 20, 1)
    before = dataset("d", targets="class").problem("class").digest
    shapes("d/test/bed", 25, 60, 100)
    assert dataset("d", targets="class").problem("class").digest == before


def test_a_class_that_only_a_test_set_has_comes_last():
    write("train.xyz", molecules(40), kind=["oil", "salt"] * 20)
    write("a.xyz", molecules(6, 1), kind=["oil", "salt"] * 3)
    write("b.xyz", molecules(6, 2), kind=["acid", "salt"] * 3)
    before = dataset({"train": "train.xyz", "test": "a.xyz"}, targets="kind").problem("kind")
    after = dataset(NAMED, targets="kind").problem("kind")
    assert after.digest == before.digest
    assert {after.target.classes[k] for k in after.labels["test:600K"]} == {"acid", "salt"}


def test_skipping_unlabelled_structures_spares_a_test_set_that_lacks_one_target():
    write_named()
    write("train.xyz", molecules(40), z=[np.nan, *np.random.default_rng(0).random(39)])
    write("a.xyz", molecules(7, 1), z=np.linspace(0, 1, 7))
    found = sizes(NAMED, targets=["y", "z"], skip_unlabelled=True)
    assert [*found.values()] == [36, 3, 12, 7]


def test_a_named_test_sets_near_duplicates_in_training_are_counted():
    write_named()
    write("a.xyz", molecules(40).select(np.arange(40) % 20))
    notes = [note for note in dataset(NAMED).notes() if "in the test set 300K have" in note]
    assert sum(int(note.split()[0]) for note in notes) == 40


@pytest.mark.parametrize("files", [("train", "test", "extra"), ("all", "test"), ("train", "ood")])
def test_a_file_outside_a_folders_split_is_named(files):
    for seed, name in enumerate(files):
        write(f"d/{name}.xyz", molecules(10, seed))
    with pytest.raises(InputError, match=r"but not (extra|all|ood)\.xyz"):
        sizes("d")
    assert sum(sizes("d", split={"official": False}).values()) == 10 * len(files)
    assert len(read("d").structures) == 10 * len(files)


def test_a_file_of_isolated_atoms_needs_no_split():
    write("d/train.xyz", molecules(20))
    write("d/test.xyz", molecules(5, 1))
    ase.io.write("d/atoms.xyz", [lone("H", 1.0)])
    assert sizes("d") == {"train": 18, "val": 2, "test": 5}


@pytest.mark.parametrize("key", ["split", "subset"])
def test_a_key_gives_the_split_under_any_name(key):
    write("a.xyz", molecules(30), **{key: ["Train"] * 20 + ["test"] * 10})
    assert sizes("a.xyz") == {"train": 18, "val": 2, "test": 10}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"split": ["train"] * 20 + ["test"] * 9 + ["hard"]}, "record 30: 'split' is 'hard', not"),
        ({"set": ["train"] * 20 + ["test"] * 9 + [None]}, "record 30: 'set' is"),
        ({"a": ["train", "test"] * 15, "b": ["test", "train"] * 15}, "a and b each give a split"),
    ],
)
def test_a_doubtful_split_key_is_refused(keys, message):
    write("a.xyz", molecules(30), **keys)
    with pytest.raises(InputError, match=message):
        sizes("a.xyz")


def test_two_values_for_one_isolated_atom_are_refused():
    write("a.xyz", molecules(30), extra=[lone("O", -2.0), lone("O", -2.0), lone("O", -75.0)])
    with pytest.raises(InputError, match=r"O atom has y = -2.0 in .* 31, but -75.0 in .* 33"):
        sizes("a.xyz")
