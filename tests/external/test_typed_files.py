"""Prediction files for every kind of target."""

import json
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
import pytest
import torch

from symsel import Field, Head, InputError, Outcome, Split, capture, compare, run
from symsel.criteria.scoring import apply
from symsel.spec.plugins import CRITERIA
from tests.samples import molecules

KINDS = {
    "scalar": Field("y", "eV", True),
    "class": Field("y", classes=("b", "a", "c")),
    "vector": Field("y", type="vector", shape=(3,)),
    "position": Field("y", type="position", shape=(3,)),
    "pseudovector": Field("y", type="pseudovector", shape=(3,)),
    "tensor": Field("y", type="tensor", shape=(3, 3)),
    "voigt": Field("y", type="tensor", shape=(6,), symmetric=True),
    "irreps": Field("y", irreps="2x0e + 1o", shape=(5,)),
}
SIZES = np.arange(24) % 4 + 2
NAMES = np.array([f"s{row}" for row in range(24)])
REAL = np.arange(5) < SIZES[:, None]


def outcome_of(target, features=True):
    """A linear model with an offset. Its rows are in no alphabetical order."""
    rng, projector = np.random.default_rng(0), target.basis @ target.basis.T
    projector = np.eye(3) if target.classes else projector
    head = Head(projector @ rng.normal(size=(target.width, 4)), np.zeros(target.width))
    index, place = np.nonzero(REAL)
    about = {"ids": NAMES, "sizes": SIZES}
    if target.per_point:
        ids = [f"{NAMES[row]}#{number + 1}" for row, number in zip(index, place, strict=True)]
        about = {"ids": ids, "structure_index": index}
    splits = []
    for _ in range(3):
        inputs = rng.normal(size=(len(about["ids"]), 4))
        offset, noise = rng.normal(size=(2, len(inputs), target.width)) @ projector
        offset = offset * (not target.classes)
        outputs = head(inputs) + offset
        labels = (outputs + noise).argmax(axis=1) if target.classes else outputs + noise
        splits.append(
            Split(targets=labels, outputs=outputs, features=inputs, offset=offset, **about)
        )
    return Outcome(*splits, head if features else None, target)


def values(result, model):
    rows = json.loads(result.report("json"))["scores"]
    return {(row["score"], row["split"]): row["value"] for row in rows if row["model"] == model}


def errors(*files, **options):
    return compare(*files, criteria=["error"], **options)


def padded(rows, fill):
    array = np.full((*REAL.shape, *rows.shape[1:]), fill, dtype=rows.dtype)
    array[REAL] = rows
    return array


def users_arrays(outcome, pad=False):
    target, arrays = outcome.target, {}
    for name, split in outcome.held_out.items():
        parts = {"targets": split.targets, "outputs": split.outputs}
        parts = parts if target.classes else {k: target.as_stored(v) for k, v in parts.items()}
        parts = {key: padded(rows, 0) if pad else rows for key, rows in parts.items()}
        parts |= {"ids": NAMES} | ({"sizes": SIZES} if target.per_point else {})
        arrays |= {f"{name}_{key}": array for key, array in parts.items()}
    kind = "class" if target.classes else target.type or "scalar"
    return arrays | ({"irreps": target.irreps} if target.irreps else {"type": kind})


@pytest.mark.parametrize("per_point", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_outcome_keeps_its_scores(kind, per_point):
    outcome = outcome_of(replace(KINDS[kind], per_point=per_point))
    outcome.save("a.npz")
    criteria = {"error": {}, "conformal": {"trials": 3, "alpha": 0.3}, "heldout_evidence": {}}
    before = {
        (score.name, score.split): score.value
        for name, options in criteria.items()
        for score in apply(CRITERIA.find(name)(**options), outcome)
    }
    result = compare("a.npz", criteria=[{name: options} for name, options in criteria.items()])
    assert result.outcome("a").target == outcome.target
    assert values(result, "a") == pytest.approx(before, rel=1e-7)


def test_a_saved_offset_is_read_with_no_head():
    outcome = outcome_of(KINDS["scalar"], features=False)
    outcome.save("a.npz")
    assert np.array_equal(errors("a.npz").outcome("a").val.offset, outcome.val.offset)


def test_an_offset_that_contradicts_the_head_is_refused():
    arrays = outcome_of(KINDS["scalar"]).arrays
    np.savez("a", **arrays | {"val_offset": arrays["val_offset"] + 1})
    with pytest.raises(InputError, match="plus val_offset, does not give the outputs"):
        errors("a.npz")


@pytest.mark.parametrize("layout", ["structures", "end to end", "padded"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_users_arrays_line_up_with_an_outcome(kind, layout):
    outcome = outcome_of(replace(KINDS[kind], per_point=layout != "structures"))
    np.savez("theirs", **users_arrays(outcome, pad=layout == "padded"))
    result = errors("theirs.npz", {"ours": outcome})
    assert values(result, "theirs") == pytest.approx(values(result, "ours"))


@pytest.mark.parametrize(("kind", "gap"), [("vector", np.nan), ("class", -1), ("class", -100)])
def test_missing_labels_are_masked_and_the_other_points_keep_their_numbers(kind, gap):
    arrays = users_arrays(outcome_of(replace(KINDS[kind], per_point=True)), pad=True)
    for name in ("val", "test"):
        del arrays[f"{name}_sizes"]
        labels = arrays[f"{name}_targets"]
        labels[~REAL], labels[3, 1] = gap, gap
    np.savez("a", **arrays)
    ids = errors("a.npz").outcome("a").val.ids
    assert (len(ids), *ids[np.strings.startswith(ids, "s3#")]) == (
        REAL.sum() - 1,
        *("s3#1", "s3#3", "s3#4", "s3#5"),
    )


def test_the_classes_minus_one_and_one_are_not_taken_for_gaps():
    np.savez("a", type="class", test_targets=[-1, 1] * 9, test_outputs=np.linspace(-1, 1, 18))
    with pytest.raises(InputError, match="use 0 and 1"):
        errors("a.npz")


def test_halving_keeps_the_points_of_a_structure_together():
    arrays = users_arrays(outcome_of(replace(KINDS["vector"], per_point=True)))
    np.savez("a", **{key: array for key, array in arrays.items() if not key.startswith("val")})
    halves = errors("a.npz").outcome("a").held_out.values()
    val, test = ({name.partition("#")[0] for name in half.ids} for half in halves)
    assert (len(val), len(test), val & test) == (12, 12, set())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "", "task": "regression"}, r"\(84, 3\).* its type \(vector, pseudovector or"),
        ({"type": "tensor"}, r"a tensor is of shape \(9,\), \(3, 3\) or \(6,\)"),
        ({"type": "vectr"}, "did you mean 'vector'"),
        ({"type": "pseudovector"}, "a vector for each point, and a.npz a pseudovector for each"),
        ({"val_sizes": SIZES + 1}, "does not fit the sizes"),
        ({"val_ids": NAMES[:-1]}, "23 names for 24 structures"),
        ({"val_groups": np.arange(84)}, "val_groups differ between the points of 's0'"),
    ],
    ids=range(7),
)
def test_a_type_that_is_unclear_or_does_not_fit_is_refused(change, message):
    outcome = outcome_of(replace(KINDS["vector"], per_point=True))
    np.savez("a", **users_arrays(outcome) | change)
    with pytest.raises(InputError, match=message):
        errors("a.npz", {"ours": outcome})


