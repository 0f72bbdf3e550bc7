import shutil

import pytest
import torch

from tests.command import Workspace
from tests.samples import write_tiny_spec


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep tests out of the user's cache, and torch on the one thread that a worker has."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("first"))
    write_tiny_spec(workspace.folder)
    return workspace, workspace.symsel("run", "spec.yaml")


@pytest.fixture
def done(first_run, tmp_path):
    """A private copy of a folder in which the tiny spec has been run."""
    return Workspace(shutil.copytree(first_run[0].folder, tmp_path / "copy"))


@pytest.fixture
def fresh(tmp_path):
    """A folder with the tiny spec alone."""
    write_tiny_spec(tmp_path)
    return Workspace(tmp_path)
