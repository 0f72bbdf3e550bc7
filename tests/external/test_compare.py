import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import special

from symsel import InputError, compare, run
from symsel.criteria.laplace import Laplace
from tests.command import Workspace
from tests.samples import classifier_outcome, linear_outcome, scores_of

HELD_OUT = ("val", "test")


def arrays_of(
    outcome, splits=("train", *HELD_OUT), parts=("ids", "targets", "outputs", "features")
):
    """By the names in the manual."""
    arrays = {
        f"{name}_{part}": getattr(outcome.splits[name], part) for name in splits for part in parts
    }
    head = {"head_weight": outcome.head.weight, "head_bias": outcome.head.bias}
    return arrays | {"task": outcome.task} | (head if "features" in parts else {})


def saved(name, arrays):
    np.savez(name, **{key: array for key, array in arrays.items() if array is not None})
    return f"{name}.npz"


def values(result, field="value"):
    rows = json.loads(result.report("json"))["scores"]
    return {(row["model"], row["score"], row["split"]): row[field] for row in rows}


def pair(**options):
    return [
        saved(name, arrays_of(linear_outcome(seed, noise=noise), **options))
        for name, seed, noise in (("good", 1, 0.1), ("poor", 2, 0.6))
    ]


def test_the_command_scores_every_criterion_without_torch(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "symsel", "compare", *pair()]
    done = subprocess.run([*command, "--format", "json"], capture_output=True, text=True)
    assert (done.returncode, " torch\n" in done.stderr) == (0, False)
    report = json.loads(done.stdout)
    assert report["recommended"][0]["model"] == "good"
    [evidence] = (
        r for r in report["scores"] if (r["model"], r["score"]) == ("good", "log_marglik")
    )
    expected = scores_of(Laplace(), linear_outcome(1, noise=0.1))["log_marglik", "train"]
    assert evidence["value"] == pytest.approx(expected.value)
    workspace = Workspace(tmp_path)
    assert workspace.report() == report
    assert "curve-train-log-marglik" in workspace.symsel("figures").stdout


def test_rows_are_matched_by_id():
    good, poor = pair()
    arrays, order = dict(np.load(poor)), np.random.default_rng(0).permutation(200)
    before = compare(good, poor)
    saved("poor", {key: a[order] if key.startswith("test_") else a for key, a in arrays.items()})
    for field in ("value", "stderr", "tied"):
        assert values(compare(poor, good), field) == values(before, field)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda a: {"test_ids": np.r_[["x"], a["test_ids"][1:]]},
            "poor.npz .* other test .* lacks 0",
        ),
        (lambda a: {"val_targets": a["val_targets"] * 1000}, "poor.npz and good.npz have diff"),
        (lambda a: {"test_ids": a["test_ids"][::-1]}, "same labels in another order"),
        (lambda a: {"val_ids": np.zeros(200)}, "val_ids has '0' twice"),
        (lambda a: {"val_outputs": a["val_outputs"][1:]}, r"\(199, 1\), but there are 200"),
        (lambda a: {"val_outputs": np.tile(a["val_outputs"], 2)}, "one number an example"),
        (lambda a: {"val_outputs": a["val_outputs"] * np.nan}, "not finite in row 1"),
        (lambda a: {"val_ids": a["val_ids"].astype(object)}, "'val_ids' is a pickled array"),
        (lambda a: {"head_weight": np.ones((1, 2))}, r"need \(1, 6\)"),
        (lambda a: {"val_output": a["val_outputs"]}, "did you mean 'outputs'"),
        (lambda a: {"task": None}, "'task' should be regression or"),
    ],
    ids=range(11),
)
def test_a_file_that_does_not_fit_is_refused_by_name(change, message):
    good, poor = pair()
    saved("poor", dict(arrays := np.load(poor)) | change(arrays))
    with pytest.raises(InputError, match=message):
        compare(good, poor)


def test_test_examples_cannot_pass_for_validation():
    arrays = arrays_of(linear_outcome(0), splits=["test"])
    arrays |= {key.replace("test_", "val_"): array for key, array in arrays.items()}
    with pytest.raises(InputError, match="200 examples are in both val and test"):
        compare(saved("a", arrays))


def test_a_lone_held_out_split_is_halved_and_only_one_half_chooses():
    files = pair(splits=["test"])
    result = compare(*files)
    val, test = (result.outcome("good").splits[name].ids for name in HELD_OUT)
    assert (len(val), len({*val, *test})) == (100, 200)
    arrays = dict(np.load(files[0]))
    arrays["test_outputs"][np.isin(arrays["test_ids"], test)] += 100
    assert compare(saved("good", arrays), files[1]).recommended == {"target": "good"}


def test_a_criterion_that_one_file_cannot_serve_is_left_out_unless_named():
    good, _ = pair()
    bare = saved("bare", arrays_of(linear_outcome(2), parts=("targets", "outputs")))
    reason = "it needs the last layer's features, not given for bare"
    assert json.loads(compare(good, bare).report("json"))["notes"] == [
        f"'heldout_evidence' is left out: {reason}. So is 'laplace'.",
        "'network_laplace' is left out: it needs the structures, not given for any model. "
        "So are 'prior_evidence' and 'symmetry'.",
    ]
    with pytest.raises(InputError, match=reason):
        compare(good, bare, criteria=["laplace"])


def test_by_names_the_deciding_score():
    report = json.loads(compare(*pair(), by="set_size").report("json"))
    assert report["recommended"][0]["by"] == "set_size"


