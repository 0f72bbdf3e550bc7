"""Named models in a spec."""

import json

import pytest

from symsel import InputError
from symsel.execution.plan import expand
from symsel.spec.loading import spec_from

SPEC = """
dataset: {name: qm9, path: molecules.csv, targets: mu, split: {train: 120, val: 40, test: 40}}
model: {irreps: 8x0e + 4x1o, layers: 2}
training: {epochs: 3, batch_size: 20}
models:
  Wide_L2: {irreps: 16x0e + 4x1o + 2x2e, group: [SO3, O2], training: {epochs: 60}}
  other: {family: rapidash, variant: invariant, channels: 8}
  plain:
"""


@pytest.fixture
def runs(load):
    return lambda *changes: {run.model: run for run in expand(load(*changes, text=SPEC)).runs}


def test_given_alone_only_they_are_run_under_their_own_names(runs):
    assert list(runs()) == ["Wide_L2/SO3", "Wide_L2/O2", "other", "plain"]


def test_they_are_run_beside_variants_that_are_asked_for(runs):
    assert list(runs("variants=augment"))[:2] == ["augment", "Wide_L2/SO3"]


def test_each_starts_from_the_common_sections(runs):
    run = runs()["Wide_L2/O2"]
    assert (run.family.layers, run.recipe.batch_size, run.recipe.epochs) == (2, 20, 60)


def test_another_family_has_its_own_defaults(load, runs):
    usual = load("model={family: rapidash, channels: 8}", "models=null", text=SPEC)
    assert (runs()["other"].family, runs()["other"].recipe) == (usual.family, usual.recipe)


def test_a_name_is_no_part_of_the_identity(runs):
    found = runs("models.Copy.variant=plain")
    assert found["Copy"].id == found["plain"].id


def test_changing_one_model_redoes_no_other(runs):
    before, after = runs(), runs("models.other.training.epochs=4")
    assert [name for name in before if before[name].id != after[name].id] == ["other"]


def test_the_resolved_spec_has_the_same_runs(load, runs):
    resolved = json.dumps(load(text=SPEC).resolved())
    assert {run.model: run for run in expand(load(text=resolved)).runs} == runs()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("models.other.chanels=4", "models.other.chanels: unknown key; did you mean 'channels'"),
        ("models.other.variants=plain", "did you mean 'variant'"),
        ("models.other.training.epoch=4", "models.other.training.epoch: unknown key"),
        ("models.other.group=O4", "models.other.group.0.: 'O4' is not valid"),
        ("variants=plain", "models.plain: is among the variants too"),
        ("models=[a, b]", "should give each model a name"),
        ("models.a/b.layers=1", "no '/'"),
        ("training.epochs=0", "^--set training.epochs=0: training.epochs"),
    ],
)
def test_an_error_names_its_model(runs, change, message):
    with pytest.raises(InputError, match=message):
        runs(change)


GENERATED = {"dataset": {"name": "generated", "targets": ["C4"]}}
SWAP = {"name": "swap", "generators": [[[0, 1, 0], [1, 0, 0], [0, 0, 1]]]}


def test_finite_groups_name_their_models_and_follow_the_axis():
    keys = {"group": ["c3V", SWAP, "Oh"], "axis": [1, 1, 0], "variants": ["invariant", "plain"]}
    found = {each.name: each.variant for each in spec_from(GENERATED | keys).candidates}
    assert {name: variant.group and variant.group.axis for name, variant in found.items()} == {
        "invariant/C3v": (1, 1, 0),
        "invariant/swap": None,
        "invariant/Oh": (1, 1, 0),
        "plain": None,
    }
    assert {variant.matched_to.name for variant in found.values()} == {"Oh"}


def test_a_resolved_spec_gives_the_same_groups_and_criteria_again():
    first = spec_from(GENERATED | {"group": SWAP, "axis": [0, 2, 1], "criteria": ["symmetry"]})
    again = spec_from(first.resolved())
    assert (again.groups, again.resolved()) == (first.groups, first.resolved())


def test_rapidash_says_once_that_finite_groups_need_irreps():
    keys = {"group": ["C4", "O2", "Oh"], "model": "rapidash"}
    with pytest.raises(
        InputError, match=r"^[^\n]*groups \(C4 and Oh\); [^\n]*'family: irreps'[^\n]*$"
    ):
        spec_from(GENERATED | keys)
    assert len(spec_from(GENERATED | keys | {"variants": ["augment", "plain"]}).candidates) == 4
