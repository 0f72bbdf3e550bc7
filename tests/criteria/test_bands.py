import numpy as np
import pytest

from symsel.criteria.bands import log_growth, to_band


@pytest.mark.parametrize("size", [1, 5, 128, 129, 256, 300, 600])
@pytest.mark.parametrize("rank", [3, 1000])
def test_a_band_has_the_determinants_that_the_eigenvalues_give(size, rank):
    factor = np.random.default_rng(size).normal(size=(size, rank))
    eigenvalues = np.linalg.svd(factor, compute_uv=False) ** 2
    band = to_band(np.asfortranarray(np.tril(factor @ factor.T)))
    for ridge in (1e-3, 1, 1e4):
        assert log_growth(band, ridge) == pytest.approx(np.log1p(eigenvalues / ridge).sum())
