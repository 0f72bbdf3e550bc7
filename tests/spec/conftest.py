import pytest

from symsel.spec.loading import load_spec
from tests.samples import write_tiny_spec


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load the tiny spec, or other text in its place, with overrides."""
    monkeypatch.chdir(tmp_path)
    file = write_tiny_spec(tmp_path).relative_to(tmp_path)

    def load(*overrides, text=None):
        if text is not None:
            file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_spec(file, overrides)

    return load
