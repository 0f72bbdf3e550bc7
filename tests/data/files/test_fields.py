"""Keys that are per point or several numbers, their units, and what points are called."""

import ase.io
import h5py
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io.extxyz import key_val_dict_to_str

from symsel import InputError, read
from symsel.core.structures import FIRST_TYPE
from symsel.data.files.comment_line import keys_in
from symsel.data.files.formats import ReadOptions
from symsel.data.files.other_atoms import record_of
from symsel.data.files.reading import read_files
from symsel.data.files.sources import find_files
from symsel.data.targets import TargetOptions

WATER = "O 0 0 0\nH 0.96 0 0\nH -0.24 0.93 0\n"


def reading(file, *, all_points=False, **options):
    return read_files(find_files(file), ReadOptions(**options), all_points=all_points)


def array(found, name, *, per_point):
    (values,) = (v for f, v in found.arrays.items() if (f.name, f.per_point) == (name, per_point))
    return values


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


@pytest.fixture
def xyz(tmp_path):
    def write(text, **options):
        (tmp_path / "a.xyz").write_text(text)
        return reading(tmp_path / "a.xyz", **options)

    return write


@pytest.fixture
def npz(tmp_path):
    def write(options=None, **arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return reading(tmp_path / "a.npz", **options or {})

    return write


@pytest.mark.parametrize("name", ["a.xyz", "a.traj"])
def test_arrays_that_ase_writes_are_read_back_with_gaps_as_nan(tmp_path, name):
    frames = [Atoms(f"H{size}", random(size, 3)) for size in (2, 3, 4)]
    for atoms in frames:
        atoms.info |= {"mu": atoms.positions[0], "alpha": random(3, 3, seed=len(atoms))}
        atoms.set_velocities(2 * atoms.positions)
    for atoms in frames[::2]:
        atoms.calc = SinglePointCalculator(atoms, forces=-atoms.positions)
    ase.io.write(tmp_path / name, frames)
    found = reading(tmp_path / name)
    forces = -found.structures.positions
    forces[2:5] = np.nan
    assert array(found, "forces", per_point=True) == pytest.approx(forces, nan_ok=True)
    assert array(found, "mu", per_point=False)[1] == pytest.approx(frames[1].positions[0])
    assert array(found, "alpha", per_point=False)[2] == pytest.approx(frames[2].info["alpha"])
    velocities = array(found, "velocities", per_point=True)
    assert velocities == pytest.approx(2 * found.structures.positions, abs=1e-7)


def test_a_key_whose_shape_changes_is_a_misfit(xyz):
    found = xyz(f'3\nmu="1 2 3"\n{WATER}3\nmu="1 2"\n{WATER}')
    assert found.misfits == {"mu": "has shape (2,) in some structures and (3,) in others"}


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ('e=1 "free e"=2', {"e": "1", "free e": "2"}),
        ("id=007 smiles=F n=1_2", {"id": "007", "smiles": "F", "n": "1_2"}),
        (
            r"s=[NH3+]C/C=C\C[C@H](O)F atom=O3' e=1",
            {"s": r"[NH3+]C/C=C\C[C@H](O)F", "atom": "O3'", "e": "1"},
        ),
        ("a='x y' b={1 2} c=[[1, 2], [3, 4]]", {"a": "x y", "b": "1 2", "c": "[[1, 2], [3, 4]]"}),
        ('a="" b= c=1 flag', {"a": "", "b": "", "c": "1"}),
    ],
)
def test_the_key_value_line(line, keys):
    assert keys_in(line) == keys


def test_text_that_ase_quotes_comes_back_as_it_was():
    info = {"a b": 'say "x=1" {now}', "path": "it's [here]", "w0w": "{0} w1w"}
    assert keys_in(key_val_dict_to_str(info)) == info


def test_spellings_are_one_key_unless_a_record_has_both(xyz):
    found = xyz(f"3\nenergy=1 H=1 h=2\n{WATER}3\nEnergy=2 H=3 h=4\n{WATER}")
    columns = {key: values.tolist() for key, values in found.columns.items()}
    assert columns == {"energy": ["1", "2"], "H": ["1", "3"], "h": ["2", "4"]}


def test_mixed_units_are_refused(xyz):
    with pytest.raises(InputError, match="'e' is in Ha for some structures and in eV for others"):
        xyz(f"3\ne=1 e_unit=eV\n{WATER}3\ne=2 e_unit=Ha\n{WATER}")


def test_comments_before_and_between_records(xyz):
    assert xyz(f"made by hand\n3\n1\n{WATER}# next\n3\n2\n{WATER}").structures.present == {1, 8}


