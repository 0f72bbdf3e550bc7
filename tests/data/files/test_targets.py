import ase.io
import numpy as np
import pytest
from ase import Atoms

from symsel import InputError, read
from symsel.data.files.dataset import Files
from symsel.execution.plan import expand
from symsel.spec.loading import spec_from
from tests.samples import ELEMENTS, gyration, labelled_frames, molecules

STRUCTURES = molecules(60, sizes=(3, 14))
NAMES = [f"Mol_{number}" for number in range(60)]
GAPS = 1000 * gyration(STRUCTURES)
ENERGIES = STRUCTURES.composition(ELEMENTS) @ [-13.6, -1029.9, -2042.6] + gyration(STRUCTURES)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(file="a.xyz", extra=(), **keys):
    ase.io.write(file, [*extra, *labelled_frames(STRUCTURES, **keys)])


def dataset(**options):
    return spec_from({"dataset": {"path": "a.xyz"} | options}).dataset


def problem(**options):
    [only] = dataset(**options).problems().values()
    return only


def test_a_targets_kind_is_found_out_unless_the_spec_states_it():
    write(total=ENERGIES, gap=GAPS, kind=["Acid", "base", "acid"] * 20, code=[3, 7] * 30)
    assert problem(targets="total").target.extensive
    assert not problem(targets="GAP").target.extensive
    assert problem(targets="kind").target.classes == ("Acid", "base")
    assert problem(targets="code").target.classes == ()
    assert "add 'type: class'" in " ".join(dataset(targets="code").notes())
    assert problem(targets={"code": {"task": "classification"}}).target.classes == ("3", "7")
    for form in ([{"gap": {"unit": "eV", "extensive": True}}], [{"name": "gap", "unit": "eV"}]):
        target = problem(targets=form).target
        assert (target.unit, target.extensive) == ("eV", "gap" in form[0])


def test_isolated_atoms_feed_the_baseline_and_are_not_scored():
    lone = Atoms("F", info={"config_type": "IsolatedAtom", "total": -2713.5})
    write(extra=[lone], total=ENERGIES)
    found = problem(targets="total")
    assert found.isolated == {9: -2713.5}
    assert sum(map(len, found.structures.values())) == 60


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "a.xyz: record 8: 'gap' is missing; .* keys gap and other"),
        (np.inf, "a.xyz: record 8: 'gap' is 'inf', not a finite number"),
        ("failed", "a.xyz: record 8: 'gap' is 'failed', not a finite number"),
    ],
)
def test_a_gap_in_a_target_is_named_or_skipped(value, message):
    frames = labelled_frames(STRUCTURES, gap=GAPS, other=GAPS)
    frames[7].info = {"other": 1} | ({} if value is None else {"gap": value})
    ase.io.write("a.xyz", frames)
    with pytest.raises(InputError, match=message):
        problem(targets="gap")
    assert sum(map(len, problem(targets="gap", skip_unlabelled=True).labels.values())) == 59


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "targets: is required; the data has the keys gap, same"),
        ({"targets": "gapp"}, "did you mean 'gap'. The data has the keys gap, same"),
        ({"targets": "same"}, "'same' is 2 in every training example.* other keys are gap"),
        ({"targets": "name"}, "too many for classes"),
        ({"targets": "gap", "split": {"train": 500}}, "asks for 512 examples, but there are 60"),
        ({"targets": "gap", "split": {"by": "same"}}, "makes 1 group"),
        ({"targets": "gap", "split": {"by": "nope"}}, "no key 'nope'; it has gap"),
        ({"targets": "gap", "split": {"given": "name"}}, "record 1: 'Mol_0' is not train, val"),
        ({"path": "b.xyz"}, "b.xyz does not exist"),
        ({"path": {"train": "a.xyz", "test": "*.xyz"}}, "given for both train and test"),
    ],
)
def test_a_spec_that_the_data_cannot_serve(options, message):
    write(gap=GAPS, same=[2] * 60, name=NAMES, dipole=np.column_stack([GAPS] * 3))
    with pytest.raises(InputError, match=message):
        problem(**options)


def test_splits_by_file_and_by_key_agree():
    parts = ["train"] * 40 + ["valid"] * 8 + ["test"] * 12
    write(gap=GAPS, name=NAMES, part=parts)
    frames = ase.io.read("a.xyz", ":")
    for part in set(parts):
        ase.io.write(f"w_{part}.extxyz", [atoms for atoms in frames if atoms.info["part"] == part])
    routes = (
        {"split": {"given": "part"}},
        {"path": "w_*.extxyz"},
        {"path": {part: f"w_{part}.extxyz" for part in set(parts)}},
    )
    for route in routes:
        found = problem(targets="gap", **route).structures
        assert (set(found["val"].ids), set(found["test"].ids)) == ({*NAMES[40:48]}, {*NAMES[48:]})


