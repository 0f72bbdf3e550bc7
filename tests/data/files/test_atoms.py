import gzip
import io
import pickle
import random
import tarfile
import zipfile
from contextlib import suppress

import ase.io
import h5py
import numpy as np
import pytest
from ase.calculators.singlepoint import SinglePointCalculator
from ase.db import connect

from symsel import InputError, read
from symsel.core import io as core_io
from tests.samples import crystals, labelled_frames, molecules

WATER = "O 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n"
RAW_QM9 = (
    "2\ngdb {index}\t" + "\t".join(f"{n}." for n in range(1, 16)) + "\t\n"
    "H\t 1.5*^-6\t 0.\t 1.\t0.4\nF\t 0.9{index}\t 0.\t 1.\t-0.4\n"
    "4100.2\nF\tF\t\nInChI=1S/FH\tInChI=1S/FH\n"
)
SDF = """\
{name}
  handmade          3D

  2  1  0  0  0  0  0  0  0  0999 V2000
    0.0000    0.0000    0.0000 Cl  0  0
-1234.5678-2345.6789    0.1000 H   0  0
  1  2  1  0
M  END
>  <Gap (eV)>  (1)
{gap}

> <kind>
acid

$$$$
"""
V3000 = """\
third


  0  0  0     0  0            999 V3000
M  V30 BEGIN CTAB
M  V30 BEGIN ATOM
M  V30 1 U 0.5 0.25 -
M  V30 0.125 0
M  V30 2 D 2 0 0 0
M  V30 END ATOM
M  V30 END CTAB
M  END
$$$$
"""


@pytest.fixture
def written(tmp_path):
    def write(name, content, **options):
        file = tmp_path / name
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(file, **options)

    return write


def assert_same(found, expected, tolerance=1e-7):
    assert found.sizes.tolist() == expected.sizes.tolist()
    assert found.elements.tolist() == expected.elements.tolist()
    assert found.positions == pytest.approx(expected.positions, abs=tolerance)
    assert found.is_periodic == expected.is_periodic
    if expected.is_periodic:
        assert found.cells == pytest.approx(expected.cells, abs=tolerance)


@pytest.mark.parametrize("repeats", [(1, 1, 1), (1, 0, 1), (0, 0, 0)])
@pytest.mark.parametrize("name", ["a.xyz", "a.extxyz.gz", "a.traj", "a.db"])
def test_what_ase_writes_is_read_back(tmp_path, name, repeats):
    structures, energies = crystals(7, repeats=repeats), -97_000.123456789 + np.arange(7)
    frames = labelled_frames(structures, phase=['odd "one"', "b=c"] * 4, n=range(7))
    for atoms, energy in zip(frames, energies, strict=True):
        atoms.cell[~atoms.pbc] = 30 * np.eye(3)[~atoms.pbc]  # A box, though nothing repeats.
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=atoms.positions)
        if name == "a.db":
            connect(tmp_path / name).write(atoms, **atoms.info)
    if name != "a.db":
        ase.io.write(tmp_path / name, frames)
    found = read(tmp_path / name)
    assert_same(found.structures, structures)
    assert found["energy"].tolist() == energies.tolist()
    assert found["n"].tolist() == list(range(7))
    assert found["phase"][1] == "b=c"


def test_a_folder_of_crystals_is_named_by_its_files_in_natural_order(tmp_path):
    for number, atoms in enumerate(crystals(11).to_atoms()):
        ase.io.write(tmp_path / f"mp-{number}.cif", atoms)
    (tmp_path / "README.md").write_text("Notes")
    (tmp_path / "._mp-1.cif").write_bytes(b"\0\5")
    assert read(tmp_path).structures.ids.tolist() == [f"mp-{number}" for number in range(11)]
    assert len(read(tmp_path / "mp-1*.cif").structures) == 2


