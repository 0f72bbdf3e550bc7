"""Telling when a plugin's code has changed."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

OWN_PACKAGE = __name__.partition(".")[0]
LIBRARY_FOLDERS = ("site-packages", "dist-packages")

_first_digests: dict[type, str] = {}


def code_digest(plugin: type) -> str:
    """Hash a plugin's whole package, and every local module that it imports, even indirectly.

    A module is local unless it is symsel, in the standard library, or another installed project's.
    """
    if is_built_in(plugin):
        return _own_digest()
    first = plugin.__module__.partition(".")[0]
    sources: dict[str, list[bytes]] = {}
    waiting, siblings = [first], _installed_with(first)
    while waiting:
        if (name := waiting.pop()) in sources or name in (OWN_PACKAGE, *sys.stdlib_module_names):
            continue
        places = [
            place
            for place in _places(name)
            if place.parent.name not in LIBRARY_FOLDERS or name == first or place.name in siblings
        ]
        sources[name] = [source for place in places for source in _sources(place)]
        waiting += [imported for source in sources[name] for imported in _imports(source)]
    digest = _hash([source for name in sorted(sources) for source in sources[name]])
    _first_digests.setdefault(plugin, digest)
    return digest


def is_built_in(plugin: type) -> bool:
    return plugin.__module__.partition(".")[0] == OWN_PACKAGE


def edited_since_import(plugin: type) -> bool:
    """This process then runs other code than its files hold."""
    digest = code_digest(plugin)
    return digest != _first_digests.get(plugin, digest)


@cache
def _own_digest() -> str:
    return _hash(_sources(Path(__file__).parents[1]))


def _hash(sources: list[bytes]) -> str:
    return hashlib.sha256(b"\0".join(sources)).hexdigest()


def _places(name: str) -> list[Path]:
    """The file or folders of a top-level module, found without importing it."""
    if module := sys.modules.get(name):
        folders, file = getattr(module, "__path__", None), getattr(module, "__file__", None)
    elif spec := find_spec(name):
        folders, file = spec.submodule_search_locations, spec.origin if spec.has_location else None
    else:
        return []
    return [Path(place) for place in folders or [file] if place]


def _sources(place: Path) -> list[bytes]:
    files = sorted(place.rglob("*.py")) if place.is_dir() else [place]
    return [file.read_bytes() for file in files if file.is_file()]


@cache
def _installed_with(name: str) -> set[str]:
    """The top-level files and folders of the installed project that holds this module."""
    for place in (place for place in _places(name) if place.parent.name in LIBRARY_FOLDERS):
        for record in place.parent.glob("*.dist-info/RECORD"):
            lines = record.read_text(errors="replace").splitlines()
            if place.name in (tops := {line.split(",")[0].split("/")[0] for line in lines}):
                return tops
    return set()


@cache
def _imports(source: bytes) -> list[str]:
    """Read from the text, since a family imports its network only when it builds one."""
    with suppress(SyntaxError, ValueError):
        names = (name.partition(".")[0] for name in imported_names(ast.parse(source)))
        return [name for name in names if name.isidentifier()]
    return []


def imported_names(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=str(name), level=0):
                yield name
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield name
