"""The ready specs that `symsel init` prints."""

from pathlib import Path

from symsel.core.errors import InputError, suggest


def ready_spec(name: str) -> str:
    package = Path(__file__).parents[1]
    # A wheel carries the specs inside the package; a checkout keeps them beside it.
    folder = package / "specs" if (package / "specs").is_dir() else package.parent / "specs"
    files = sorted(folder.rglob("*.yaml"))
    specs = {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}
    if (file := specs.get(name.removesuffix(".yaml"))) is None:
        raise InputError(f"no ready spec is called '{name}'; {suggest(name, specs)}")
    return file.read_text(encoding="utf-8")