def write_table(outcome, components, first_point):
    lines = [
        ["split", "frame", "atom"]
        + [f"{role}_{each}" for role in ("target", "pred") for each in components]
    ]
    for name, split in outcome.held_out.items():
        stored = (outcome.target.as_stored(rows) for rows in (split.targets, split.outputs))
        for id_, *parts in reversed(list(zip(split.ids, *stored, strict=True))):
            frame, number = id_.split("#")
            lines.append([name, frame, int(number) - 1 + first_point, *np.ravel(parts)])
    Path("a.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))


@pytest.mark.parametrize(
    ("kind", "components", "options", "first_point"),
    [
        ("vector", "x y z", {"type": "vector"}, 0),
        ("tensor", "xx xy xz yx yy yz zx zy zz", {}, 1),
        ("voigt", "xx yy zz yz zx xy", {}, 1),
        ("irreps", "0 1 2 3 4", {"irreps": "2x0e+1o"}, 0),
    ],
)
def test_a_table_of_points_lines_up_with_an_outcome(kind, components, options, first_point):
    outcome = outcome_of(replace(KINDS[kind], per_point=True))
    write_table(outcome, components.split(), first_point)
    result = errors("a.csv", {"ours": outcome}, **options)
    assert values(result, "a") == pytest.approx(values(result, "ours"))


def test_three_columns_need_a_type():
    write_table(outcome_of(replace(KINDS["vector"], per_point=True)), "xyz", 0)
    with pytest.raises(InputError, match="add --type vector, pseudovector or position"):
        errors("a.csv")


def test_a_usual_name_says_the_type():
    arrays = users_arrays(outcome_of(replace(KINDS["vector"], per_point=True)), pad=True)
    np.savez("a", **arrays | {"type": "", "target": "REF_forces"})
    assert errors("a.npz").outcome("a").target.kind == "vector for each point"


def test_a_study_of_forces_stands_beside_a_file_and_a_captured_model():
    frames = molecules(60).to_atoms()
    for atoms in frames:
        atoms.arrays["forces"] = atoms.positions.mean(axis=0) - atoms.positions
    frames[7].arrays["forces"][1] = np.nan
    ase.io.write("data.xyz", frames)
    spec = {
        "name": "springs",
        "dataset": {"path": "data.xyz", "targets": ["forces"], "split": {"val": 20, "test": 20}},
        "model": {"irreps": "4x0e + 2x1o", "layers": 1},
        "variants": ["equivariant"],
        "training": {"epochs": 1},
    }
    study = run(spec, jobs=1, quiet=True)
    outcome, loaders = study.outcome("equivariant"), {}
    outcome.save("saved.npz")
    for name in ("val", "test"):
        chosen = [frames[int(id_) - 1] for id_ in outcome.structures(name).ids]
        forces = torch.tensor(np.concatenate([atoms.arrays["forces"] for atoms in chosen]))
        loaders[name] = [{"y": forces, "frames": chosen}]
    exact = capture(
        torch.nn.Identity(),
        **loaders,
        outputs=lambda batch: batch["y"] * 0.99,
        ids=lambda batch: [atoms.info["id"] for atoms in batch["frames"]],
        sizes=lambda batch: [len(atoms) for atoms in batch["frames"]],
        type="vector",
        last_layer=False,
    )
    assert values(compare("saved.npz"), "saved").items() >= values(study, "equivariant").items()
    assert compare(study, "saved.npz", {"exact": exact}).recommended == {"forces": "exact"}
