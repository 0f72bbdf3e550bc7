import re

import numpy as np
import pytest
from platformdirs import user_cache_path

from symsel.core.errors import InputError
from symsel.data.builtin.qm9 import QM9
from tests.samples import gyration, molecules, write_qm9


@pytest.fixture(scope="module")
def contents():
    return QM9(name="qm9").read()


@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [
        ("mu", 2.6730, 1.5035),
        ("alpha", 75.281, 8.174),
        ("homo", -6536.45, 597.74),
        ("lumo", 322.04, 1274.85),
        ("cv", 31.620, 4.068),
    ],
)
def test_targets_have_their_known_moments(contents, name, mean, deviation):
    [values] = (values for target, values in contents.labels.items() if target.name == name)
    assert len(values) == 130_831
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), rel=2e-4)


def test_the_first_molecule_is_methane(contents):
    methane = contents.structures.select(np.array([0]))
    assert methane.elements.tolist() == [6, 1, 1, 1, 1]
    bonds = np.linalg.norm(methane.positions[1:] - methane.positions[0], axis=1)
    assert bonds == pytest.approx(1.092, abs=1e-3)


def test_splits_are_the_first_so_many_of_the_papers(contents):
    problem = QM9(name="qm9", split={"train": 4000, "val": 1000, "test": 2000}).problem("mu")
    ids = contents.structures.ids[np.random.RandomState(42).permutation(130_831)]
    for split, start, count in (
        ("train", 0, 4000),
        ("val", 110_000, 1000),
        ("test", 120_000, 2000),
    ):
        assert np.array_equal(problem.structures[split].ids, ids[start : start + count])


def test_exactly_the_uncharacterised_molecules_are_left_out(contents, data_folder):
    listed = (data_folder / "qm9" / "uncharacterized.txt").read_text()
    excluded = set(re.findall(r"^ +(\d+) ", listed, flags=re.MULTILINE))
    assert set(map(str, range(1, 133_886))) - set(contents.structures.ids) == excluded


def test_rotating_one_split_keeps_its_shapes_and_the_other_splits():
    split = {"train": 20, "val": 20, "test": 20}
    upright = QM9(name="qm9", split=split).problem("mu").structures
    tilted = QM9(name="qm9", split=split, rotate={"test": "SO3"}).problem("mu").structures
    assert tilted["train"].digest == upright["train"].digest
    assert not np.allclose(tilted["test"].positions, upright["test"].positions)
    assert gyration(tilted["test"]) == pytest.approx(gyration(upright["test"]))


def test_the_data_folder_comes_first_and_the_cache_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SYMSEL_DATA", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "qm9").mkdir()
    for count in (5, 7):
        write_qm9(tmp_path / "qm9" / "qm9_part1.csv", molecules(count), np.arange(count))
        assert QM9(name="qm9").read().structures.digest == molecules(count).digest
    for cached in user_cache_path("symsel").glob("*.npz"):
        cached.write_bytes(cached.read_bytes()[:100])
    assert QM9(name="qm9").read().structures.digest == molecules(7).digest


def test_a_truncated_file_is_named_with_its_line(tmp_path):
    file = tmp_path / "cut.csv"
    write_qm9(file, molecules(5), np.arange(5))
    file.write_bytes(file.read_bytes()[:-60])
    with pytest.raises(InputError, match=r"cut\.csv:6 "):
        QM9(name="qm9", path=file).read()
