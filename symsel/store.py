"""The study folder. No other code knows its layout.

study.json                        the manifest
runs/<id>/weights.safetensors
runs/<id>/outcome.npz
runs/<id>/training.json           written last
runs/<id>/scores/<key>.npz        one criterion's scores
runs/<id>/failures/<step>.txt     why training or a criterion failed, until it succeeds
figures/                          drawn on request
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile, is_zipfile

import numpy as np

from symsel.criteria.interface import Curve, Score
from symsel.errors import InputError
from symsel.files import PARTIAL_SUFFIX, atomic_writer, read_arrays, write_arrays
from symsel.outcome import Outcome
from symsel.records import FORMAT_VERSION, Manifest, TrainingRecord

DEFAULT_ROOT = Path("runs")
MANIFEST = "study.json"
LOCK = ".symsel-lock"
TRAINING = "training"
"""The name of the step that is no criterion."""
REFERENCE = "reference"
"""What the trivial predictor's scores are kept by."""

MISSING_OR_DAMAGED = (
    FileNotFoundError,
    NotADirectoryError,
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    BadZipFile,
)

Contents = TypeVar("Contents")


@dataclass(frozen=True)
class Study:
    folder: Path

    @classmethod
    def latest(cls, root: Path = DEFAULT_ROOT) -> "Study":
        studies = [cls(file.parent) for file in root.glob(f"*/{MANIFEST}")]
        if not studies:
            raise InputError(f"no study under {root}/; name its folder, or use 'symsel run' first")
        # A run rewrites the manifest as it starts, and a damaged neighbour must not get in the way.
        return max(studies, key=lambda study: (study.folder / MANIFEST).stat().st_mtime_ns)

    @property
    def figures(self) -> Path:
        return self.folder / "figures"

    def manifest(self) -> Manifest:
        if (manifest := self.previous_manifest()) is None:
            state = "holds no readable study" if self.folder.exists() else "does not exist"
            raise InputError(f"{self.folder} {state}; 'symsel run SPEC --out DIR' writes one")
        return manifest

    def previous_manifest(self) -> Manifest | None:
        values = _read(self.folder / MANIFEST, lambda file: dict(json.loads(file.read_bytes())))
        version = (values or {}).get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has study format {version}, and this symsel reads up to "
                f"{FORMAT_VERSION}; upgrade symsel"
            )
        return _read(self.folder / MANIFEST, lambda _: Manifest.model_validate(values))

    def check_usable(self, command: str) -> None:
        """Refuse a place where writing a study could overwrite somebody else's files."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; give --out a folder")
        previous = self.previous_manifest()
        if previous and previous.command != command:
            held = f"{self.folder} holds the results of 'symsel {previous.command}'"
            raise InputError(f"{held}; give --out another folder")
        ours = previous or (self.folder / LOCK).exists()
        if not ours and any((self.folder / name).exists() for name in (MANIFEST, "runs")):
            raise InputError(
                f"{self.folder} is no study, and has a {MANIFEST} or runs/ of its own; "
                "give --out another folder"
            )

    @contextmanager
    def writing(self, command: str) -> Iterator[None]:
        """Hold the study for one command."""
        from filelock import FileLock, Timeout  # Slow to import, and reports have no use for it.

        self.check_usable(command)
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / LOCK).acquire(blocking=False)
        except Timeout as error:
            busy = f"another command is writing to {self.folder}"
            raise InputError(f"{busy}; wait for it, or give --out another folder") from error
        with held:
            for leftover in (self.folder / "runs").rglob(f"*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield

    def save_manifest(self, manifest: Manifest) -> None:
        _write(self.folder / MANIFEST, manifest.model_dump_json(indent=1).encode())

    def run(self, identity: str) -> "RunFolder":
        return RunFolder(self.folder / "runs" / identity)


@dataclass(frozen=True)
class RunFolder:
    """One run's files. One that is damaged reads as missing, so the next run makes it again."""

    folder: Path

    @property
    def weights(self) -> Path:
        return self.folder / "weights.safetensors"

    def is_trained(self) -> bool:
        return self.training() is not None and is_zipfile(self.folder / "outcome.npz")

    def training(self) -> TrainingRecord | None:
        file = self.folder / "training.json"
        return _read(file, lambda file: TrainingRecord.model_validate_json(file.read_bytes()))

    def save_training(self, record: TrainingRecord, outcome: Outcome, weights: bytes) -> None:
        # Whatever is here describes an earlier training, which may not match this one to the bit.
        for stale in (self.folder / "training.json", *self.folder.glob("scores/*.npz")):
            stale.unlink(missing_ok=True)
        _write(self.weights, weights)
        self.save_outcome(outcome)
        _write(self.folder / "training.json", record.model_dump_json(indent=1).encode())
        self.failure_log(TRAINING).unlink(missing_ok=True)

    def save_outcome(self, outcome: Outcome) -> None:
        outcome.save(self.folder / "outcome.npz")

    def outcome(self) -> Outcome:
        with (self.folder / "outcome.npz").open("rb") as stream:
            return Outcome.from_arrays(read_arrays(stream))

    def scores(self, key: str) -> list[Score] | None:
        return _read(self.folder / "scores" / f"{key}.npz", _load_scores)

    def save_scores(self, key: str, scores: Sequence[Score]) -> None:
        write_arrays(self.folder / "scores" / f"{key}.npz", _pack_scores(scores))
        self.failure_log(key).unlink(missing_ok=True)

    def failure_log(self, step: str) -> Path:
        return self.folder / "failures" / f"{step}.txt"

    def failure(self, step: str) -> str | None:
        return _read(
            self.failure_log(step), lambda file: file.read_text("utf-8").partition("\n")[0]
        )

    def save_failure(self, step: str, reason: str, details: str) -> None:
        _write(self.failure_log(step), f"{reason}\n\n{details}".encode(errors="replace"))


def _pack_scores(scores: Sequence[Score]) -> dict[str, Any]:
    """JSON in which each array is a slice of one long array, since a file's members read slowly."""
    numbers = [np.empty(0)]

    def place(values: Any) -> list[int] | None:
        if values is None:
            return None
        start = sum(map(len, numbers))
        numbers.append(np.asarray(values, dtype=np.float64))
        return [start, start + len(values)]

    entries = []
    for score in scores:
        curve = score.curve
        line = vars(curve) | {"x": place(curve.x), "y": place(curve.y)} if curve else None
        spread = {"terms": place(score.terms), "replicates": place(score.replicates)}
        entries.append(vars(score) | spread | {"curve": line})
        del entries[-1]["resample"]
    return {"scores": json.dumps(entries).encode(), "numbers": np.concatenate(numbers)}


def _load_scores(file: Path) -> list[Score]:
    with file.open("rb") as stream, np.load(stream) as arrays:
        entries, numbers = json.loads(arrays["scores"].item()), arrays["numbers"]

    def fetch(entry: dict[str, Any], *names: str) -> dict[str, Any]:
        return entry | {name: numbers[slice(*entry[name])] for name in names if entry[name]}

    for entry in entries:
        entry["curve"] = entry["curve"] and Curve(**fetch(entry["curve"], "x", "y"))
    return [Score(**fetch(entry, "terms", "replicates")) for entry in entries]


def _read(file: Path, load: Callable[[Path], Contents]) -> Contents | None:
    try:
        return load(file)
    except MISSING_OR_DAMAGED:
        return None


def _write(file: Path, content: bytes) -> None:
    with atomic_writer(file) as stream:
        stream.write(content)
