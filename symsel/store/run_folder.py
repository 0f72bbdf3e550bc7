"""One run's files. One that is damaged reads as missing, so the next command makes it again."""

import json
import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from symsel.core.io import PARTIAL_SUFFIX, read_arrays, write_arrays
from symsel.core.outcome import Outcome
from symsel.criteria.interface import Score
from symsel.store.access import LOCK, lock_on, read, write
from symsel.store.migrations import upgraded
from symsel.store.records import KEY, Job, Stamp, TrainingRecord
from symsel.store.score_file import load_scores, pack_scores

if TYPE_CHECKING:
    from filelock import BaseFileLock

TRAINING = "training"
"""The name of the step that is no criterion."""
REFERENCE = "reference"
"""What the trivial predictor's scores are kept by."""
WEIGHTS, OUTCOME, RECORD = "weights.safetensors", "outcome.npz", "training.json"
CHECKPOINT, JOB = "checkpoint.npz", "job.json"


@dataclass(frozen=True)
class RunFolder:
    folder: Path

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    def claim(self) -> "BaseFileLock | None":
        """The held lock, unless another command has it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if lock := self._try_lock():
            for leftover in self.folder.rglob(f".*{PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
        return lock

    def is_claimed(self) -> bool:
        if not (self.folder / LOCK).exists():
            return False
        try:
            lock = self._try_lock()
        except OSError:  # A folder that we may only read.
            return False
        if lock:
            lock.release()
        return lock is None

    def is_trained(self, *, thorough: bool = False) -> bool:
        """Unless `thorough`, a file with its recorded size and time is taken to be as it was."""
        record = self.training()
        return record is not None and not self._altered(record, thorough)

    def damaged(self, keys: Iterable[str] = ()) -> list[Path]:
        """Those of its files, and of these scores', that are there but not as they were written."""
        record = self.training()
        sound = {self._scores(key): self.scores(key) is not None for key in keys}
        sound[self.folder / RECORD] = record is not None
        if record is None:
            sound[self.folder / CHECKPOINT] = self.checkpoint() is not None
        unreadable = [file for file in sound if not sound[file] and file.exists()]
        return unreadable + (self._altered(record, thorough=True) if record else [])

    def training(self) -> TrainingRecord | None:
        def load(file: Path) -> TrainingRecord:
            return TrainingRecord.model_validate(upgraded(json.loads(file.read_bytes())))

        return read(self.folder / RECORD, load)

    def save_training(self, record: TrainingRecord, outcome: Outcome, weights: bytes) -> None:
        # Whatever is here describes an earlier training, which may not match this one to the bit.
        (self.folder / RECORD).unlink(missing_ok=True)
        for stale in self.folder.glob("scores/*.npz"):
            if re.fullmatch(KEY, stale.stem) or stale.stem == REFERENCE:
                stale.unlink()
        write(self.weights, weights)
        self.save_outcome(outcome)
        stamps = {name: _stamp(self.folder / name) for name in (WEIGHTS, OUTCOME)}
        stamped = record.model_copy(update={"files": stamps})
        write(self.folder / RECORD, stamped.model_dump_json(indent=1).encode())
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def checkpoint(self) -> dict[str, Any] | None:
        return read(self.folder / CHECKPOINT, _arrays)

    def has_checkpoint(self) -> bool:
        return (self.folder / CHECKPOINT).exists()

    def save_checkpoint(self, arrays: Mapping[str, Any]) -> None:
        write_arrays(self.folder / CHECKPOINT, arrays)

    def outcome(self) -> Outcome:
        return Outcome.from_arrays(_arrays(self.folder / OUTCOME))

    def save_outcome(self, outcome: Outcome) -> None:
        outcome.save(self.folder / OUTCOME)

    def scores(self, key: str) -> list[Score] | None:
        return read(self._scores(key), load_scores)

    def cpu_seconds(self, key: str) -> float:
        """What those scores took."""
        return float(_arrays(self._scores(key))["cpu_seconds"])

    def save_scores(
        self, key: str, scores: Sequence[Score], *, cpu_seconds: float = math.nan
    ) -> None:
        write_arrays(self._scores(key), pack_scores(scores) | {"cpu_seconds": cpu_seconds})
        self.forget_failure(key)

    def failure_log(self, step: str) -> Path:
        return self.folder / "failures" / f"{step}.txt"

    def failure(self, step: str) -> str | None:
        return read(self.failure_log(step), lambda f: f.read_text("utf-8").partition("\n")[0])

    def save_failure(self, step: str, reason: str, details: str) -> None:
        write(self.failure_log(step), f"{reason}\n\n{details}".encode(errors="replace"))

    def forget_failure(self, step: str) -> None:
        self.failure_log(step).unlink(missing_ok=True)

    def job(self) -> Job | None:
        return read(self.folder / JOB, lambda file: Job.model_validate_json(file.read_bytes()))

    def save_job(self, job: Job) -> None:
        write(self.folder / JOB, job.model_dump_json(indent=1).encode())

    def _scores(self, key: str) -> Path:
        return self.folder / "scores" / f"{key}.npz"

    def _try_lock(self) -> "BaseFileLock | None":
        from filelock import Timeout

        try:
            (lock := lock_on(self.folder)).acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def _altered(self, record: TrainingRecord, thorough: bool) -> list[Path]:
        def is_sound(file: Path) -> bool:
            state, stamp = file.stat(), record.files[file.name]
            untouched = state.st_mtime_ns == stamp.modified and not thorough
            return state.st_size == stamp.size and (untouched or _stamp(file).crc32 == stamp.crc32)

        files = (self.folder / name for name in (WEIGHTS, OUTCOME))
        return [file for file in files if not read(file, is_sound)]


def _arrays(file: Path) -> dict[str, Any]:
    with file.open("rb") as stream:
        return read_arrays(stream)


def _stamp(file: Path) -> Stamp:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(2**22):
            checksum = zlib.crc32(block, checksum)
    state = file.stat()
    return Stamp(size=state.st_size, modified=state.st_mtime_ns, crc32=checksum)
