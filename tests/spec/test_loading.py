import json
import random
from contextlib import suppress
from pathlib import Path

import pytest

from symsel.core.errors import InputError
from symsel.execution.plan import expand
from symsel.spec.loading import load_spec
from symsel.spec.ready import ready_spec
from tests.samples import TINY_SPEC, write_modelnet

FAULTY = """\
dataset:
  name: qm9
  path: molecules.csv
  targets: [mu, hommo]
  split: {train: 900, val: 40, test: 40}
  rotat: SO3
group: o33
model:
  irreps: 8x0e + 4x1e
  layer: 2
variants: [invariant, equivarient]
training:
  epochs: 5
  batch_size: many
  epochs: 6
seed: 3
criteria:
  - laplac
  - conformal: {alfa: 0.1, trials: 0}
"""


def test_all_faults_come_together_in_order_with_line_key_and_mend(load):
    with pytest.raises(InputError) as refusal:
        load("training.warmup=2", text=FAULTY)
    head, *lines = str(refusal.value).split("\n  ")
    expected = [
        "spec.yaml:4: dataset.targets[1]: unknown target 'hommo'; did you mean 'homo'?",
        "spec.yaml:5: dataset.split: asks for 980 examples, but there are 200",
        "spec.yaml:6: dataset.rotat: unknown key; did you mean 'rotate'?",
        "spec.yaml:7: group[0]: 'o33' is not valid; did you mean 'O3'?",
        "spec.yaml:9: model.irreps: under O3, no path reaches 1e",
        "spec.yaml:10: model.layer: unknown key; did you mean 'layers'?",
        "spec.yaml:11: variants[1]: 'equivarient' is not valid; did you mean 'equivariant'?",
        "spec.yaml:14: training.batch_size: should be a whole number, not 'many'",
        "spec.yaml:15: training.epochs: duplicate key, first given at spec.yaml:13",
        "spec.yaml:16: seed: unknown key; did you mean 'seeds'?",
        "spec.yaml:18: criteria[0]: unknown criterion 'laplac'; did you mean 'laplace'?",
        "spec.yaml:19: criteria[1].conformal.alfa: unknown key; did you mean 'alpha'?",
        "spec.yaml:19: criteria[1].conformal.trials: should be greater than or equal to 1",
        "--set training.warmup=2: training.warmup: should be less than 1",
    ]
    assert head == "14 errors in the spec"
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("training.epochs=true", "should be a number, not true"),
        ("training.epochs=2.5", "should be a whole number"),
        ("training.epochs", "dotted.key=value"),
        ("training.learning_rate=.nan", "should be a number"),
        ("training.learning_rate=1e999", "finite"),
        ("seeds=3", "should be a list"),
        ("seeds=[1, 1]", "'1' is listed twice"),
        ("seeds=[0", "expected ',' or ']'"),
        ("variants=[]", "should not be empty"),
        ("name=../elsewhere", "names a folder"),
        ("group=SO4", "'SO4' is not valid; did you mean 'SO3'"),
        ("model.irreps=32x0e + 32x1", "cannot read '32x1'"),
        ("model.irreps=32x0e", "only scalars"),
        ("model.irreps=32x1o", "scalars to read out"),
        ("model.samples=[4]", "one number for each of the 2 layers"),
        ("model.neighbours=[4, 4]", "is for point clouds"),
        ("model.family=irrep", "did you mean 'irreps'"),
        ("dataset.name=qm99", "did you mean 'qm9'"),
        ("dataset.path=absent", "found no qm9_part"),
        ("dataset.split.tset=5", "did you mean 'test'"),
        ("dataset.split.val=0.001", "fewer than 2"),
        ("criteria=[error, error]", "listed twice"),
        ("criteria.error.loud=1", "takes no options"),
        ("name=!!python/name:os.system x", "remove the YAML tag"),
    ],
)
def test_a_faulty_override_is_named(load, override, message):
    with pytest.raises(InputError) as refusal:
        load(override)
    assert str(refusal.value).startswith(f"--set {override}: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a spec is a mapping"),
        ("name: x\ndataset:\xa0\n  name: qm9", "no-break spaces"),
        ("name: x", "dataset.name: is required"),
        ("dataset:\n\tname: qm9", "spec.yaml:2: not valid YAML: it holds a tab"),
        (b"name: caf\xe9\n", "save it as UTF-8"),
        ("dataset: &loop [*loop]", "too large"),
        ("a: " + "[" * 5000, "nested"),
        ("#" * 200_000, "too large"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "too large",
        ),
        ("dataset: {name: qm9, split: {val: 0.1}}", "official split has 10,000"),
    ],
    ids=range(10),
)
def test_a_file_that_is_no_spec_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text=text)


