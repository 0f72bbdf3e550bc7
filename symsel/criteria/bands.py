"""Determinants of a large symmetric matrix plus any ridge.

LAPACK's eigenvalue routines reduce it one column at a time, at the speed of memory. Reducing it
only to a band takes matrix products alone, and a band's Cholesky factor costs next to nothing.
"""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
WIDTH = 128


def to_band(lower: Array) -> Array:
    """An orthogonally similar matrix, whose k-th diagonal below the main one is row k."""
    from scipy.linalg import blas, lapack

    size = len(lower)
    band = np.zeros((min(WIDTH + 1, size), size), order="F")
    # Each trailing part is copied, since SciPy's BLAS takes no view; two buffers alternate.
    rest, buffers = lower, np.empty((2, max(size - WIDTH, 0) ** 2))
    for step, first in enumerate(range(0, size, WIDTH)):
        panel, left = rest[: 2 * WIDTH, :WIDTH].copy(), len(rest) - WIDTH
        if left > 0:
            factored, scales, _ = lapack.dgeqrt(min(WIDTH, left), rest[WIDTH:, :WIDTH])
            panel[WIDTH:] = np.triu(factored[:WIDTH])
            reflectors = np.tril(factored[:, : len(scales)], -1) + np.eye(left, len(scales))
            trailing = buffers[step % 2, : left**2].reshape(left, left).T
            trailing[:] = rest[WIDTH:, WIDTH:]
            moved = blas.dsymm(1.0, trailing, reflectors @ scales, lower=True)
            moved -= reflectors @ (scales.T @ (reflectors.T @ moved) / 2)
            rest = blas.dsyr2k(-1.0, reflectors, moved, 1.0, trailing, lower=True, overwrite_c=True)
        for column in range(panel.shape[1]):
            entries = panel[column : column + WIDTH + 1, column]
            band[: len(entries), first + column] = entries
    return band


def log_growth(band: Array, ridge: float) -> float:
    """log det(1 + matrix / ridge)"""
    from scipy.linalg import cholesky_banded

    scaled = band / ridge
    scaled[0] += 1
    factor = cholesky_banded(scaled, overwrite_ab=True, lower=True, check_finite=False)
    return 2 * float(np.log(factor[0]).sum())
