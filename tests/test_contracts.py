"""The checks for plugin authors pass what is built in, and catch what is broken."""

from dataclasses import replace

import pytest

from symsel import Contents, Criterion, Dataset, Score, Target
from symsel.models.irreps.family import IrrepsFamily
from symsel.models.rapidash.family import RapidashFamily
from symsel.spec.plugins import CRITERIA
from symsel.spec.schema import DEFAULT_CRITERIA
from symsel.testing import check_criterion, check_dataset, check_family
from tests.samples import gyration, molecules

SMALL = {"family": "irreps", "irreps": "8x0e + 4x1o"}


class Peeking(Criterion):
    def score(self, outcome):
        yield Score("peek", outcome.test.targets.mean(), better="lower", split="val")


class Blobs(Dataset):
    seed: int | None = 0

    def read(self):
        structures = molecules(40, self.seed)
        return Contents(structures, {Target("size"): gyration(structures)})


class Pretender(IrrepsFamily):
    def blueprint(self, variant, shape):
        return super().blueprint(replace(variant, name="plain"), shape)


@pytest.mark.parametrize("name", [*DEFAULT_CRITERIA, "laplace", "symmetry", "prior_evidence"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_built_in_criteria_keep_the_contract(name, task):
    check_criterion(CRITERIA.find(name)(), task)


def test_a_criterion_that_claims_to_need_no_training_is_held_to_it():
    class Boastful(Criterion):
        needs_training = False

        def score(self, outcome):
            outputs = outcome.model().predict(outcome.structures("train"))
            yield Score("spread", outputs.std(), better=None, split="train")

    with pytest.raises(AssertionError, match="needs_training = False, but it needs the model"):
        check_criterion(Boastful())


def test_built_in_families_keep_the_contract():
    check_family(IrrepsFamily(**SMALL))
    check_family(RapidashFamily(family="rapidash", channels=16, layers=2, basis=8), tolerance=0.3)


def test_a_data_set_that_crashes_is_named():
    [(_, error)] = Blobs(name="blobs", seed=-1).errors()
    assert error.startswith("data set 'blobs' is broken (ValueError")


def test_each_check_catches_a_fault():
    with pytest.raises(AssertionError, match="'peek' on val reads test labels"):
        check_criterion(Peeking())
    check_dataset(Blobs(name="blobs"))
    with pytest.raises(AssertionError, match="two reads differ"):
        check_dataset(Blobs(name="blobs", seed=None))
    with pytest.raises(AssertionError, match="invariant under O3 moves by"):
        check_family(Pretender(**SMALL))
