import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product

import numpy as np
import pytest

from symsel.core.errors import InputError
from symsel.data.builtin import modelnet_download
from symsel.data.builtin.modelnet import ModelNet40
from symsel.spec.loading import load_spec
from tests.samples import write_modelnet

# Two rectangles far from the origin: a floor of area 3, and a roof of area 1 as two triangles.
MESH = """OFF{gap}8 3 0
5000000 0 0\n5000003 0 0\n5000003 1 0\n5000000 1 0
5000000 0 1\n5000001 0 1\n5000001 1 1\n5000000 1 1
4 0 1 2 3\n3 4 5 6\n3 4 6 7
"""


def read(path=None, **options):
    return ModelNet40(name="modelnet40", path=path, **{"points": 48} | options).read()


def clouds_in(contents):
    return contents.structures.positions.reshape(len(contents.structures), -1, 3)


def write_meshes(folder, gap="\n"):
    for name, (split, numbers) in product(
        ("bed", "tv_stand"), {"train": range(4), "test": [4]}.items()
    ):
        (folder / name / split).mkdir(parents=True)
        for number in numbers:
            (folder / name / split / f"{name}_{number:04}.off").write_text(MESH.format(gap=gap))
    return folder


def write_text(folder):
    rng = np.random.default_rng(0)
    for split, numbers in {"train": range(4), "test": [4]}.items():
        shapes = [f"{name}_{number:04}" for name in ("tv_stand", "bed") for number in numbers]
        for shape in shapes:
            (folder / shape[:-5]).mkdir(parents=True, exist_ok=True)
            np.savetxt(
                folder / shape[:-5] / f"{shape}.txt", rng.normal(size=(60, 6)), delimiter=","
            )
        (folder / f"modelnet40_{split}.txt").write_text("\r\n".join(shapes) + "\r\n")
    return folder


@pytest.mark.parametrize(
    ("write", "up", "sizes"),
    [
        (write_modelnet, "z", [90, 30, 30]),
        (write_meshes, "z", [6, 2, 2]),
        (write_text, "y", [6, 2, 2]),
    ],
)
def test_each_layout_is_found_centred_scaled_and_split(tmp_path, monkeypatch, write, up, sizes):
    write(tmp_path / "ModelNet40_copy")
    monkeypatch.setenv("SYMSEL_DATA", str(tmp_path))
    contents = read(points=40)
    clouds = clouds_in(contents)
    assert clouds.shape == (sum(sizes), 40, 3)
    assert np.abs(clouds.mean(axis=1)).max() < 1e-12
    assert np.linalg.norm(clouds, axis=2).max(axis=1) == pytest.approx(1)
    assert ([len(rows) for rows in contents.official.values()], contents.up) == (sizes, up)
    assert read(tmp_path, points=40).structures.digest == contents.structures.digest


def test_layouts_agree_on_labels_and_split(tmp_path):
    meshes, text = read(write_meshes(tmp_path / "a")), read(write_text(tmp_path / "b"))
    assert np.array_equal(meshes.official["val"], text.official["val"])
    for contents in (meshes, text):
        [(target, labels)] = contents.labels.items()
        assert [target.classes[label] for label in labels] == [
            name[:-5] for name in contents.structures.ids
        ]


def test_meshes_are_sampled_by_area_and_a_fused_header_changes_nothing(tmp_path):
    clouds = clouds_in(read(write_meshes(tmp_path / "a"), points=1024))
    assert np.mean(clouds[..., 2] > 0) == pytest.approx(0.25, abs=0.02)
    assert len(np.unique(clouds[0, :, 0])) > 1000
    assert np.array_equal(
        clouds, clouds_in(read(write_meshes(tmp_path / "b", gap=""), points=1024))
    )


