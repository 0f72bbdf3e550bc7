import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from symsel.data.builtin.modelnet import ModelNet40
from tests.command import Workspace
from tests.samples import clouds_of, gridded_clouds, write_tiny_spec


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep tests out of the user's cache, and torch on the one thread that a worker has."""
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # A worker for each of the tiny spec's runs, and one thread for each, on any machine.
        patch.setenv("LOKY_MAX_CPU_COUNT", "2")
        yield


@pytest.fixture(scope="session")
def first_run(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("first"))
    write_tiny_spec(workspace.folder)
    return workspace, workspace.symsel("run", "spec.yaml")


@pytest.fixture
def unbroken(first_run):
    return first_run[0]


@pytest.fixture
def done(first_run, tmp_path):
    """A private copy of a folder in which the tiny spec has been run."""
    return Workspace(shutil.copytree(first_run[0].folder, tmp_path / "copy"))


@pytest.fixture
def fresh(tmp_path):
    """A folder with the tiny spec alone."""
    write_tiny_spec(tmp_path)
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def data_folder():
    if "SYMSEL_DATA" not in os.environ:
        pytest.skip("needs SYMSEL_DATA")
    return Path(os.environ["SYMSEL_DATA"]).absolute()


@pytest.fixture(scope="session")
def modelnet(data_folder):
    return ModelNet40(name="modelnet40", path=data_folder).read()


@pytest.fixture(scope="session", params=["gridded", "real"])
def clouds(request):
    """Clouds with tied distances and repeated points."""
    if request.param == "gridded":
        return gridded_clouds()
    structures = request.getfixturevalue("modelnet").structures
    sample = structures.positions.reshape(-1, 1024, 3)[::100]
    distinct = np.array([len(np.unique(cloud, axis=0)) for cloud in sample])
    assert distinct.min() < 1024
    return clouds_of(np.concatenate([sample[distinct.argsort()[:4]], sample[::30]]))
