import ase.io
import pytest

from symsel.core.errors import InputError
from symsel.execution.plan import expand
from tests.samples import crystals, gyration, labelled_frames, write_tiny_spec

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


@pytest.mark.parametrize(("cutoff", "message"), [(0.01, "most atoms alone"), (99, "2,000 neighb")])
def test_a_cutoff_in_the_wrong_unit_is_refused(load, tmp_path, cutoff, message):
    cells = crystals(20)
    ase.io.write(tmp_path / "cells.xyz", labelled_frames(cells, y=gyration(cells)))
    with pytest.raises(InputError, match=message):
        load("dataset=cells.xyz", f"model.cutoff={cutoff}")


def test_symmetry_probes_every_model_under_the_largest_group(load):
    assert load("criteria=[symmetry]", "group=[O2, O3]").criteria["symmetry"].group.name == "O3"


def test_symmetry_is_scored_again_when_the_largest_group_changes(load):
    plans = (expand(load("criteria=[symmetry]", f"group={g}")) for g in ("O2", "[O2, O3]"))
    assert len({plan.score_keys["symmetry"] for plan in plans}) == 2
