from types import SimpleNamespace

import pytest

from symsel.training import processor


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(2**31, {-3: 2**30, -1: 2**30}), (2**25, {-3: 2**25, -1: 2**30}), (2**19, {})],
    ids=["glibc 2.35", "glibc 2.34", "32 bits"],
)
def test_the_mmap_threshold_is_never_frozen_below_glibcs_own_choice(monkeypatch, limit, expected):
    accepted = {}

    def mallopt(option, value):
        if option == processor.M_MMAP_THRESHOLD and value > limit:
            return 0
        accepted[option] = value
        return 1

    monkeypatch.setattr(processor.platform, "libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr(processor.ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=mallopt))
    processor.keep_freed_memory.__wrapped__()
    assert accepted == expected
