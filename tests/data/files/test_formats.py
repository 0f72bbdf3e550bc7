"""Programs' own formats, and folders and archives that hold several."""

import json
import sys
import zipfile

import ase.io
import laspy
import numpy as np
import pandas as pd
import pytest
import scipy.io
import trimesh
from ase.build import molecule
from pypcd4 import PointCloud

from symsel import InputError, read
from tests.data.files.test_atoms import WATER, assert_same
from tests.data.files.test_fields import array, random, reading
from tests.samples import crystals

CRYSTALS = crystals(4)
ENERGIES = [-1.5, -2.5, -3.5, -4.5]


@pytest.fixture
def text(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content)
        return reading(tmp_path / name)

    return write


def pdb_atom(name, x, element="", location=" ", share=1.0):
    place = f"{x:8.3f}{0:8.3f}{0:8.3f}{share:6.2f}{0:6.2f}"
    return f"ATOM      1 {name:<4}{location}ALA A   1    {place}{element:>12}\n"


PDB = pdb_atom(" N", 0, "N") + pdb_atom(" CA", 1.5, "C")
CELL = "CRYST1{0:9.3f}{0:9.3f}{0:9.3f}  90.00  90.00  90.00 {1:<11}   1\n"


@pytest.mark.parametrize(
    ("content", "elements", "periodic"),
    [
        (CELL.format(1, "P 1") + PDB, [7, 6], False),
        (CELL.format(20, "P 1") + PDB, [7, 6], True),
        (CELL.format(20, "P 21 21 21") + PDB, [7, 6], False),
        (f"MODEL        1\n{PDB}ENDMDL\nMODEL        2\n{PDB}ENDMDL\nEND\n", [7, 6] * 2, False),
        (f"{PDB}END\n{PDB}END\n", [7, 6] * 2, False),
        (pdb_atom("N", 0) + pdb_atom("CA", 1.5) + pdb_atom("CA", 5), [7, 6, 20], False),
        (PDB + "".join(pdb_atom(" O", 3, "O", at, 0.5) for at in "AB"), [7, 6, 8], False),
    ],
    ids=["placeholder", "box", "asymmetric unit", "models", "ends", "names", "alternates"],
)
def test_pdb(text, content, elements, periodic):
    found = text("a.pdb", content).structures
    assert (found.elements.tolist(), found.is_periodic) == (elements, periodic)


def test_mmcif(text):
    tags = ("type_symbol", "Cartn_x", "Cartn_y", "Cartn_z", "pdbx_PDB_model_num")
    header = "data_x\nloop_\n" + "".join(f"_atom_site.{tag}\n" for tag in tags)
    found = text("a.cif", header + "CA 0 0 0 1\nO 1.5 0 0 1\nC 0 0 2 2\n").structures
    assert (found.elements.tolist(), found.sizes.tolist()) == ([20, 8, 6], [2, 1])


def test_a_lammps_dump_keeps_its_types_its_units_and_its_columns(text):
    box = "ITEM: BOX BOUNDS xy xz yz pp pp ff\n0 5 1\n0 4 0\n0 4 0\n"
    atoms = "ITEM: ATOMS id type xs ys zs vx vy vz c_pe\n2 2 0 0.5 0 4 5 6 -2\n1 1 0 0 0 1 2 3 -1\n"
    found = text("dump.melt", f"ITEM: TIMESTEP\n50\nITEM: NUMBER OF ATOMS\n2\n{box}{atoms}")
    assert found.structures.elements.tolist() == [129, 130]
    assert found.structures.positions[1].tolist() == [0.5, 2, 0]
    assert found.structures.cells[0].tolist() == [[4, 0, 0], [1, 4, 0], [0, 0, 0]]
    assert array(found, "velocities", per_point=True).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert array(found, "c_pe", per_point=True).tolist() == [-1, -2]


@pytest.mark.parametrize(("masses", "elements"), [(True, {1, 8}), (False, {129, 130})])
def test_lammps_data_has_elements_only_by_its_masses(tmp_path, masses, elements):
    ase.io.write(tmp_path / "a.data", molecule("H2O", vacuum=3), "lammps-data", masses=masses)
    assert reading(tmp_path / "a.data").structures.present == elements


def test_cp2k_forces_are_matched_by_step(tmp_path):
    for part, steps in (("pos", (0, 5, 10)), ("frc", (0, 10))):
        frames = (f"3\n i = {n}, E = -1.{n}\n" + WATER.replace("0.96", f"1.{n}") for n in steps)
        (tmp_path / f"w-{part}-1.xyz").write_text("".join(frames))
    forces = array(reading(tmp_path), "forces", per_point=True)
    assert forces[1::3, 0] == pytest.approx([1.0, np.nan, 1.1], nan_ok=True)