def test_classes_in_another_order_and_as_probabilities_score_alike():
    outcome, order = classifier_outcome(0), np.array([2, 0, 3, 1])
    arrays, names = arrays_of(outcome), np.array(list("abcd"))
    other = arrays | {"class_names": names[order]}
    other |= {key: arrays[key][order] for key in ("head_weight", "head_bias")}
    for split in outcome.splits:
        other[f"{split}_probabilities"] = special.softmax(other.pop(f"{split}_outputs"), 1)[
            :, order
        ]
        other[f"{split}_targets"] = order.argsort()[arrays[f"{split}_targets"]]
    found = values(compare(saved("a", arrays | {"class_names": names}), saved("b", other)))
    assert ("b", "log_marglik", "train") in found
    for (_, score, split), value in found.items():
        assert value == pytest.approx(found["a", score, split], rel=1e-5)


def test_a_european_sheet_is_the_same_model_as_its_arrays(tmp_path):
    outcome = linear_outcome(1)
    rows = [
        f"{name.upper()};{id_};{target!r};{output!r}".replace(".", ",")
        for name, split in outcome.held_out.items()
        for id_, [target], [output] in zip(
            split.ids, split.targets.tolist(), split.outputs.tolist(), strict=True
        )
    ]
    text = "\r\n".join(["My model", "", "Split;ID;Target;Prediction", *rows[::-1], ";;;"])
    (tmp_path / "b.csv").write_text(text, encoding="utf-8-sig", newline="")
    found = values(compare(saved("a", arrays_of(outcome, HELD_OUT)), "b.csv"))
    assert all(value == found["a", score, split] for (_, score, split), value in found.items())


def test_bare_classes_give_accuracy_and_nothing_about_confidence(tmp_path):
    rows = [f"{row},{row % 3},{row % 3 if row % 4 else 0}" for row in range(120)]
    (tmp_path / "a.csv").write_text("\n".join(["id,target,prediction", *rows]))
    with pytest.raises(InputError, match="add --task"):
        compare("a.csv")
    found = values(compare("a.csv", task="classification"))
    assert {score for _, score, _ in found} == {"accuracy", "balanced_accuracy"}
    assert found["a", "accuracy", "val"] + found["a", "accuracy", "test"] == pytest.approx(10 / 6)


def test_the_probability_of_one_of_two_classes(tmp_path):
    rows = [f"{row},{row % 2},{0.8 if row % 2 else 0.2}" for row in range(40)]
    (tmp_path / "a.csv").write_text("\n".join(["id,target,prediction", *rows]))
    found = values(compare("a.csv", task="classification"))
    assert (found["a", "accuracy", "val"], found["a", "nll", "val"]) == pytest.approx(
        (1, -np.log(0.8))
    )


def test_a_large_offset_hides_no_difference_between_labels():
    arrays = arrays_of(linear_outcome(0, scale=1e-3, shift=-97_000), HELD_OUT)
    with pytest.raises(InputError, match="different val labels"):
        compare(
            saved("a", arrays), saved("b", arrays | {"val_targets": arrays["val_targets"][::-1]})
        )


def test_copies_within_groups_do_not_shrink_a_standard_error():
    arrays = arrays_of(linear_outcome(1), HELD_OUT, ("targets", "outputs"))
    copies = {key: np.repeat(array, 9, axis=0) for key, array in arrays.items() if key != "task"}
    groups = {
        f"{name}_groups": np.repeat([f"{name}{n}" for n in range(200)], 9) for name in HELD_OUT
    }
    once, grouped, loose = (
        values(compare(saved("a", arrays | more)), "stderr")
        for more in ({}, copies | groups, copies)
    )
    for score in ("mae", "rmse", "nll", "set_size"):
        key = "a", score, "test"
        assert grouped[key] == pytest.approx(once[key], rel=0.25)
        assert loose[key] < 0.6 * once[key]


def test_a_result_prints_converts_and_shows_with_names_left_as_text():
    result = compare({"<b>$_x": linear_outcome(1), "seeds": [linear_outcome(2), linear_outcome(3)]})
    frame = result.to_dataframe().query("score == 'mae' and split == 'val'")
    assert frame.value.tolist() == [values(result)[name, "mae", "val"] for name in frame.model]
    assert "one seed of <b>$_x" in " ".join(str(result).split())
    for html in (result._repr_html_(), result.report("html")):
        assert "&lt;b&gt;$_x" in html
        assert "<b>" not in html


def test_a_trained_study_is_never_displaced(done):
    refusal = done.symsel("compare", "runs/tiny", "--out", "runs/tiny", status=2).stderr
    assert "holds the results of 'symsel run'" in refusal


def test_of_several_training_sizes_the_largest_is_compared_with_its_own_scores(fresh):
    changes = {"dataset.split.train": [40, 80], "variants": ["plain"], "training.epochs": 1}
    study = run(fresh.folder / "spec.yaml", set=changes, jobs=1, quiet=True)
    study.outcome("plain").save("saved.npz")
    rows = json.loads(study.report("json"))["scores"]
    before = {
        (r["score"], r["split"]): r["value"]
        for r in rows
        if r["train_size"] == 80 and r["model"] == "plain"
    }
    after = values(compare(study, "saved.npz"))
    for model in ("plain", "saved"):
        assert {key: after[model, *key] for key in before} == pytest.approx(before)