@pytest.mark.parametrize("layout", ["padded", "sizes", "end to end", "ptr", "batch"])
def test_per_point_arrays_follow_their_points(npz, layout):
    sizes = np.array([2, 5, 4, 3])
    real = np.arange(5) < sizes[:, None]
    positions = random(4, 5, 3) * real[..., None]
    arrays = {"R": positions, "z": 6 * real[..., None], "w": 2 * positions, "q": positions[..., :1]}
    if layout not in ("padded", "sizes"):
        arrays = {name: values[real] for name, values in arrays.items()}
    arrays |= {
        "padded": {},
        "sizes": {"n_atoms": sizes[:, None]},
        "end to end": {"how_many": sizes},
        "ptr": {"ptr": [0, *sizes.cumsum()]},
        "batch": {"batch": np.arange(4).repeat(sizes)},
    }[layout]
    found = npz(**arrays, mu=random(4, 3))
    assert found.structures.sizes.tolist() == sizes.tolist()
    assert array(found, "w", per_point=True) == pytest.approx(2 * positions[real])
    assert array(found, "q", per_point=True) == pytest.approx(positions[real][:, 0])
    assert array(found, "mu", per_point=False) == pytest.approx(random(4, 3))


@pytest.mark.parametrize(
    ("name", "shape", "per_point", "stored"),
    [
        ("forces", (7, 3, 3), True, (21, 3)),
        ("charges", (7, 3), True, (21,)),
        ("masses", (3,), True, (21,)),
        ("dipole", (7, 3), False, (7, 3)),
        ("mine", (7, 3, 3), False, (7, 3, 3)),
        ("mine", (7, 3, 5), True, (21, 5)),
    ],
)
def test_with_three_atoms_the_name_says_what_is_per_point(npz, name, shape, per_point, stored):
    found = npz(R=random(7, 3, 3), z=[8, 1, 1], **{name: random(*shape)})
    assert array(found, name, per_point=per_point).shape == stored


@pytest.mark.parametrize("all_points", [False, True])
def test_labels_follow_the_points_of_a_cloud_that_is_cut_down(tmp_path, all_points):
    points = random(2, 40, 3)
    np.savez(tmp_path / "a.npz", points=points, part=(points[..., 0] > 0).astype(int))
    found = reading(tmp_path / "a.npz", points=16, all_points=all_points)
    assert found.structures.sizes.tolist() == [40 if all_points else 16] * 2
    assert (array(found, "part", per_point=True) == (found.structures.positions[:, 0] > 0)).all()


