"""Importing a user's file, so that it meets its own helpers and no other project's."""

import hashlib
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from symsel.models.modules.files import import_folders, local_imports
from symsel.models.modules.given import local_file

_imported: dict[Path, tuple[str, ModuleType, torch.dtype]] = {}
_added: list[str] = []


@contextmanager
def importable(file: Path) -> Iterator[None]:
    """Its folders come first meanwhile. Then they stay last, for an import inside `forward`."""
    folders = [str(each) for each in import_folders(file)]
    others = [each for each in sys.path if each not in _added]
    sys.path[:] = [*folders, *others]
    try:
        yield
    finally:
        for each in (each for each in folders if each in sys.path):
            sys.path.remove(each)
        _added[:] = [each for each in folders if each not in sys.path]
        sys.path += _added


def import_from(file: Path, name: str) -> Any:
    """An edited file is run again. The default dtype is left as the file sets it."""
    helpers, folders = local_imports(file), import_folders(file)
    digest = hashlib.sha256(b"\0".join(map(Path.read_bytes, [file, *helpers]))).hexdigest()
    is_new = _imported.get(file, ("",))[0] != digest
    _forget(helpers, folders, even_these=is_new)
    if is_new:
        module = ModuleType(f"_symsel_{file.stem}_{digest[:8]}")
        module.__file__, sys.modules[module.__name__] = str(file), module
        module.__package__ = ".".join(file.parent.relative_to(folders[-1]).parts)
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        _imported[file] = digest, module, torch.get_default_dtype()
    _, module, dtype = _imported[file]
    torch.set_default_dtype(dtype)
    return getattr(module, name)


def _forget(helpers: list[Path], folders: list[Path], *, even_these: bool) -> None:
    """Python knows modules by name alone, and two projects may each have a `layers.py`."""
    names = {
        helper.relative_to(folder).parts[0].removesuffix(".py")
        for helper in helpers
        for folder in folders
        if helper.is_relative_to(folder)
    }
    for name in names:
        loaded = [key for key in sys.modules if key.partition(".")[0] == name]
        files = {local_file(key) for key in loaded} - {None}
        if files and (even_these or not files <= set(helpers)):
            for key in loaded:
                del sys.modules[key]
    importlib.invalidate_caches()
