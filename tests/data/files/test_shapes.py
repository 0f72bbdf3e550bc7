import h5py
import numpy as np
import pytest
import trimesh

from symsel import InputError, read
from symsel.data.files.shapes import chosen_points
from symsel.symmetry.groups import GROUPS

FAR = np.array([665_187.5, 5_648_349.9, 241.7])


@pytest.mark.parametrize("suffix", ["off", "ply", "obj", "stl"])
def test_a_mesh_is_sampled_by_area(tmp_path, suffix):
    trimesh.creation.box([1, 2, 4]).export(tmp_path / f"box.{suffix}")
    points = read(tmp_path / f"box.{suffix}", points=4000).structures.positions
    on_faces = np.isclose(np.abs(points), [0.5, 1, 2]).mean(axis=0)
    assert on_faces == pytest.approx(np.array([8, 4, 2]) / 14, abs=0.03)


@pytest.mark.parametrize("suffix", ["off", "ply"])
def test_a_mesh_cut_short_is_refused(tmp_path, suffix):
    options = {"encoding": "ascii"} if suffix == "ply" else {}
    trimesh.creation.box().export(file := tmp_path / f"box.{suffix}", **options)
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(InputError, match="ends before"):
        read(file)


@pytest.mark.parametrize(
    ("name", "header", "separator", "mark"),
    [
        ("a.xyz", "", " ", "."),
        ("a.pts", "20\n", "\t", "."),
        ("a.csv", "x,y,z,r\n", ",", "."),
        ("a.txt", "# scan 4\nX;Y;Z;R\n", ";", ","),
        ("a.txt", "", " ", ","),
    ],
)
def test_a_list_of_far_points_loses_no_digit(tmp_path, name, header, separator, mark):
    points = FAR + np.random.default_rng(0).random((20, 3))
    rows = (separator.join(repr(x).replace(".", mark) for x in [*p, 255]) for p in points.tolist())
    (tmp_path / name).write_text(header + "\n".join(rows))
    assert np.array_equal(read(tmp_path / name).structures.positions, points)


def test_folders_give_classes_and_splits_and_clouds_get_one_size(tmp_path):
    rng = np.random.default_rng(0)
    for split, name, number in np.ndindex(2, 2, 3):
        folder = tmp_path / ("train", "Test")[split] / ("0", "1")[name]
        folder.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / f"{number}.txt", rng.random((30 + 10 * number, 3)))
    (tmp_path / "classes.txt").write_text("zero\none\n")
    (tmp_path / "licences.csv").write_text("author,licence\nme,free\n")
    found = read(tmp_path)
    assert set(found.structures.sizes) == {40}
    assert found.target("class").classes == ("0", "1")
    assert found["class"].tolist() == [name.split("/")[1] for name in found.structures.ids]
    assert all(name.startswith("Test/") for name in found.structures.ids[found.official["test"]])


def test_whole_numbers_called_label_are_classes(tmp_path):
    with h5py.File(tmp_path / "shapes.h5", "w") as file:
        file["data"], file["normal"] = np.random.default_rng(0).random((2, 4, 16, 3))
        file["label"] = np.array([[1], [0], [1], [1]], np.uint8)
    assert read(tmp_path)["label"].tolist() == ["class 1", "class 0", "class 1", "class 1"]
    (tmp_path / "shape_names.txt").write_text("cup\nvase\n")
    assert read(tmp_path)["label"].tolist() == ["vase", "cup", "vase", "vase"]


@pytest.mark.parametrize("count", [20, 75])
def test_the_points_that_are_kept_depend_on_neither_pose_nor_order(count):
    rng = np.random.default_rng(0)
    points, rotation = rng.normal(size=(50, 3)), GROUPS["O3"].sample(1, rng)[0]
    moved = rng.permutation(points) @ rotation + 100
    kept = points[chosen_points(points, count)]
    assert moved[chosen_points(moved, count)] == pytest.approx(kept @ rotation + 100)
