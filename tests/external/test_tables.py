"""Columns and classes of a table are read in the one way that is possible, or asked about."""

import json
from pathlib import Path

import numpy as np
import pytest

from symsel import InputError, compare

COUNT = 60
TRUTH = np.random.default_rng(0).normal(size=COUNT)
SPLITS = ["validation"] * 20 + ["Test"] * 40
NAMES = [f"mol-{row}.xyz" for row in range(COUNT)]


def table(name="a.csv", order=slice(None), **columns):
    columns = {"target": TRUTH, "prediction": TRUTH + np.arange(COUNT)} | columns
    columns = {key: values for key, values in columns.items() if values is not None}
    rows = [",".join(map(str, row)) for row in zip(*columns.values(), strict=True)]
    Path(name).write_text("\n".join([",".join(columns), *rows[order]]))
    return name


def errors(*files, **options):
    return compare(*files, criteria=["error"], **options)


def notes(result):
    return " ".join(json.loads(result.report("json"))["notes"])


def accuracy(result, model):
    held_out = result.outcome(model).held_out.values()
    return np.concatenate([s.outputs.argmax(axis=1) == s.targets for s in held_out]).mean()


@pytest.mark.parametrize("heading", ["subset", "Partition", "teil"])
def test_a_split_is_used_under_any_heading(heading):
    outcome = errors(table(**{heading: SPLITS})).outcome("a")
    assert sorted(-outcome.val.residuals) == pytest.approx(range(20))


@pytest.mark.parametrize(
    "columns",
    [
        {"fold": np.arange(COUNT) % 5},
        {"is_test": np.arange(COUNT) % 2},
        {"role": ["calibration", "holdout"] * 30},
        {"old": SPLITS, "new": SPLITS[::-1]},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_a_column_that_may_be_the_split_is_asked_about(columns):
    with pytest.raises(InputError, match=f"'{next(iter(columns))}'.* --column split="):
        errors(table(**columns))
    assert len(errors("a.csv", columns={"split": "none"}).outcome("a").val) == 30


def test_one_odd_value_does_not_discard_a_split():
    with pytest.raises(
        InputError, match="line 61: part should be train, val or test, and is 'ood'"
    ):
        errors(table(part=[*SPLITS[:-1], "ood"]))


@pytest.mark.parametrize("heading", ["filename", "molecule", "materialId"])
def test_ids_are_used_under_any_heading(heading):
    files = table(**{heading: NAMES}), table("b.csv", slice(None, None, -1), id=NAMES)
    result = errors(*files)
    assert np.array_equal(result.outcome("a").val.outputs, result.outcome("b").val.outputs)
    with pytest.raises(InputError, match="scored on other test examples"):
        errors("a.csv", table("b.csv", **{heading: [f"other {name}" for name in NAMES]}))


def test_a_row_index_gives_way_to_real_ids():
    outcome = errors(table(**{"": range(COUNT), "index": range(COUNT), "cif": NAMES})).outcome("a")
    assert set(outcome.val.ids) < set(NAMES)


def test_two_columns_that_may_be_ids_are_asked_about():
    table(smiles=NAMES, inchi=NAMES[::-1])
    with pytest.raises(InputError, match="'smiles' and 'inchi' may give the ids"):
        errors("a.csv")
    assert "not used: inchi" in notes(errors("a.csv", columns={"id": "smiles"}))


def test_any_heading_can_be_named_and_a_mistyped_one_is_refused():
    table(target=None, prediction=None, dft=TRUTH, ours=TRUTH + 2)
    outcome = errors("a.csv", columns={"target": "dft", "prediction": "ours"}).outcome("a")
    assert outcome.val.residuals == pytest.approx(-2)
    with pytest.raises(InputError, match="no column 'dtf'"):
        errors("a.csv", columns={"target": "dtf", "prediction": "ours"})


def test_ids_under_another_key_of_an_npz_are_asked_about():
    np.savez("a", task="regression", test_targets=TRUTH, test_outputs=TRUTH, test_files=NAMES)
    with pytest.raises(InputError, match="'test_files' looks like ids"):
        errors("a.npz")


@pytest.mark.parametrize("classes", [("No", "NO", "Fe"), ("CoS", "COS", "NiO")])
def test_classes_that_differ_in_case_stay_apart(classes):
    one, other, third = classes
    result = errors(table(target=[*classes] * 20, prediction=[other, one, third] * 20))
    assert accuracy(result, "a") == pytest.approx(1 / 3)


def test_columns_of_classes_that_differ_in_case_stay_apart():
    columns = {"p_NO": [0.1, 0.9] * 30, "p_No": [0.9, 0.1] * 30}
    assert accuracy(errors(table(target=["No", "NO"] * 30, prediction=None, **columns)), "a") == 1


def test_case_is_overlooked_where_each_side_has_one_spelling():
    bare = table(target=["Chair", "Sofa"] * 30, prediction=["chair", "sofa"] * 30)
    columns = {"p_sofa": [0.1, 0.9] * 30, "p_chair": [0.9, 0.1] * 30}
    graded = table("b.csv", target=["CHAIR", "SOFA"] * 30, prediction=None, **columns)
    result = errors(bare, graded)
    assert (accuracy(result, "a"), accuracy(result, "b")) == (1, 1)


@pytest.mark.parametrize("form", ["{:.1f}", "{:.18e}"])
def test_a_float_is_the_class_of_its_whole_number(form):
    classes = np.arange(COUNT) % 12
    floats = [form.format(each) for each in classes]
    files = (
        table(target=classes, prediction=floats),
        table("b.csv", target=floats, prediction=classes),
    )
    np.savez("c", task="classification", test_targets=classes, test_outputs=5 * np.eye(12)[classes])
    result = errors(*files, "c.npz", task="classification")
    assert [accuracy(result, model) for model in "abc"] == [1, 1, 1]


def test_rows_with_no_label_are_left_out_with_a_note():
    result = errors(
        table(id=NAMES, target=["", "NaN", *TRUTH[2:]], prediction=["", 1.5, *TRUTH[2:]])
    )
    assert "2 examples with no label are left out" in notes(result)


def test_a_row_of_totals_is_not_scored():
    with pytest.raises(InputError, match="line 61: 'Total' is no example"):
        errors(table(id=[*NAMES[1:], "Total"]))
