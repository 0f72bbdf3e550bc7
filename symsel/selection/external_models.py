"""Predictions from files, and from symsel's own studies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from symsel.core.errors import InputError
from symsel.core.io import read_arrays
from symsel.data.files.tables import SUFFIXES
from symsel.data.predictions.arrays import predictions_from, text_of
from symsel.data.predictions.columns import check_roles
from symsel.data.predictions.external import Predictions
from symsel.data.predictions.sheets import read_sheet
from symsel.store import MISSING_OR_DAMAGED, Study


@dataclass(frozen=True)
class FileOptions:
    """What prediction files may leave unsaid."""

    task: str | None = None
    type: str | None = None
    irreps: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """A table's heading for each role, such as `id`."""

    @property
    def stated(self) -> dict[str, str]:
        given = {"task": self.task, "type": self.type, "irreps": self.irreps}
        return {key: value for key, value in given.items() if value}


def load_predictions(
    paths: Sequence[Path],
    *,
    options: FileOptions,
    target: str | None = None,
    test_set: str | None = None,
) -> Iterator[Predictions]:
    """A model is named after its file, with as much of the path as tells it from the others."""
    check_roles(options.columns)
    files = [path for path in paths if not path.is_dir()]
    for path in paths:
        if path.is_dir():
            several = len(paths) - len(files) > 1
            yield from _from_study(
                Study(path), target, test_set, f"{path.resolve().name}: " * several
            )
        else:
            yield _from_file(path, _name(path, files), options)


def _name(file: Path, files: Sequence[Path]) -> str:
    others = [other.absolute() for other in files if other is not file]
    parts = file.absolute().with_suffix("").parts
    for length in range(1, len(parts)):
        if all(other.with_suffix("").parts[-length:] != parts[-length:] for other in others):
            return "/".join(parts[-length:])
    return file.name


def _from_file(file: Path, model: str, options: FileOptions) -> Predictions:
    try:
        if file.suffix.lower() in (*SUFFIXES, ".txt"):
            arrays, notes = read_sheet(file, options.stated, options.columns)
        else:
            with file.open("rb") as stream:
                arrays, notes = read_arrays(stream), []
        for key, value in options.stated.items():
            if (own := text_of(arrays, key)).lower() not in ("", value.lower()):
                raise ValueError(f"its {key} is {own}, but --{key} says {value}; leave that out")
            arrays[key] = np.array(value)
        return predictions_from(arrays, model, str(file), notes)
    except OSError as error:
        raise InputError(f"cannot read {file} ({error.strerror})") from error
    except ValueError as error:
        raise InputError(f"{file}: {error}") from error


def _from_study(
    study: Study, target: str | None, test_set: str | None, prefix: str
) -> Iterator[Predictions]:
    """Of several training sizes, the largest."""
    manifest = study.manifest()
    chosen = manifest.target(target)
    *smaller, runs = manifest.runs_by_size(chosen.name)
    note = (
        f"Of the training sizes in {study.folder.name}, only the largest is compared "
        f"({runs[0].train_size or 0:,} examples)."
    )
    for entry in runs:
        folder, source = study.run(entry.id), f"{entry.model} in {study.folder}"
        try:
            found = Predictions.of(
                prefix + entry.model, study.outcome(manifest, entry, test_set), seed=entry.seed
            )
        except MISSING_OR_DAMAGED as error:
            raise InputError(f"{source} is not trained; run its spec again") from error
        yield replace(
            found,
            source=source,
            target=chosen,
            parameters=entry.parameters,
            seconds=training.seconds if (training := folder.training()) else entry.seconds,
            notes=(note,) * bool(smaller),
        )
