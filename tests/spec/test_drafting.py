from pathlib import Path

import ase.io
import numpy as np
import pytest

from symsel import InputError
from symsel.execution.plan import expand
from symsel.spec.document import read_value
from symsel.spec.drafting import draft_spec
from symsel.spec.loading import spec_from
from symsel.spec.schema import DEFAULT_CRITERIA
from tests.data.files.test_targets import ENERGIES, GAPS, NAMES, STRUCTURES, write
from tests.data.test_division import trajectory, with_copies
from tests.samples import clouds_of, gyration, labelled_frames, molecules


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drafted(path, uncomment=None, **options):
    """The draft's values, once they have been shown to make a sound spec."""
    text = draft_spec(Path(path), **options)
    if uncomment:
        assert f"# - {uncomment}" in text
        text = text.replace(f"# - {uncomment}", f"- {uncomment}", 1)
    spec_from(values := read_value(text))
    return values


def types(entries):
    pairs = (next(iter(e.items())) if isinstance(e, dict) else (e, {}) for e in entries or ())
    return {name: options.get("type") for name, options in pairs}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def test_a_draft_suits_small_data_and_survives_odd_names(tmp_path):
    write("a: #1.xyz", **{"<E>_energy": ENERGIES, "step": range(60), "band_gap": GAPS})
    spec = spec_from(read_value(draft_spec(tmp_path / "a: #1.xyz")))
    found = {name: each.target.extensive for name, each in spec.dataset.problems().items()}
    assert found == {"<E>_energy": True, "band_gap": False}
    assert len(expand(spec).runs) == 2 * 4 * 3
    assert [run.id for run in expand(spec_from(spec.resolved())).runs] == [
        run.id for run in expand(spec).runs
    ]


def test_a_draft_splits_a_trajectory_in_blocks(tmp_path):
    frames = trajectory(300, step=0.03)
    ase.io.write("md.xyz", labelled_frames(frames, energy=gyration(frames)))
    assert read_value(draft_spec(tmp_path / "md.xyz"))["dataset"]["split"]["blocks"] == 15


def test_a_draft_has_the_default_criteria_and_offers_other_energies():
    write(energy=ENERGIES, REF_energy=ENERGIES + GAPS / 1000)
    assert tuple(drafted("a.xyz")["criteria"]) == DEFAULT_CRITERIA
    assert [*types(drafted("a.xyz", "REF_energy")["dataset"]["targets"])] == [
        "energy",
        "REF_energy",
    ]


def test_arrays_of_molecules_are_listed_and_typed():
    frames = labelled_frames(
        STRUCTURES, energy=ENERGIES, mu=normal(60, 3), total_charge=[0, 1] * 30
    )
    for seed, atoms in enumerate(frames):
        atoms.arrays["born"] = normal(len(atoms), 9, seed=seed)
        atoms.arrays["REF_forces"] = normal(len(atoms), 3, seed=seed)
    ase.io.write("a.xyz", frames)
    found = drafted("a.xyz")["dataset"]
    assert types(found["targets"]) == {"energy": None, "mu": "vector", "born": "tensor"}
    assert found["inputs"] == ["total_charge"]
    assert "# 9 numbers per point: born." in draft_spec(Path("a.xyz"))
    assert types(drafted("a.xyz", "REF_forces")["dataset"]["targets"])["REF_forces"] == "vector"


def test_motion_is_drafted_with_its_inputs():
    start, vel, signs = normal(40, 6, 3), normal(40, 6, 3, seed=1), np.sign(normal(40, 6))
    np.savez("a.npz", pos=start, vel=vel, q=signs, target=start + vel, odd=normal(40, 6, seed=2))
    found = drafted("a.npz")["dataset"]
    assert types(found["targets"]) == {"target": "position"}
    assert types(found["inputs"]) == {"vel": "vector", "q": None}
    assert "odd" in types(drafted("a.npz", "odd")["dataset"]["inputs"])


def test_whole_numbers_on_points_are_drafted_as_classes():
    points = normal(20, 80, 3)
    np.savez("a.npz", points=points, seg=(np.linalg.norm(points, axis=2) > 1.5).astype(int))
    assert types(drafted("a.npz")["dataset"]["targets"]) == {"seg": "class"}


def test_a_draft_whose_inputs_are_all_comments_is_sound():
    write(energy=ENERGIES, temperature=[300, 900] * 30)
    assert drafted("a.xyz")["dataset"]["inputs"] is None


def test_a_target_that_is_refused_becomes_a_comment():
    write(gap=GAPS, homo=[-9e9, *GAPS[1:]])
    assert [*types(drafted("a.xyz")["dataset"]["targets"])] == ["gap"]


def test_copies_of_a_few_shapes_are_tried_with_and_without_reflections():
    shapes, labels = with_copies(clouds_of(normal(4, 5, 3)), 15, 0)
    np.savez("a.npz", positions=shapes.positions.reshape(60, 5, 3), label=labels)
    assert drafted("a.npz")["group"] == ["O3", "SO3"]


def test_the_join_is_written_out(tmp_path):
    write(name=NAMES)
    (tmp_path / "a.csv").write_text("mol,gap\n" + "\n".join(map("{},{}".format, NAMES, GAPS)))
    assert drafted("a.xyz")["dataset"]["id"] == "mol"
    (tmp_path / "a.csv").write_text("gap\n" + "\n".join(map(str, GAPS)))
    assert drafted("a.xyz")["dataset"]["row_order"] is True


def test_a_number_written_oddly_is_not_skipped_as_a_gap(tmp_path):
    write()
    (tmp_path / "a.csv").write_text("gap\nn/a\n" + "\n".join(map(str, GAPS[1:])))
    assert drafted("a.xyz")["dataset"]["skip_unlabelled"] is True
    (tmp_path / "a.csv").write_text("gap\n(1.5)\n" + "\n".join(map(str, GAPS[1:])))
    with pytest.raises(InputError, match="not a finite number"):
        drafted("a.xyz")


@pytest.mark.parametrize(
    ("files", "names"), [(("test_300K", "test_hot"), ["300K", "hot"]), (("test0", "test1"), None)]
)
def test_a_folders_test_files_are_named_sets_unless_they_are_parts_of_one(tmp_path, files, names):
    for seed, name in enumerate(("train", *files)):
        structures = molecules(30, seed)
        ase.io.write(f"{name}.xyz", labelled_frames(structures, gap=gyration(structures)))
    tests = drafted(tmp_path)["dataset"]["path"]["test"]
    assert (list(tests) if isinstance(tests, dict) else None) == names


def test_minus_one_among_the_classes_of_points_is_drafted_as_no_label():
    labels = np.random.default_rng(0).integers(-1, 3, size=(30, 10))
    np.savez("a.npz", points=normal(30, 10, 3), seg=labels)
    assert drafted("a.npz")["dataset"]["targets"] == [{"seg": {"type": "class", "missing": -1}}]