def test_an_element_seen_only_in_test_is_remarked_on():
    write(gap=GAPS)
    ase.io.write("t.xyz", [Atoms(name, [[0, 0, 0]], info={"gap": 1}) for name in ("Br", "H")])
    notes = dataset(path={"train": "a.xyz", "test": "t.xyz"}).notes()
    assert any(note.startswith("No training structure has Br") for note in notes)


def sheet(separator=",", number=repr, names=NAMES):
    rows = [(name, number(gap), "x") for name, gap in zip(names, GAPS.tolist(), strict=True)]
    return "".join(separator.join(row) + "\n" for row in [("mol", "gap", "note"), *rows[::-1]])


def with_comma(value):
    return repr(value).replace(".", ",")


SHEETS = {
    "clean": sheet(),
    "windows": "\ufeff" + sheet().replace("\n", "\r\n"),
    "european": sheet(";", with_comma),
    "quoted commas": sheet(",", lambda value: f'"{with_comma(value)}"'),
    "thousands": sheet("\t", lambda value: f"{value:,}"),
    "capitals": sheet().upper(),
    "spaces": sheet(" , "),
    "empty rows": sheet().replace("\n", "\n,,\n\n"),
    "title": "Band gaps, May\n\n" + sheet(),
    "padded title": "sep=;\nBand gaps;;\n" + sheet(";") + "Total;;\n",
    "more rows": sheet() + "other,1,x\n",
    "quoted semicolons": sheet().replace(",x", ',"InChI=1S/Na;/q;+1"'),
    "bare semicolons": sheet().replace(",x", ",a;b"),
    "a comma in the title": "Gaps, May\n" + sheet(";", with_comma),
    "a cell of two lines": sheet().replace(",x", ',"a;\nb"'),
    "row order": "gap\n" + "\n".join(map(repr, GAPS.tolist())),
    "row order, decimal commas": "gap\n" + "\n".join(map(with_comma, GAPS.tolist())),
    "row order, by pandas": ",smiles,gap\n"
    + "".join(f"{row},{'C' * (row + 1)},{gap}\n" for row, gap in enumerate(GAPS.tolist())),
    "from zero": sheet(names=list(map(str, range(60)))),
    "from one": sheet(names=[f"{number:03}" for number in range(1, 61)]),
}


@pytest.mark.parametrize("form", SHEETS)
def test_a_table_as_people_save_it(tmp_path, form):
    write(name=NAMES)
    (tmp_path / "a.csv").write_text(SHEETS[form], newline="")
    assert read("a.xyz")["gap"].tolist() == GAPS.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (sheet("\t", lambda value: f"{value + 1000:,.0f}"), "for decimals or for thousands"),
        (sheet() + "Mol_3,5,x\n", "lines 58 and 62 both describe 'mol_3'"),
        (sheet().replace("Mol_7,", "Mol_77,"), r"record 8 \(Mol_7, which has no row in .*t.csv"),
        (sheet().replace(repr(GAPS[7].item()), "n/a"), "t.csv: line 54: 'gap' is missing"),
        (sheet(",", with_comma), "header"),
        (sheet().replace("Mol_", "x"), "no column .* which are called Mol_0, Mol_1"),
        ("Gaps\n\ngap\nn/a\n" + "1.5\n" * 59, "t.csv: line 4: 'gap' is missing"),
        ("gap\n" + "1.5\n" * 58, "58 rows for 60 structures"),
    ],
    ids=range(8),
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    write(name=NAMES)
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        problem(labels="t.csv", targets="gap")


def test_a_row_counter_is_not_taken_for_the_names_of_numbered_files(tmp_path):
    for number, atoms in enumerate(STRUCTURES.to_atoms()[:9], start=1):
        ase.io.write(f"{number}.xyz", atoms, format="xyz")
    for suffix in (".xyz", ""):
        rows = (f"{row},{10 - row}{suffix},{10.5 - row}" for row in range(1, 10))
        (tmp_path / f"t{suffix}.csv").write_text("\n".join(["No,file,y", *rows]))
    expected = [number + 0.5 for number in range(1, 10)]
    assert read("*.xyz", labels="t.xyz.csv")["y"].tolist() == expected
    with pytest.raises(InputError, match="'No' and 'file' could each name the structures"):
        read("*.xyz", labels="t.csv")
    assert read("*.xyz", labels="t.csv", id="file")["y"].tolist() == expected


def write_numbered(count=12):
    for number, atoms in enumerate(STRUCTURES.to_atoms()[:count]):
        ase.io.write(f"{number}.xyz", atoms, format="xyz")


