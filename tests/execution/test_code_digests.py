"""An edit to any code that a plugin runs must redo its work, and no other edit."""

import importlib
import sys
from pathlib import Path

import pytest

import symsel
from symsel.core.digests import code_digest, edited_since_import
from tests import pooled

FILES = {
    "local/my_plugin.py": "import my_direct, my_library\nclass Plugin:\n"
    "    def build(self):\n        from my_lazy.part import x\n",
    "local/my_direct.py": "from importlib import import_module\nimport_module('my_indirect')\n",
    "local/my_indirect.py": "",
    "local/my_lazy/part.py": "raise AssertionError('hashing must import nothing')\n",
    "local/my_unused.py": "",
    "site-packages/my_library.py": "",
}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    for folder in ("local", "site-packages"):
        monkeypatch.syspath_prepend(tmp_path / folder)
    yield importlib.import_module("my_plugin").Plugin
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.mark.parametrize("name", FILES)
def test_only_local_code_that_is_imported_counts(plugin, tmp_path, name):
    before = code_digest(plugin)
    (tmp_path / name).write_text(f"{FILES[name]}EDITED = True\n")
    counts = not name.endswith(("unused.py", "library.py"))
    assert (code_digest(plugin) != before, edited_since_import(plugin)) == (counts, counts)


def test_an_edited_family_is_trained_again_and_its_old_weights_are_refused(fresh, monkeypatch):
    source = "import my_helper\n" + Path(pooled.__file__).read_text()
    fresh.install(source, "families", pooled="Pooled")
    (helper := fresh.site / "my_helper.py").write_text("SCALE = 1\n")
    changes = "model=pooled", "variants=plain", "training.epochs=1", "criteria=error"
    fresh.run(*changes)
    helper.write_text("SCALE = 22\n")
    flags = [word for change in changes for word in ("--set", change)]
    assert "1 to train" in fresh.symsel("run", "spec.yaml", "--dry-run", *flags).stdout
    monkeypatch.syspath_prepend(fresh.site)
    monkeypatch.setattr("symsel.spec.plugins.Registry.find", lambda *_: __import__("mine").Pooled)
    with pytest.raises(symsel.InputError, match="code of the pooled family has changed"):
        symsel.load_model(fresh.study, "plain")
    del sys.modules["mine"], sys.modules["my_helper"]
