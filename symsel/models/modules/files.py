"""A module's class in a local file, and the code that it depends on. Nothing is imported."""

import ast
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from symsel.core.digests import imported_names
from symsel.core.errors import suggest

DEFINITIONS = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
LOOKUPS_BY_NAME = {"globals", "vars", "eval", "exec"}
IMPORTS_BY_NAME = re.compile("import_module|__import__")
"""With these, any file of a package may be imported."""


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
    kept = statements if wanted & LOOKUPS_BY_NAME else kept
    helpers = _local_files(file, kept, import_folders(file), {file})
    code = [name, *map(ast.unparse, kept), *map(_code_of, helpers)]
    return hashlib.sha256("\0".join(code).encode()).hexdigest()


def local_imports(file: Path) -> list[Path]:
    """The files of the user's project that this one imports, even indirectly."""
    return list(_local_files(file, _statements(file) or [], import_folders(file), {file}))


def import_folders(file: Path) -> list[Path]:
    """Its own, as for a script, and if it lies in a package, the folder that holds that."""
    tree = ast.Module(_statements(file) or [], [])
    depth = max(
        (node.level for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)), default=0
    )
    # A package needs no `__init__.py`, and then shows only in how the file imports from it.
    folders = file.parents[:-1]
    dotted = [parts for level, parts in _imports(tree) if not level and len(parts) > 1]
    for at, folder in enumerate(folders):
        inner = (folder / parts[1] for parts in dotted if parts[0] == folder.name)
        if any(each.is_dir() or each.with_name(f"{each.name}.py").is_file() for each in inner):
            depth = max(depth, at + 1)
            break
    while depth < len(folders) and (folders[depth] / "__init__.py").is_file():
        depth += 1
    return list(dict.fromkeys([file.parent, file.parents[min(depth, len(folders))]]))


def _code_of(file: Path) -> str:
    statements = _statements(file)
    return (
        file.read_bytes().hex() if statements is None else ast.unparse(ast.Module(statements, []))
    )


def _imports(tree: ast.AST) -> Iterator[tuple[int, list[str]]]:
    """The leading dots and the parts of each name that may be a module."""
    yield from ((0, name.split(".")) for name in imported_names(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, each.name]) for each in node.names)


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


def _local_files(
    importer: Path, statements: list[ast.stmt], folders: list[Path], seen: set[Path]
) -> Iterator[Path]:
    tree, files = ast.Module(statements, []), []
    for level, parts in _imports(tree):
        for folder in importer.parents[level - 1 : level] if level else folders:
            files += [folder / "__init__.py"] * bool(level)
            for part in filter(str.isidentifier, parts):
                files += [folder / f"{part}.py", (folder := folder / part) / "__init__.py"]
    if importer.with_name("__init__.py").is_file() and IMPORTS_BY_NAME.search(ast.unparse(tree)):
        files += sorted(importer.parent.rglob("*.py"))
    for file in files:
        if file not in seen and file.is_file():
            seen.add(file)
            yield file
            yield from _local_files(file, _statements(file) or [], folders, seen)