def test_a_deepmd_system(tmp_path):
    (tmp_path / "type.raw").write_text("1 0 0\n")
    (tmp_path / "type_map.raw").write_text("H\nO\n")
    for number in (0, 1):
        (folder := tmp_path / f"set.00{number}").mkdir()
        arrays = {"coord": random(3, 9), "force": -random(3, 9), "energy": np.full(3, number)}
        for name, values in (arrays | {"box": np.tile(9 * np.eye(3).ravel(), (3, 1))}).items():
            np.save(folder / name, values)
    found = read(tmp_path)
    assert found.structures.elements.tolist() == [8, 1, 1] * 6
    assert found.structures.cells == pytest.approx(np.tile(9 * np.eye(3), (6, 1, 1)))
    assert found["energy"].tolist() == [0, 0, 0, 1, 1, 1]
    assert found.labels[found.target("force")] == pytest.approx(-found.structures.positions)


def test_an_mlip_configuration(text):
    atoms = "AtomData: id type cartes_x cartes_y cartes_z fx fy fz\n1 0 0 0 0 1 2 3\n"
    rest = "Energy\n-3.5\nPlusStress: xx yy zz xy xz yz\n1 2 3 6 5 4\nFeature by VASP\nEND_CFG\n"
    found = text("a.cfg", f"BEGIN_CFG\nSize\n1\nSupercell\n3 0 0\n0 3 0\n0 0 3\n{atoms}{rest}")
    assert found.columns["energy"].tolist() == [-3.5]
    assert array(found, "forces", per_point=True).tolist() == [[1, 2, 3]]
    assert array(found, "PlusStress", per_point=False).tolist() == [[1, 2, 3, 4, 5, 6]]


def as_pymatgen(atoms):
    sites = [{"species": [{"element": a.symbol, "occu": 1}], "xyz": [*a.position]} for a in atoms]
    return {"lattice": {"matrix": atoms.cell.array.tolist()}, "sites": sites}


@pytest.mark.parametrize("orient", ["records", "split", "columns", "index"])
def test_pymatgen_structures_in_a_json_table(tmp_path, orient):
    table = pd.DataFrame({"structure": map(as_pymatgen, CRYSTALS.to_atoms()), "e": ENERGIES})
    table.to_json(tmp_path / "a.json.gz", orient=orient)
    found = read(tmp_path / "a.json.gz")
    assert_same(found.structures, CRYSTALS)
    assert found["e"].tolist() == ENERGIES


@pytest.mark.parametrize("count", [1, 4])
def test_ases_own_json(tmp_path, count):
    ase.io.write(tmp_path / "a.json", CRYSTALS.to_atoms()[:count])
    assert_same(read(tmp_path / "a.json").structures, CRYSTALS.select(np.arange(count)))


def test_a_column_of_cif_text(tmp_path):
    cifs = []
    for atoms in CRYSTALS.to_atoms():
        ase.io.write(tmp_path / "one.cif", atoms)
        cifs.append((tmp_path / "one.cif").read_text())
    pd.DataFrame({"cif": cifs, "e": ENERGIES}).to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    found = read(tmp_path / "a.csv")
    assert found.structures.elements.tolist() == CRYSTALS.elements.tolist()
    assert (found.keys, found["e"].tolist()) == (["e"], ENERGIES)


def test_mol2(text):
    atoms = "@<TRIPOS>ATOM\n1 CA 0 0 0 C.3 1 X 0.25\n2 CL1 1.8 0 0 Cl 1 X -0.25\n"
    found = text("a.mol2", f"@<TRIPOS>MOLECULE\nm\n2 0\nSMALL\nUSER_CHARGES\n\n{atoms}" * 2)
    assert found.structures.elements.tolist() == [6, 17] * 2
    assert array(found, "charges", per_point=True).tolist() == [0.25, -0.25] * 2


def flat_sdf(symbols, points):
    rows = (f"{x:10.4f}{y:10.4f}{0:10.4f} {s}\n" for s, (x, y) in zip(symbols, points, strict=True))
    return f"m\n\n\n{len(symbols):3}  0  0  0  0  0  0  0  0  0999 V2000\n{''.join(rows)}M  END\n"


@pytest.mark.parametrize(
    ("symbols", "points"),
    [
        ("CCCN", [(0, 0), (0.866, 0.5), (1.732, 0), (2.598, 0.5)]),
        ("CHHHH", [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)]),
        ("COHH", [(0, 0), (1.5, 0), (-0.75, 1.3), (-0.75, -1.3)]),
    ],
)
def test_a_drawing_is_refused_though_its_header_is_silent(text, symbols, points):
    with pytest.raises(InputError, match="flat drawing"):
        text("a.sdf", flat_sdf(symbols, points))


@pytest.mark.parametrize("name", ["C6H6", "H2CO", "C2H2", "BF3", "C4H4S", "NCCN", "C2F4"])
def test_a_flat_molecule_is_no_drawing(text, name):
    atoms = molecule(name)
    flat = atoms.positions @ np.linalg.svd(atoms.positions)[2][:2].T
    assert text("a.sdf", flat_sdf(atoms.symbols, flat)).structures.sizes == [len(atoms)]