def test_numbers_are_read_as_people_mean_them(load):
    spec = load("training={learning_rate: 1e-3, epochs: 010}", "dataset.split.train=1e2", "name=no")
    assert (spec.recipe.learning_rate, spec.recipe.epochs, spec.name) == (0.001, 10, "no")
    assert len(spec.dataset.problem("mu").labels["train"]) == 100


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_is_the_same_spec(load, encoding):
    clean = load().resolved()
    assert load(text=TINY_SPEC.replace("\n", "\r\n").encode(encoding)).resolved() == clean


def test_letter_case_changes_nothing(load):
    shouted = TINY_SPEC.upper().replace("MOLECULES.CSV", "molecules.csv").replace("TINY", "tiny")
    shouted = shouted.replace("8X0E + 4X1O", "8x0e + 4x1o") + "Group: o3\nCriteria: [Laplace]\n"
    runs = expand(load("Training.Optimiser=AdamW", text=shouted)).runs
    assert [run.id for run in runs] == [
        run.id for run in expand(load("training.optimiser=adamw")).runs
    ]


def test_overrides_reach_into_the_list_of_criteria(load):
    spec = load("criteria.conformal.alpha=0.2", "criteria.conformal.trials=7", "variants.0=plain")
    assert list(spec.criteria) == ["error", "calibration", "conformal", "heldout_evidence"]
    assert (spec.criteria["conformal"].alpha, spec.criteria["conformal"].trials) == (0.2, 7)
    assert spec.variants == ("plain", "equivariant")
    assert list(load("criteria=laplace").criteria) == ["error", "laplace"]


def test_only_the_data_set_is_required(load):
    spec = load(text="dataset: qm9")
    assert (spec.name, len(spec.dataset.problems()), len(spec.variants)) == ("spec", 5, 4)


def test_paths_are_relative_to_the_spec(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    assert load_spec(Path(tmp_path.name, "spec.yaml")).dataset.path == tmp_path / "molecules.csv"


def test_the_resolved_spec_is_a_spec_of_the_same_runs(load):
    spec = load("seeds=[1, 2]")
    again = load(text=json.dumps(spec.resolved()))
    assert [run.id for run in expand(again).runs] == [run.id for run in expand(spec).runs]


def test_a_mangled_spec_loads_or_is_refused_but_never_crashes(load):
    rng = random.Random(0)
    pieces = [*"[]{}:,-#&*!|>'\"?\n ", "null", "1e9", "-1", "true", "criteria: ", "dataset: "]
    loaded = 0
    for _ in range(300):
        text = TINY_SPEC + "criteria: [error, {conformal: {alpha: 0.2}}]\n"
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 8) :]
        key = ".".join(rng.choices(["criteria", "dataset", "model", "seeds", "name", "0"], k=2))
        with suppress(InputError):
            expand(load(*[f"{key}={rng.choice(pieces)}"] * rng.randint(0, 1), text=text))
            loaded += 1
    assert 0 < loaded < 300


@pytest.mark.parametrize(
    ("name", "runs"),
    [("quick", 4), ("qm9", 20), ("qm9-rapidash", 12), ("modelnet40", 4), ("modelnet40-rotated", 4)],
)
def test_the_laptop_specs_are_sound(load, tmp_path, name, runs):
    shapes = write_modelnet(tmp_path / "shapes", counts=(12, 3), points=1024)
    overrides = [f"dataset.path={shapes}"] * ("modelnet" in name)
    assert len(expand(load(*overrides, text=ready_spec(name))).runs) == runs