def test_hdf5_with_subgroups_and_units(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["numbers"] = [8, 1, 1, 1]
        for number in (1, 2):
            file[f"m{number}/geometry/positions"] = random(5, 4, 3, seed=number)
            file[f"m{number}/dft/gradient"] = random(5, 4, 3)
            file[f"m{number}/dft/energy"] = np.full((5, 1), number * 1.5)
            file[f"m{number}/dft/energy"].attrs["units"] = "hartree"
    found = read(tmp_path / "a.h5")
    assert found.structures.elements.tolist() == [8, 1, 1, 1] * 10
    assert found["energy"].tolist() == [1.5] * 5 + [3] * 5
    assert found.target("energy").unit == "hartree"
    assert found.target("gradient").per_point


@pytest.mark.parametrize("name", ["z", "types", "species"])
@pytest.mark.parametrize("types", [[0, 1, 2, 2], [2, 2, 1, 0], [0, 0, 0, 0]])
def test_indices_of_types_are_no_elements_and_no_padding(npz, name, types):
    found = npz(R=random(6, 4, 3), **{name: np.tile(types, (6, 1))})
    assert (found.structures.elements - FIRST_TYPE).tolist() == types * 6


@pytest.mark.parametrize(
    ("indices", "types"),
    [([0, 1, 1], ["Cu", "O"]), ([1, 2, 2], ["Cu", "O"]), ([7, 3, 3], {7: "Cu", 3: "O"})],
)
@pytest.mark.parametrize("name", ["types", "z"])
def test_types_are_given_their_elements(npz, indices, types, name):
    found = npz({"types": types}, R=random(2, 3, 3), **{name: indices})
    assert found.structures.elements.tolist() == [29, 8, 8] * 2


def test_a_list_of_types_that_could_start_at_0_or_1_is_refused(npz):
    with pytest.raises(InputError, match="give each with its number"):
        npz({"types": ["Cu", "O", "H"]}, R=random(2, 3, 3), types=[1, 2, 2])


@pytest.mark.parametrize("charges", [[1, -1, 1, -1], [1.0, 1.0, -1.0, 1.0], [0, 1, 0, 1]])
def test_charges_are_no_elements(npz, charges):
    found = npz(R=random(6, 4, 3), charges=np.tile(charges, (6, 1)))
    assert array(found, "charges", per_point=True).tolist() == charges * 6


def test_zeros_among_atomic_numbers_are_padding_wherever_they_lie(npz):
    assert npz(R=random(2, 3, 3), Z=[[8, 1, 1], [9, 1, 0]]).structures.sizes.tolist() == [3, 2]


def test_nuclear_charges_with_no_padding_are_elements(npz):
    assert npz(R=random(2, 4, 3), charges=[[6, 1, 1, 8]] * 2).structures.present == {1, 6, 8}


def test_a_label_is_the_same_type_in_any_file_and_types_may_coincide(xyz):
    head, tail = xyz("2\n\nhead 0 0 0\ntail 0 0 0\n").structures.elements
    assert FIRST_TYPE <= head != tail
    assert xyz("1\n\ntail 0 0 0\n").structures.elements.tolist() == [tail]


def test_labels_that_want_one_number_never_merge(xyz):
    assert len(xyz("2\n\nhip 0 0 0\nknee 0 0 1\n").structures.present) == 2
    apart = "1\n\nhip 0 0 0\n1\n\nknee 0 0 1\n"
    with pytest.raises(InputError, match=r"add to types: \{hip: 0, knee: 1\}"):
        xyz(apart)
    assert xyz(apart, types={"hip": 0, "knee": 1}).structures.elements.tolist() == [128, 129]


def test_types_survive_a_trip_through_ase(npz, tmp_path):
    structures = npz(R=random(1, 4, 3), types=[0, 5, 5, 1]).structures
    ase.io.write(tmp_path / "b.xyz", structures.to_atoms())
    assert reading(tmp_path / "b.xyz").structures.elements.tolist() == structures.elements.tolist()
    assert record_of(structures.to_atoms()[0]).labels == ["type 0", "type 5", "type 5", "type 1"]


def test_atom_names_are_told_from_symbols_by_their_bonds(xyz):
    text = "6\n\nN 0 0 0\nCA 1.46 0 0\nCB 2 1.4 0\nHG2 3 1.4 0\nOW 9 0 0\nCA 11.4 0 0\n"
    assert xyz(text).structures.elements.tolist() == [7, 6, 6, 1, 8, 20]


def test_a_trace_of_ca_alone_needs_the_users_word(xyz):
    trace = "2\n\nCA 0 0 0\nCA 3.8 0 0\n"
    with pytest.raises(InputError, match="carbon or calcium"):
        xyz(trace)
    assert xyz(trace, types={"CA": "C"}).structures.present == {6}


def frames_with(tmp_path, *comments, column=""):
    properties = "Properties=species:S:1:pos:R:3" + (column and f":{column}:R:1")
    atoms = WATER.replace("\n", " 0.5\n") if column else WATER
    (tmp_path / "a.xyz").write_text("".join(f"3\n{properties} {c}\n{atoms}" for c in comments))
    return read(tmp_path / "a.xyz")


def test_charges_finds_the_column_that_ase_writes_for_them(tmp_path):
    field, values = frames_with(tmp_path, "", column="charge").field(TargetOptions(name="charges"))
    assert (field.name, values.tolist()) == ("charges", [0.5] * 3)


@pytest.mark.parametrize(("key", "of_points"), [("charge", "charges"), ("e", "e_per_point")])
def test_a_key_of_both_structures_and_points_is_two_keys(tmp_path, key, of_points):
    data = frames_with(tmp_path, f"{key}=2", column=key)
    assert (data[key].tolist(), data[of_points].tolist()) == ([2], [0.5] * 3)


def test_a_stress_may_have_six_numbers_or_nine(tmp_path):
    data = frames_with(tmp_path, 'stress="1 2 3 4 5 6"', 'stress="1 6 5 6 2 4 5 4 3"')
    assert data["stress"].tolist() == [[1, 6, 5, 6, 2, 4, 5, 4, 3]] * 2


def test_a_lone_nan_is_a_missing_vector(tmp_path):
    data = frames_with(tmp_path, "dipole=nan", 'dipole="1 2 3"')
    np.testing.assert_array_equal(data["dipole"], [[np.nan] * 3, [1, 2, 3]])


def test_a_stray_word_among_vectors_is_named(tmp_path):
    data = frames_with(tmp_path, *['dipole="1 2 3"'] * 5, "dipole=failed")
    with pytest.raises(InputError, match="'dipole' is 'failed' in structure 6"):
        data.field(TargetOptions(name="dipole", type="vector"))


def test_text_on_the_points_of_ases_atoms_is_kept():
    atoms = Atoms("H2", random(2, 3))
    atoms.arrays["site"] = np.array(["core", "edge"], dtype=object)
    assert record_of(atoms).point_keys["site"].tolist() == ["core", "edge"]


def test_charge_and_charges_on_the_points_of_different_files_are_one_key(tmp_path):
    frames_with(tmp_path, "", column="charge")
    np.savez(tmp_path / "b.npz", positions=random(1, 2, 3), numbers=[1, 8], charges=[[0.1, 0.2]])
    data = read([tmp_path / "a.xyz", tmp_path / "b.npz"])
    assert data["charges"].tolist() == [0.5, 0.5, 0.5, 0.1, 0.2]


@pytest.mark.parametrize(
    ("comment", "column", "message"),
    [("e=1 e=2", "", "gives 'e' two different values"), ("", "pos", "repeats a name")],
)
def test_a_repeated_name_in_a_record_is_refused(tmp_path, comment, column, message):
    with pytest.raises(InputError, match=message):
        frames_with(tmp_path, comment, column=column)


def test_columns_that_properties_does_not_declare_get_a_note(xyz):
    found = xyz("1\nProperties=species:S:1:pos:R:3:q:R:1\nH 0 0 0 1 2\n")
    assert "more columns than Properties declares" in found.notes[0]
