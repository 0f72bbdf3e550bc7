import numpy as np
import pytest
from scipy import stats

from symsel import Field
from symsel.symmetry.groups import GROUPS


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_samples_are_uniform_elements_of_the_group(group):
    matrices = group.sample(4000, np.random.default_rng(0))
    assert np.allclose(matrices @ matrices.mT, np.eye(3))
    assert np.mean(np.linalg.det(matrices) < 0) == pytest.approx(group.reflections / 2, abs=0.03)
    assert np.allclose(matrices[:, :, 2], [0, 0, 1]) == bool(group.axis)
    azimuths = np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0])
    assert stats.kstest(azimuths, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001
    if not group.axis:
        # Archimedes: a uniform direction has a uniform height.
        assert stats.kstest(matrices[:, 2, 1], stats.uniform(-1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("axis", "xyz")
@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_a_subgroup_is_closed_and_has_the_first_two_moments_of_its_group(group, axis):
    few = group.about(axis).subgroup()
    many = group.about(axis).sample(40_000, np.random.default_rng(0))
    products = (few[:, None] @ few).reshape(-1, 1, 3, 3)
    assert (np.isclose(products, few).all(axis=(2, 3)).sum(axis=1) == 1).all()
    assert group.reflections or np.allclose(np.linalg.det(few), 1)

    def moments(matrices):
        moved = matrices @ [0.48, 0.6, 0.64]
        return np.vstack([moved.mean(0), moved.T @ moved / len(moved)])

    assert moments(few) == pytest.approx(moments(many), abs=0.015)


def test_one_group_exceeds_another_when_it_holds_its_elements():
    pairs = {(a, b) for a in GROUPS for b in GROUPS if GROUPS[a].exceeds(GROUPS[b])}
    assert pairs == {("O3", "SO3"), ("O3", "O2"), ("O3", "SO2"), ("SO3", "SO2"), ("O2", "SO2")}
    assert not GROUPS["O2"].about("x").exceeds(GROUPS["SO2"])


@pytest.mark.parametrize("irrep", ["0e", "0o", "1e", "1o", "2e", "2o"])
@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_a_subgroup_leaves_of_each_irrep_what_its_group_leaves(group, irrep):
    action = Field("", irreps=irrep).action
    many = action(group.sample(10_000, np.random.default_rng(0))).mean(axis=0)
    assert action(group.subgroup()).mean(axis=0) == pytest.approx(many, abs=0.04)
