"""The prepared data, in one file beside the jobs: a node may have no network, cache or source."""

import pickle
from collections.abc import Mapping
from pathlib import Path

from symsel.core.io import atomic_writer
from symsel.data.problem import Problem


def pack(problems: Mapping[str, Problem], file: Path) -> None:
    """It is a pickle, like submitit's own files, and is removed with them when the jobs end."""
    with atomic_writer(file) as stream:
        pickle.dump(problems, stream)


def unpack(file: Path, name: str) -> Problem:
    with file.open("rb") as stream:
        return pickle.load(stream)[name]
