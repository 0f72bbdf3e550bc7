"""A module's class in a local file: the code that it depends on, and importing it."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from symsel.core.digests import imported_names
from symsel.core.errors import suggest

DEFINITIONS = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
LOOKUPS_BY_NAME = {"globals", "vars", "eval", "exec"}

_imported: dict[Path, tuple[str, ModuleType]] = {}


def check_defined(file: Path, name: str) -> None:
    """Without importing it. Raises `ValueError`."""
    if not file.is_file():
        raise ValueError(f"{file} does not exist; a module's file is relative to the spec")
    if (statements := _statements(file)) is None:
        return  # Its syntax error fails that model alone, with the line.
    nodes = [node for statement in statements for node in ast.walk(statement)]
    names = {node.name for node in nodes if isinstance(node, DEFINITIONS)}
    names |= {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}
    names |= {each for statement in statements for each in _defined(statement)}
    if not names & {name, "*"}:
        classes = [each.name for each in statements if isinstance(each, ast.ClassDef)]
        advice = suggest(name, classes) if classes else "it defines no class"
        raise ValueError(f"{file.name} has no '{name}'; {advice}")


def file_digest(file: Path, name: str) -> str:
    """Of the statements that `name` depends on, and of the local files that this one imports.

    So a comment, or another network in the same file, can be edited with no new training.
    """
    if (statements := _statements(file)) is None:
        return hashlib.sha256(file.read_bytes()).hexdigest()
    wanted = {name}
    kept: list[ast.stmt] = []
    while (found := [s for s in statements if not _defined(s) or _defined(s) & wanted]) != kept:
        kept = found
        wanted |= {node.id for s in kept for node in ast.walk(s) if isinstance(node, ast.Name)}
    code = [ast.dump(each).encode() for each in (statements if wanted & LOOKUPS_BY_NAME else kept)]
    local = _local_files(ast.Module(kept, []), file.parent, {file})
    return hashlib.sha256(
        b"\0".join([name.encode(), *code, *map(Path.read_bytes, local)])
    ).hexdigest()


def import_from(file: Path, name: str) -> Any:
    """The file's folder is importable, as it is for a script. An edited file is run again."""
    tree = ast.Module(_statements(file) or [], [])
    sources = [file, *_local_files(tree, file.parent, {file})]
    digest = hashlib.sha256(b"\0".join(map(Path.read_bytes, sources))).hexdigest()
    if _imported.get(file, ("",))[0] != digest:
        for key, loaded in list(sys.modules.items()):
            if Path(vars(loaded).get("__file__") or "") in sources[1:]:
                del sys.modules[key]
        module = ModuleType(f"_symsel_{file.stem}_{digest[:8]}")
        module.__file__, sys.modules[module.__name__] = str(file), module
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        with redirect_stdout(sys.stderr):  # Standard output is for results.
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
        _imported[file] = digest, module
    return getattr(_imported[file][1], name)


def _statements(file: Path) -> list[ast.stmt] | None:
    """Those that an import runs."""
    try:
        body = ast.parse(file.read_bytes()).body
    except (SyntaxError, ValueError):
        return None
    guard = "__name__ == '__main__'"
    return [s for s in body if not (isinstance(s, ast.If) and ast.unparse(s.test) == guard)]


def _defined(statement: ast.stmt) -> set[str]:
    """The names that it binds, if that is all it does. A decorator may register what it gets."""
    if isinstance(statement, DEFINITIONS):
        return set() if statement.decorator_list else {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(each.asname or each.name).partition(".")[0] for each in statement.names} - {"*"}
    if isinstance(statement, ast.Assign) and all(
        isinstance(t, ast.Name) for t in statement.targets
    ):
        return set(map(ast.unparse, statement.targets))
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return {"__doc__"} if is_docstring else set()


def _local_files(tree: ast.AST, folder: Path, seen: set[Path]) -> Iterator[Path]:
    for name in dict.fromkeys(each.partition(".")[0] for each in imported_names(tree)):
        for file in [folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))]:
            if file.is_file() and file not in seen:
                seen.add(file)
                yield file
                yield from _local_files(ast.Module(_statements(file) or [], []), folder, seen)
