import pytest

from symsel.errors import InputError
from symsel.spec.plan import expand
from tests.samples import gyration, molecules, write_qm9, write_tiny_spec

EVERY_VARIANT = "variants=[invariant, equivariant, augment, plain]"


def identities(spec):
    return {run.id for run in expand(spec).runs}


def test_runs_are_targets_by_variants_by_seeds(load):
    assert len(identities(load("dataset.targets=[mu, cv, gap]", "seeds=[0, 1]"))) == 3 * 2 * 2


def test_a_list_of_groups_trains_shared_models_once(load):
    both = load(EVERY_VARIANT, "group=[SO3, O3]")
    assert [run.model for run in expand(both).runs] == [
        "invariant/O3",
        "equivariant/SO3",
        "equivariant/O3",
        "augment/SO3",
        "augment/O3",
        "plain",
    ]
    assert identities(load(EVERY_VARIANT)) < identities(both)


@pytest.mark.parametrize(
    "override",
    [
        "dataset.split.seed=1",
        "dataset.split.test=30",
        "dataset.rotate=SO3",
        "dataset.targets=gap",
        "group=SO3",
        "model.cutoff=4",
        "training.epochs=7",
        "seeds=[1]",
    ],
)
def test_what_changes_a_result_changes_the_identity(load, override):
    assert not identities(load()) & identities(load(override))


@pytest.mark.parametrize(
    "override",
    ["name=other", "criteria=[error]", "model.irreps=4x1o+8x0e", "model.radial=8", "seeds=[1, 0]"],
)
def test_nothing_else_does(load, override):
    assert identities(load()) <= identities(load(override))


def test_identity_follows_the_content_of_the_data_and_not_its_path(load, tmp_path):
    before = identities(load())
    (tmp_path / "molecules.csv").rename(tmp_path / "moved.csv")
    assert identities(load("dataset.path=moved.csv")) == before
    write_tiny_spec(tmp_path, labels=lambda structures: gyration(structures) + 1)
    assert not identities(load()) & before


def test_a_structure_too_large_for_the_family_is_refused(load, tmp_path):
    large = molecules(20, sizes=(513, 514))
    write_qm9(tmp_path / "large.csv", large, gyration(large))
    with pytest.raises(InputError, match="a structure has 513"):
        expand(load("dataset.path=large.csv", "dataset.split={}"))
