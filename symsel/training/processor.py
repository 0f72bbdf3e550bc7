"""Getting more from a CPU, with no loss of precision."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_BYTES = 2**30
OLD_MMAP_LIMIT = 2**25
"""The largest threshold that glibc accepts up to 2.34, and the most that it chooses by itself."""


@contextmanager
def fast_products() -> Iterator[None]:
    """Send float32 matrix products through oneDNN, where it keeps them in float32.

    On recent AMD processors it is twice as fast as torch's default, MKL. The only way to ask for it
    is to allow bfloat16, which it then uses only with matrix units such as Intel's AMX.
    """
    with _precision("bf16" if _stays_in_float32() else None):
        yield


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, which must then zero them at every step."""
    if platform.libc_ver()[0] == "glibc":
        # Setting either option freezes the mmap threshold, at first a mere 128 KiB.
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(M_MMAP_THRESHOLD, OLD_MMAP_LIMIT):
            mallopt(M_MMAP_THRESHOLD, KEPT_BYTES)  # An older glibc ignores this one.
            mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


@cache
def _stays_in_float32() -> bool:
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or torch.cpu._is_amx_tile_supported():
        return False
    matrix = torch.linspace(1, 2, 2**16, dtype=torch.float32).view(256, 256)
    with _precision("bf16"):
        product = matrix @ matrix
    return torch.allclose(product.double(), matrix.double() @ matrix.double(), rtol=5e-6, atol=0)


@contextmanager
def _precision(allowed: str | None) -> Iterator[None]:
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = products.fp32_precision
    products.fp32_precision = allowed or before
    try:
        yield
    finally:
        products.fp32_precision = before
