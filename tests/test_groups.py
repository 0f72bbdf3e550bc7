import numpy as np
import pytest
from scipy import stats

from symsel.groups import GROUPS


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_samples_are_uniform_elements_of_the_group(group):
    matrices = group.sample(4000, np.random.default_rng(0))
    assert np.allclose(matrices @ matrices.mT, np.eye(3))
    assert np.mean(np.linalg.det(matrices) < 0) == pytest.approx(group.mirrors / 2, abs=0.03)
    assert np.allclose(matrices[:, :, 2], [0, 0, 1]) == group.upright
    azimuths = np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0])
    assert stats.kstest(azimuths, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001
    if not group.upright:
        # Archimedes: a uniform direction has a uniform height.
        assert stats.kstest(matrices[:, 2, 1], stats.uniform(-1, 2).cdf).pvalue > 0.001