@pytest.mark.parametrize(("axis", "fixed"), [(None, 1), ("x", 0)])
def test_so2_turns_about_the_axis_that_is_up(tmp_path, axis, fixed):
    options = {"name": "modelnet40", "path": write_text(tmp_path), "points": 8, "axis": axis}
    still, rotated = (
        ModelNet40(**options, rotate=group).problem("class").structures["test"].positions
        for group in ("none", "SO2")
    )
    assert np.isclose(still, rotated).all(axis=0).tolist() == [index == fixed for index in range(3)]


@pytest.mark.parametrize(
    ("write", "pattern"),
    [(write_modelnet, "*test0.h5"), (write_meshes, "bed_0002.off"), (write_text, "bed_0002.txt")],
)
@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize("share", [0, 0.5, 0.93])
def test_a_truncated_file_is_named(tmp_path, write, pattern, share):
    [file] = write(tmp_path / "data").rglob(pattern)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match=file.name):
        read(tmp_path / "data")


def test_a_missing_part_or_too_few_points_is_refused(tmp_path):
    folder = write_modelnet(tmp_path / "data")
    with pytest.raises(InputError, match="only 48 points"):
        read(folder, points=49)
    (folder / "train_files.txt").write_text(
        "data/x/ply_data_train0.h5\ndata/x/ply_data_train1.h5\n"
    )
    with pytest.raises(InputError, match=r"lists ply_data_train1\.h5"):
        read(folder)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback server that stands in for the real address, with a small archive."""
    folder = write_modelnet(tmp_path / "served" / modelnet_download.FOLDER)
    shutil.make_archive(tmp_path / "served" / "archive", "zip", folder.parent, folder.name)
    checksums = {
        file.name: hashlib.md5(file.read_bytes()).hexdigest() for file in folder.glob("*.h5")
    }
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(
            modelnet_download, "URL", f"http://127.0.0.1:{server.server_port}/archive.zip"
        )
        monkeypatch.setattr(modelnet_download, "CHECKSUMS", checksums)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SYMSEL_DATA", raising=False)
        yield server
        server.shutdown()


def test_it_is_downloaded_once_and_known_to_be_y_up(server, tmp_path):
    first = read()
    (tmp_path / "served" / "archive.zip").unlink()
    assert (read().structures.digest, first.up) == (first.structures.digest, "y")


def test_nothing_is_downloaded_for_a_faulty_spec(server, tmp_path):
    (tmp_path / "spec.yaml").write_text("dataset: {name: modelnet40, pth: here}")
    with pytest.raises(InputError, match="did you mean 'path'"):
        load_spec(tmp_path / "spec.yaml")
    assert not modelnet_download.download_folder().exists()


def test_a_download_with_a_wrong_checksum_is_not_kept(server, tmp_path):
    modelnet_download.CHECKSUMS["ply_data_train0.h5"] = "0" * 32
    with pytest.raises(InputError, match=r"ply_data_train0\.h5 does not match its checksum"):
        read()
    assert not list((tmp_path / "cache").rglob("*.h5"))


def test_with_no_data_and_no_network_the_message_says_what_to_put_where(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError, match=r"ConnectionError.*SYMSEL_DATA.*shape_names\.txt"):
        read()


def test_the_real_set_has_the_papers_split(modelnet):
    [(target, labels)] = modelnet.labels.items()
    assert [len(rows) for rows in modelnet.official.values()] == [7375, 2468, 2468]
    assert [target.classes[label] for label in labels] == [
        name[:-5] for name in modelnet.structures.ids
    ]
    assert (len(target.classes), modelnet.up) == (40, "z")


def test_real_meshes_give_the_shapes_of_the_real_clouds(data_folder, modelnet):
    meshes = read(data_folder / "modelnet_off", points=1024)
    rows = np.searchsorted(modelnet.structures.ids, meshes.structures.ids)
    ours, theirs = clouds_in(meshes).std(axis=1), clouds_in(modelnet)[rows].std(axis=1)
    assert len(ours) == 60
    # Proportions only, since the scale hangs on whichever point was sampled farthest out.
    assert ours / ours.max(1, keepdims=True) == pytest.approx(
        theirs / theirs.max(1, keepdims=True), abs=0.1
    )
