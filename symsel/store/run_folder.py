"""One run's files. One that is damaged reads as missing, so the next command makes it again."""

import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from symsel.core.io import PARTIAL_SUFFIX, write_arrays
from symsel.core.outcome import Outcome, Split
from symsel.criteria.interface import Score
from symsel.store.access import load_arrays, read, sealed, unsealed, write
from symsel.store.locks import is_locked, locked
from symsel.store.migrations import upgraded
from symsel.store.records import KEY, REFERENCE, TRAINING, Job, Scoring, Stamp, TrainingRecord
from symsel.store.score_file import load_scores, pack_scores

WEIGHTS, OUTCOME, RECORD = "weights.safetensors", "outcome.npz", "training.json"
CHECKPOINT, JOB = "checkpoint.npz", "job.json"
OWN_FILE = re.compile(rf"{RECORD}|(scores|tests)/({KEY}|{REFERENCE})(-{KEY})?\.npz")


@dataclass(frozen=True)
class RunFolder:
    folder: Path

    @property
    def weights(self) -> Path:
        return self.folder / WEIGHTS

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Hold its lock. Gives False if another command has it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder, wait=False) as held:
            for leftover in self.folder.rglob(f".*{PARTIAL_SUFFIX}") if held else ():
                leftover.unlink(missing_ok=True)
            yield held

    def is_claimed(self) -> bool:
        return is_locked(self.folder)

    def is_trained(self) -> bool:
        return (record := self.training()) is not None and not self._altered(record)

    def has(self, scoring: Scoring) -> bool:
        """The trivial predictor's step is also the one that predicts on a test set."""
        if self.scores(scoring.key) is None:
            return False
        return scoring.criterion_key != REFERENCE or self.has_predictions(scoring.test)

    def damaged(self, key: str) -> list[Path]:
        """Those of the files that a step writes which are there, but not as they were written."""
        if key != TRAINING:
            test = self._predictions(key.removeprefix(f"{REFERENCE}-"))
            sound = {self._scores(key): self.scores(key), test: read(test, load_arrays)}
        elif record := self.training():
            return self._altered(record)
        else:
            sound = {self.folder / RECORD: None, self.folder / CHECKPOINT: self.checkpoint()}
        return [file for file, contents in sound.items() if contents is None and file.exists()]

    def training(self) -> TrainingRecord | None:
        def load(file: Path) -> TrainingRecord:
            return TrainingRecord.model_validate(upgraded(unsealed(file.read_bytes())))

        return read(self.folder / RECORD, load)

    def save_training(self, record: TrainingRecord, outcome: Outcome, weights: bytes) -> None:
        # Whatever is here describes an earlier training, which may not match this one to the bit.
        for stale in [self.folder / RECORD, *self.folder.glob("*/*.npz")]:
            if OWN_FILE.fullmatch(stale.relative_to(self.folder).as_posix()):
                stale.unlink(missing_ok=True)
        write(self.weights, weights)
        self.save_outcome(outcome)
        stamps = {name: _stamp(self.folder / name) for name in (WEIGHTS, OUTCOME)}
        stamped = record.model_copy(update={"files": stamps})
        write(self.folder / RECORD, sealed(stamped.model_dump_json(indent=1).encode()))
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def checkpoint(self) -> dict[str, Any] | None:
        return read(self.folder / CHECKPOINT, load_arrays)

    def val_errors(self) -> list[float]:
        """After each epoch so far, whether the training has ended or not."""
        if record := self.training():
            return record.val_error
        return list((self.checkpoint() or {}).get("val_error", ()))

    def has_checkpoint(self) -> bool:
        return (self.folder / CHECKPOINT).exists()

    def save_checkpoint(self, arrays: Mapping[str, Any]) -> None:
        write_arrays(self.folder / CHECKPOINT, arrays)

    def outcome(self, test: str = "") -> Outcome:
        """With the test set that has this digest."""
        outcome = Outcome.from_arrays(load_arrays(self.folder / OUTCOME))
        if self._is_in_outcome(test):
            return outcome
        return outcome.changed(test=Split(**load_arrays(self._predictions(test))))

    def save_outcome(self, outcome: Outcome) -> None:
        write_arrays(self.folder / OUTCOME, _compact(outcome.arrays))

    def has_predictions(self, test: str) -> bool:
        return self._is_in_outcome(test) or read(self._predictions(test), load_arrays) is not None

    def save_predictions(self, test: str, split: Split) -> None:
        write_arrays(self._predictions(test), _compact(split.arrays))

    def scores_on_all(self, scorings: Sequence[Scoring]) -> list[Score] | None:
        """One criterion's: on each test set, by its name, and once on training and validation."""
        found: list[Score] = []
        for scoring in scorings:
            if (scores := self.scores(scoring.key)) is None:
                return None
            found += [
                replace(score, test_set=scoring.test_set) if score.split == "test" else score
                for score in scores
                if score.split == "test" or scoring is scorings[0]
            ]
        return found

    def scores(self, key: str) -> list[Score] | None:
        return read(self._scores(key), load_scores)

    def cpu_seconds(self, key: str) -> float:
        """What those scores took."""
        return float(load_arrays(self._scores(key))["cpu_seconds"])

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

    def _predictions(self, test: str) -> Path:
        return self.folder / "tests" / f"{test}.npz"

    def _is_in_outcome(self, test: str) -> bool:
        return not test or ((record := self.training()) is not None and record.test == test)

    def _altered(self, record: TrainingRecord) -> list[Path]:
        """Read to the last byte, since a flipped bit changes neither a file's size nor its time."""
        files = (self.folder / name for name in (WEIGHTS, OUTCOME))
        return [file for file in files if read(file, _stamp) != record.files.get(file.name, "")]


def _compact(arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Features are most of a file, and a network usually computed them in float32."""
    with np.errstate(over="ignore"):
        halved = {k: a.astype(np.float32) for k, a in arrays.items() if k.endswith("features")}
    return {**arrays, **{k: a for k, a in halved.items() if np.array_equal(a, arrays[k])}}


def _stamp(file: Path) -> Stamp:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return Stamp(size=file.stat().st_size, crc32=checksum)
