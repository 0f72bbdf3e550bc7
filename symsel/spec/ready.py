"""The ready specs that `symsel init` prints."""

from pathlib import Path

from symsel.errors import InputError, suggest


def ready_spec(name: str) -> str:
    package = Path(__file__).parents[1]
    # A wheel carries the specs inside the package; a checkout keeps them beside it.
    folder = package / "specs" if (package / "specs").is_dir() else package.parent / "specs"
    specs = {file.stem: file for file in sorted(folder.glob("*.yaml"))}
    if (file := specs.get(name.removesuffix(".yaml"))) is None:
        raise InputError(f"no ready spec is called '{name}'; {suggest(name, specs)}")
    return file.read_text(encoding="utf-8")