@pytest.mark.parametrize("heading", ["", "Unnamed: 0"])
@pytest.mark.parametrize("known", [11, 3])
def test_a_row_index_never_beats_the_ids_though_they_lack_some_rows(tmp_path, heading, known):
    write_numbered()
    ids = [*range(50, 60), *range(known)]
    rows = (f"{row},{number},{number + 0.5}" for row, number in enumerate(ids))
    (tmp_path / "t.csv").write_text("\n".join([f"{heading},id,y", *rows]))
    expected = [number + 0.5 if number < known else np.nan for number in range(12)]
    np.testing.assert_array_equal(read("*.xyz", labels="t.csv")["y"], expected)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("index,compound,y", "{0},{1},1.5", "'index' and 'compound' could each name"),
        (",name,y", "{0},mol{1},1.5", "no column of"),
        ("no,y", "{1},1.5", "could name the structures or count them"),
        ("y", "{0}.5", "row_order: true"),
    ],
)
def test_a_table_with_two_readings_is_refused(tmp_path, header, row, message):
    write_numbered()
    rows = (row.format(number, number + 1) for number in range(12))
    (tmp_path / "t.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(InputError, match=message):
        read("*.xyz", labels="t.csv")


def test_a_row_index_is_the_id_if_the_spec_says_so(tmp_path):
    write_numbered()
    rows = (f"{row},mol{row},{row + 0.5}" for row in reversed(range(12)))
    (tmp_path / "t.csv").write_text("\n".join(["Unnamed: 0,name,y", *rows]))
    assert read("*.xyz", labels="t.csv", id="Unnamed: 0")["y"].tolist() == [*np.arange(12) + 0.5]


def test_row_order_can_be_stated_for_a_table_with_other_names(tmp_path):
    write(name=NAMES)
    (tmp_path / "t.csv").write_text(sheet().replace("Mol_", "x"))
    assert read("a.xyz", labels="t.csv", row_order=True)["gap"].tolist() == GAPS[::-1].tolist()


@pytest.mark.parametrize("row", ["{0}.xyz,{1}", "{0},{1}", "{0};{1}"])
@pytest.mark.parametrize("labels", [np.arange(12) / -4, np.arange(12) % 2])
def test_a_table_with_no_header_loses_no_row(tmp_path, row, labels):
    write_numbered()
    rows = [row.format(*pair) for pair in enumerate(labels.tolist())]
    (tmp_path / "t.csv").write_text("\n".join(rows[::-1]))
    assert read("*.xyz", labels="t.csv")["target"].tolist() == labels.tolist()


def test_a_lone_column_with_no_header_is_in_row_order(tmp_path):
    write()
    (tmp_path / "a.csv").write_text("\n".join(map(repr, GAPS.tolist())))
    assert read("a.xyz")["target"].tolist() == GAPS.tolist()


def test_a_condition_that_varies_is_named_as_an_unseen_input():
    write(gap=GAPS, temperature=[300, 600] * 30, spin=[1] * 60)
    [note] = [note for note in dataset(targets="gap").notes() if "do not see" in note]
    assert "'inputs: [temperature]'" in note


def test_a_key_of_any_name_that_parts_equal_geometries_is_named():
    rows, states = np.arange(60) // 2, np.arange(60) % 2
    keys = {"gap": GAPS[rows] + states, "state": states, "batch": rows % 3, "name": NAMES}
    ase.io.write("a.xyz", labelled_frames(STRUCTURES.select(rows), **keys))
    [note] = [note for note in dataset(targets="gap").notes() if "do not see" in note]
    assert note.startswith("30 structures have the geometry")
    assert "'inputs: [state]'" in note


def test_a_plan_is_made_again_without_the_data_until_any_of_its_files_changes(
    tmp_path, monkeypatch
):
    def identities():
        return {
            run.id for run in expand(spec_from({"dataset": {"path": ".", "targets": "gap"}})).runs
        }

    write(name=NAMES)
    (tmp_path / "t.csv").write_text(sheet() + "extra,1,x\n")
    first = identities()
    with monkeypatch.context() as patch:
        patch.setattr(Files, "read", lambda self: pytest.fail("it read the data"))
        assert identities() == first
    (tmp_path / "t.csv").write_text(sheet(number=lambda gap: repr(gap + 1)) + "extra,1,x\n")
    second = identities()
    ase.io.write("b.xyz", Atoms("H", info={"name": "extra"}))
    assert len(first | second | identities()) == 3 * len(first)


def test_an_array_of_another_length_is_no_target():
    np.savez("a.npz", R=STRUCTURES.positions, z=STRUCTURES.elements, N=STRUCTURES.sizes, y=GAPS[1:])
    with pytest.raises(InputError, match=r"'y' has shape \(59,\), and there are 60 structures"):
        problem(path="a.npz", targets="y")
