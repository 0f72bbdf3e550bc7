"""Entrants from prediction files, and from symsel's own studies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from symsel.core.errors import InputError
from symsel.core.io import read_arrays
from symsel.data.files.tables import SUFFIXES
from symsel.data.predictions.arrays import predictions_from
from symsel.data.predictions.external import Predictions
from symsel.data.predictions.sheets import read_sheet
from symsel.data.targets import Task
from symsel.store import MISSING_OR_DAMAGED, Study


def load_predictions(
    paths: Sequence[Path],
    *,
    target: str | None = None,
    task: Task | None = None,
    test_set: str | None = None,
) -> Iterator[Predictions]:
    """A model is named after its file, with as much of the path as tells it from the others."""
    files = [path for path in paths if not path.is_dir()]
    for path in paths:
        if path.is_dir():
            several = len(paths) - len(files) > 1
            yield from _from_study(
                Study(path), target, test_set, f"{path.resolve().name}: " * several
            )
        else:
            yield _from_file(path, _name(path, files), task)


def _name(file: Path, files: Sequence[Path]) -> str:
    others = [other.absolute() for other in files if other is not file]
    parts = file.absolute().with_suffix("").parts
    for length in range(1, len(parts)):
        if all(other.with_suffix("").parts[-length:] != parts[-length:] for other in others):
            return "/".join(parts[-length:])
    return file.name


def _from_file(file: Path, model: str, task: Task | None) -> Predictions:
    try:
        if file.suffix.lower() in (*SUFFIXES, ".txt"):
            return predictions_from(read_sheet(file, task), model, str(file))
        with file.open("rb") as stream:
            return predictions_from(read_arrays(stream), model, str(file))
    except OSError as error:
        raise InputError(f"cannot read {file} ({error.strerror})") from error
    except ValueError as error:
        raise InputError(f"{file}: {error}") from error


def _from_study(
    study: Study, target: str | None, test_set: str | None, prefix: str
) -> Iterator[Predictions]:
    manifest = study.manifest()
    chosen = manifest.target(target)
    for entry in (entry for entry in manifest.runs if entry.target == chosen.name):
        folder, source = study.run(entry.id), f"{entry.model} in {study.folder}"
        try:
            entrant = Predictions.of(
                prefix + entry.model, study.outcome(manifest, entry, test_set), seed=entry.seed
            )
        except MISSING_OR_DAMAGED as error:
            raise InputError(f"{source} is not trained; run its spec again") from error
        seconds = training.seconds if (training := folder.training()) else entry.seconds
        yield replace(
            entrant, source=source, target=chosen, parameters=entry.parameters, seconds=seconds
        )
