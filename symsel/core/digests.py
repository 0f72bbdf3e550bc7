"""Telling when a plugin's code has changed."""

import hashlib
import sys
from functools import cache
from pathlib import Path


def code_digest(plugin: type) -> str:
    """Hash a plugin's whole package, so that an edit to one of its helpers counts too."""
    return _package_digest(plugin.__module__.partition(".")[0])


@cache
def _package_digest(name: str) -> str:
    module = sys.modules[name]
    if hasattr(module, "__path__"):
        files = [file for folder in module.__path__ for file in sorted(Path(folder).rglob("*.py"))]
    else:  # A class from a notebook has no file.
        files = [Path(file) for file in [getattr(module, "__file__", None)] if file]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