def test_matlab_arrays(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"R": random(4, 3, 3), "Z": [8, 1, 1], "T": ENERGIES})
    found = read(tmp_path / "a.mat")
    assert (found.structures.elements.tolist(), found["T"].tolist()) == ([8, 1, 1] * 4, ENERGIES)


@pytest.mark.parametrize("suffix", ["las", "laz", "pcd", "ply", "csv", "txt"])
def test_scans_with_a_label_on_each_point(tmp_path, suffix):
    points, labels, file = random(9, 3).round(2), np.arange(9) % 3, tmp_path / f"a.{suffix}"
    table = pd.DataFrame({"classification": labels} | dict(zip("xyz", points.T, strict=True)))
    if suffix in ("las", "laz"):
        scan = laspy.create()
        scan.xyz, scan.classification = points, labels
        scan.write(file)
    elif suffix == "pcd":
        PointCloud.from_points(table.to_numpy(), list(table), [np.float64] * 4).save(file)
    elif suffix == "ply":
        fields = "".join(f"property double {name}\n" for name in table)
        rows = table.to_csv(sep=" ", header=False, index=False)
        file.write_text(f"ply\nformat ascii 1.0\nelement vertex 9\n{fields}end_header\n{rows}")
    else:
        table.to_csv(file, sep="," if suffix == "csv" else "\t")
    found = reading(file)
    assert found.structures.positions == pytest.approx(points)
    assert array(found, "classification", per_point=True).tolist() == labels.tolist()


def test_an_index_with_no_header_is_not_x(tmp_path):
    pd.DataFrame(random(9, 3)).to_csv(tmp_path / "a.csv", header=False)
    assert reading(tmp_path / "a.csv").structures.positions == pytest.approx(random(9, 3))


@pytest.mark.parametrize("index", [False, True])
def test_pandas_default_header_is_no_point(tmp_path, index):
    pd.DataFrame(random(9, 3)).to_csv(tmp_path / "a.csv", index=index)
    assert reading(tmp_path / "a.csv").structures.positions == pytest.approx(random(9, 3))


def test_a_table_of_the_atoms_of_many_molecules(text):
    rows = "a,O,0,0,0,1\nb,F,0,0,0,2\na,H,1,0,0,1\nb,H,0,1,0,2\n"
    found = text("a.csv", "molecule_name,atom,x,y,z,e\n" + rows)
    assert found.structures.elements.tolist() == [8, 1, 9, 1]
    assert (found.structures.ids.tolist(), found.columns["e"].tolist()) == (["a", "b"], [1, 2])


def test_points_from_a_mesh_have_its_normals(tmp_path):
    trimesh.creation.box([2, 2, 2]).export(tmp_path / "a.stl")
    found = reading(tmp_path / "a.stl", points=50)
    heights = (array(found, "normals", per_point=True) * found.structures.positions).sum(axis=1)
    assert heights == pytest.approx(1)


@pytest.mark.parametrize("where", ["data", "data.zip"])
def test_what_a_folder_or_an_archive_skips_is_named(tmp_path, where):
    (folder := tmp_path / "data").mkdir()
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for name in ("a.xyz", "b.unknown", "README.md"):
            (folder / name).write_text(f"3\n1\n{WATER}")
            archive.write(folder / name, name)
    assert f"Not read as structures: 1 file in {where} (b.unknown)." in read(tmp_path / where).notes


def test_a_missing_extra_is_named(text, monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(InputError, match=r"LAS files need laspy; run: pip install 'symsel\[scans"):
        text("a.las", "")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.parquet", "", "save it as CSV"),
        ("a.what", "1 2", "reads '.what' files; convert it"),
        ("a.json", json.dumps({"a": 1}), "no structure in a form that symsel reads"),
        ("w-frc-1.xyz", f"3\n\n{WATER}", "CP2K's forces"),
        ("a.xyz", '1\noccupancy="_JSON {\\"0\\": {\\"K\\": 0.5}}"\nK 0 0 0\n', "partly occupied"),
        ("a.pdb", CELL.format(9, "P 1") + pdb_atom(" O", 0, "O", share=0.5), "partly occupied"),
        ("a.pdb", PDB[:-40], "cut short"),
        ("a.dump", "ITEM: NUMBER OF ATOMS\n2\nITEM: ATOMS x y z\n0 0 0\n", "cut short"),
        ("a.csv", "x,y,z\nm,m,m\n1,2,3\n#DIV/0!,2,3\n", "'#DIV/0!' is not a number"),
        ("a.cfg", "BEGIN_CFG\nSize\n1\n", "cut short"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_refusal_names_the_cause(text, name, content, message):
    with pytest.raises(InputError, match=message):
        text(name, content)


def test_a_lattice_of_zeros_is_no_cell(text):
    assert not text("a.xyz", f'3\nLattice="{"0 " * 9}"\n{WATER}').structures.is_periodic
