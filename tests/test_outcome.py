import numpy as np
import pytest

from symsel import Score, Split


def split(**changes):
    arrays = {
        "ids": ["a", "b", "c"],
        "targets": [1.0, 2.0, 3.0],
        "outputs": [[1.0], [2.0], [5.0]],
        "features": np.zeros((3, 2)),
        "offset": np.zeros(3),
    }
    return Split(**arrays | changes)


def test_flat_targets_do_not_broadcast_against_a_column_of_outputs():
    assert (split().outputs - split().targets).tolist() == [[0], [0], [2]]


@pytest.mark.parametrize("part", ["targets", "outputs", "features", "offset"])
def test_a_wrong_shape_is_refused(part):
    with pytest.raises(ValueError, match=f"{part} has shape"):
        split(**{part: np.zeros((2, 1))})


@pytest.mark.parametrize("part", ["ids", "targets", "outputs", "features", "offset"])
def test_a_criterion_cannot_change_the_arrays(part):
    with pytest.raises(ValueError, match="read-only"):
        getattr(split(), part)[0] = 0


@pytest.mark.parametrize("wrong", [{"better": "less"}, {"split": "valid"}, {"unit": 3}])
def test_a_malformed_score_is_refused_by_name(wrong):
    with pytest.raises(ValueError, match="score 'mine'"):
        Score("mine", 1.0, **{"better": "lower", "split": "test"} | wrong)
