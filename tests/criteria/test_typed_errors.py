from dataclasses import replace

import numpy as np
import pytest

from symsel import Criterion, CriterionError, Field, NotApplicable, Outcome, Score, Split, bootstrap
from symsel.criteria.error import Error
from symsel.criteria.scoring import apply, why_not_applicable
from tests.criteria.typed import KINDS, SEGMENTS, applied, typed_outcome


def outcome_with(target, **arrays):
    split = Split(ids=np.arange(len(arrays["targets"])), **arrays)
    return Outcome(split, split, split, target=target)


@pytest.mark.parametrize(
    ("name", "value"), [("mean_distance", 4), ("mae", 2), ("rmse", (34 / 6) ** 0.5)]
)
def test_errors_of_a_vector(name, value):
    outcome = outcome_with(
        KINDS["vector"], targets=[[3, -4, 0], [1, 2, 2]], outputs=np.zeros((2, 3))
    )
    assert applied(Error(), outcome)[name, "val"].value == pytest.approx(value)


def test_several_scalars_have_no_distance():
    scores = applied(Error(), typed_outcome(KINDS["scalars"], tied=False))
    assert {name for name, _ in scores} == {"mae", "rmse"}


def test_an_extensive_target_has_an_error_per_atom():
    energy = Field("energy", "eV", extensive=True)
    outcome = outcome_with(energy, targets=[2.0, -9.0], outputs=[0, 0], sizes=[2, 3])
    score = applied(Error(), outcome)["mae_per_atom", "test"]
    assert (score.value, score.unit) == (2, "eV/atom")


def test_mean_iou_counts_the_classes_that_occur_or_are_predicted():
    outcome = outcome_with(
        replace(SEGMENTS, classes=tuple("abcd")),
        targets=[0, 0, 0, 1, 1],
        outputs=np.eye(4)[[0, 0, 1, 1, 2]],
        structure_index=[0, 0, 0, 1, 1],
    )
    assert applied(Error(), outcome)["mean_iou", "val"].value == pytest.approx((2 / 3 + 1 / 3) / 3)


def test_resampling_from_sums_is_resampling_whole_structures():
    outcome = typed_outcome(KINDS["positions"], tied=True)
    val = outcome.val
    slow = bootstrap(lambda errors: np.sqrt(np.mean(errors**2)), val.residuals, val.groups)
    assert applied(Error(), outcome)["rmse", "val"].replicates == pytest.approx(slow)


class ForScalars(Criterion):
    def score(self, outcome):
        yield Score.mean("mine", outcome.val.outputs[:, 0], better="lower", split="val")


class ForStructures(ForScalars):
    needs = ("structures",)


class Declines(Criterion):
    def score(self, outcome):
        raise NotApplicable("it has\nno meaning.")


@pytest.mark.parametrize(
    ("criterion", "kind", "applies"),
    [
        (ForScalars(), "vector", False),
        (ForScalars(), "scalars", False),
        (ForScalars(), "charges", True),
        (ForStructures(), "charges", False),
        (ForStructures(), "pseudoscalar", False),
    ],
)
def test_a_criterion_written_for_scalars_meets_only_what_it_can_read(criterion, kind, applies):
    outcome = typed_outcome(KINDS[kind], tied=False).changed(origin=object())
    assert (why_not_applicable(apply(criterion, outcome)) is None) == applies


def test_a_criterion_says_in_one_line_why_it_does_not_apply():
    scores = apply(Declines(), typed_outcome(KINDS["charges"], tied=False))
    assert why_not_applicable(scores) == "it has no meaning"


def test_components_with_no_type_are_refused():
    untyped = typed_outcome(KINDS["vector"], tied=False).changed(target=Field("y"))
    with pytest.raises(CriterionError, match="3 columns"):
        apply(Error(), untyped)