@pytest.mark.parametrize(
    ("comment", "key"),
    [
        ("-97208.406", "energy"),
        (" i =  3, time = 1.500, E = -97208.406", "E"),
        (" energy: -97208.406 gnorm: 0.0004 xtb: 6.6.1", "energy"),
        ("note='two words' flag E=-9.7208406D+04 empty= last=1", "E"),
    ],
)
def test_plain_xyz_as_programs_write_it(written, comment, key):
    text = f"3\n{comment}\n{WATER}\n 3 \n{comment}\n8 0 0 0\nh1 1 0 0\nH\t0 1 0\n\n"
    found = written("a.xyz", text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert found[key].tolist() == [-97208.406] * 2
    assert found.structures.elements.tolist() == [8, 1, 1] * 2


@pytest.mark.parametrize("form", ["joined.xyz", "qm9.xyz.tar.bz2", "qm9.zip"])
def test_raw_qm9_records(written, form):
    records = {f"dsgdb9nsd_{n}.xyz": RAW_QM9.format(index=n).encode() for n in (1, 2, 3)}
    packed = io.BytesIO()
    if form == "joined.xyz":
        packed.write(b"".join(records.values()))
    elif form == "qm9.zip":
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in records.items():
                archive.writestr(f"../../{name}", content)
    else:
        with tarfile.open(fileobj=packed, mode="w:bz2") as archive:
            for name, content in records.items():
                (member := tarfile.TarInfo(name)).size = len(content)
                archive.addfile(member, io.BytesIO(content))
    found = written(form, packed.getvalue())
    assert found.structures.ids.tolist() == ["gdb_1", "gdb_2", "gdb_3"]
    assert found.structures.positions[:2].tolist() == [[1.5e-6, 0, 1], [0.91, 0, 1]]
    assert (found["mu"][2], found["cv"][2], found["smiles"][2]) == (4, 15, "F")
    assert found.target("homo").unit == "hartree"


def test_sdf_with_property_blocks(written):
    found = written(
        "a.sdf", SDF.format(name="one", gap=1.5) + SDF.format(name="two", gap=2) + V3000
    )
    assert found.structures.ids.tolist() == ["one", "two", "third"]
    assert found.structures.elements.tolist() == [17, 1, 17, 1, 92, 1]
    assert found.structures.positions[[1, 4]].tolist() == [
        [-1234.5678, -2345.6789, 0.1],
        [0.5, 0.25, 0.125],
    ]
    assert found["Gap (eV)"] == pytest.approx([1.5, 2, np.nan], nan_ok=True)
    assert found["kind"].tolist() == ["acid", "acid", ""]


@pytest.mark.parametrize("suffix", [".npz", ".h5"])
@pytest.mark.parametrize("layout", ["one molecule", "padded", "end to end", "own names", "told"])
def test_arrays_in_every_layout(tmp_path, layout, suffix):
    ragged = layout in ("padded", "end to end")
    structures = molecules(6, sizes=(2, 7) if ragged else (4, 5))
    slots = np.arange(structures.sizes.max()) < structures.sizes[:, None]
    positions, elements = np.zeros((*slots.shape, 3)), np.zeros(slots.shape, int)
    positions[slots], elements[slots] = structures.positions, structures.elements
    if layout == "one molecule":
        structures.elements[:] = np.tile(elements[0], 6)
    arrays = {
        "one molecule": {"R": positions, "z": elements[0], "F": -positions},
        "padded": {"coords": positions, "charges": elements},
        "end to end": {"R": structures.positions, "Z": structures.elements, "N": structures.sizes},
        "own names": {"geom": positions, "kinds": elements, "forces": -positions},
        "told": {"a": -positions, "b": positions, "c": elements, "d": 2 * elements},
    }[layout] | {"E": np.arange(6.0)[:, None]}
    file = tmp_path / f"data{suffix}"
    if suffix == ".npz":
        np.savez(file, **arrays)
    else:
        with h5py.File(file, "w") as content:
            content.update(arrays)
    names = {}
    if layout == "told":
        names = {"positions": "b", "elements": "c"}
        with pytest.raises(InputError, match=r"say which .* arrays.positions: .*a \(6, 4, 3\)"):
            read(file)
    found = read(file, arrays=names)
    assert_same(found.structures, structures)
    assert found["E"].tolist() == list(range(6))


def test_fractions_of_a_cell_under_the_users_names_split_by_split(written):
    cells, fractions = crystals(4).cells, np.random.default_rng(0).random((4, 2, 3))
    arrays = {"z": [6, 8], "stress_train": cells[:3, :, :2]}
    for split, rows in (("train", slice(3)), ("test", slice(3, 4))):
        arrays |= {f"frac_coords_{split}": fractions[rows], f"{split}_unit_cell": cells[rows]}
    found = written("a.npz", npz(**arrays))
    assert found.structures.positions == pytest.approx((fractions @ cells).reshape(-1, 3))
    assert found.structures.cells == pytest.approx(cells)
    assert (found.official["test"].tolist(), found.keys) == ([3], ["split", "stress"])


def npz(**arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


BOX = 'Lattice="3 0 0 0 3 0 0 0 3"'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xyz", f"3\n\n{WATER}3\n\nO 0 0 0\nH 1 0", "a.xyz: record 2: .* has 1; .* cut short"),
        ("a.xyz", f"2\n\n{WATER}", "record 2: it starts with 'H -0.24 0.93 0'"),
        ("a.xyz", f"3\n\n{WATER}0\n\n", "record 2: it has no atoms"),
        ("a.xyz", f"3\n\n{WATER}2\n\nH 1 1 1\nO 1 1 1.0001\n", "record 2: atoms 1 and 2 coincide"),
        ("a.xyz", f"2\n{BOX}\nH 0 0 0\nH 3 0 0\n", "coincide across the cell's boundary"),
        ("a.xyz", "1\n\nH 0 nan 0\n", "record 1: .* not finite"),
        ("a.xyz", "1\n\nH 0,5 0 0\n", "'0,5' is not a number"),
        ("a.xyz", '1\npbc="T T T"\nH 0 0 0\n', "Lattice has 0 numbers"),
        ("a.xyz", '1\nLattice="1 0 0 2 0 0 0 0 1"\nH 0 0 0\n', "not independent"),
        ("a.xyz", "2\n\nH 0.0000 0.0000 0.0000\nH 0.7000 0.0000 0.1", "ends within the number"),
        ("a.npz", npz(R=np.eye(3)[None], z=[1, 1, 1], cellpar=np.ones((1, 6))), "'cellpar' has"),
        ("a.xyz", "", "holds no structure"),
        ("a.xyz", f"3\n\n{WATER}".encode("utf-16"), "not UTF-8"),
        ("a.xyz.gz", gzip.compress(f"3\n\n{WATER}".encode())[:-9], "cannot be read to its end"),
        ("a.sdf", (2 * SDF)[:-20], "record 2: .* cut short"),
        ("a.sdf", SDF[:120], "record 1: .* cut short"),
        ("a.npz", npz(R=np.array([[1], [1, 2]], object)), "'R' is a pickled array"),
        ("a.npz", npz(R=np.ones((5, 4, 3)), z=[1, 1]), r"\(5, 4, 3\), but 'z' has shape \(2,\)"),
        ("a.npz", npz(R=np.ones((5, 3)), N=[2, 2]), "'N' counts 4 points"),
        ("a.npz", npz(R=np.ones((5, 4, 3)))[:-30], "cut short"),
        ("a.pkl", pickle.dumps([1]), "a pickle, which could run code"),
        ("a.cif", "data_x\nloop_\n_atom_site_label\n", "a.cif"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_bad_file_gets_one_message(written, name, content, message):
    with pytest.raises(InputError, match=message):
        written(name, content)


def test_an_archive_past_the_limit_is_refused(written, monkeypatch):
    monkeypatch.setattr(core_io, "SMALL_WHEN_UNPACKED", 50_000)
    content, zipped, arrays = b"1\n\nH 0 0 0\n" * 90_000, io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.xyz", content)
    np.savez_compressed(arrays, R=np.zeros((9_000, 9, 3)))
    bombs = {
        "a.xyz.gz": gzip.compress(content),
        "a.zip": zipped.getvalue(),
        "a.npz": arrays.getvalue(),
    }
    for name, bomb in bombs.items():
        with pytest.raises(InputError, match="unpacks to more than the limit"):
            written(name, bomb)


def test_a_structure_with_too_many_pairs_is_refused(written):
    with pytest.raises(InputError, match=r"pairs of atoms within .* the limit"):
        written("a.npz", npz(R=np.zeros((1, 20_000, 3)), z=np.ones(20_000, int)))


def test_a_changed_file_is_read_again(written):
    assert [written("a.xyz", f"3\n{n}\n{WATER}")["energy"][0] for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xyz", f'3\n{BOX} Properties=species:S:1:pos:R:3 e=1 pbc="T F T"\n{WATER}' * 2),
        ("a.xyz", RAW_QM9.format(index=1) * 2),
        ("a.sdf", SDF + V3000),
        ("a.off", "OFF\n4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 1 2\n3 0 1 3\n"),
        ("a.txt", "x,y,z\n1,2,3\n4,5,6\n"),
        ("a.npz", npz(R=np.arange(24.0).reshape(2, 4, 3), z=[1, 6, 6, 8], E=[1, 2])),
    ],
    ids=["extended", "raw", "sdf", "off", "points", "npz"],
)
def test_a_mangled_file_is_read_or_refused_but_never_crashes(written, name, content):
    rng, clean = random.Random(0), content.encode() if isinstance(content, str) else content
    pieces = [b"", b"\n", b" ", b'"', b"=", b"-", b"9" * 12, b"1e999", b"\xff", b":", b"0"]
    sound = 0
    for _ in range(120):
        at = rng.randrange(len(clean))
        mangled = clean[:at] + rng.choice(pieces) + clean[at + rng.choice([0, 1, 5, 999]) :]
        with suppress(InputError):
            sound += np.isfinite(written(name, mangled).structures.positions).all()
    assert 0 < sound < 120
