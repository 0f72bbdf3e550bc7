"""`pytest tests/benchmarks --benchmark-only` times both sides in one run, on one thread."""

import pytest
from threadpoolctl import threadpool_limits

from symsel.training import processor


@pytest.fixture(autouse=True)
def as_in_a_worker():
    processor.keep_freed_memory()
    with threadpool_limits(1):
        yield


@pytest.fixture(params=["symsel", "peer", "peer+oneDNN"])
def side(request, monkeypatch):
    """A peer as its users get it, and again with the matrix products that symsel chooses."""
    if request.param == "peer":
        monkeypatch.setattr(processor, "_stays_in_float32", lambda: False)
    return request.param
