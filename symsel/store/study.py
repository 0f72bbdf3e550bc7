"""A study as a whole: its manifest, and whose folder it is."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from symsel.core.errors import InputError
from symsel.core.outcome import Outcome
from symsel.store.access import read, write
from symsel.store.locks import locked
from symsel.store.migrations import upgraded
from symsel.store.records import FORMAT_VERSION, Manifest, RunEntry
from symsel.store.run_folder import RunFolder
from symsel.store.states import States

DEFAULT_ROOT = Path("runs")
MANIFEST = "study.json"
SCREEN = "screen"
MARK = ".symsel-study"
"""Says whose folder it is, even when the manifest is damaged."""


@dataclass(frozen=True)
class Study:
    folder: Path

    @classmethod
    def latest(cls, root: Path = DEFAULT_ROOT) -> "Study":
        studies = [
            cls(f.parent) for at in ("*", f"*/{SCREEN}") for f in root.glob(f"{at}/{MANIFEST}")
        ]
        if not studies:
            raise InputError(f"no study under {root}/; name its folder, or use 'symsel run' first")
        # A run rewrites the manifest as it starts, and a damaged neighbour must not get in the way.
        return max(studies, key=lambda study: (study.folder / MANIFEST).stat().st_mtime_ns)

    @classmethod
    def to_show(cls, folder: Path | None) -> "Study":
        """By default the latest. A folder in which nothing has been trained shows its screen."""
        if folder is None:
            return cls.latest()
        study = cls(folder)
        only_screened = (study.screen.folder / MANIFEST).exists() and not (
            folder / MANIFEST
        ).exists()
        return study.screen if only_screened else study

    @property
    def screen(self) -> "Study":
        return Study(self.folder / SCREEN)

    @property
    def figures(self) -> Path:
        return self.folder / "figures"

    def earlier(self, version: int) -> "Study":
        return Study(self.folder / f"format-{version}")

    def outcome(self, manifest: Manifest, run: RunEntry, test_set: str | None) -> Outcome:
        """As it is stored, with no model or structures behind it."""
        return self.run(run.id).outcome(manifest.test_set(run.target, test_set)[1])

    def states(self, lineage: str) -> States:
        return States(self.folder / "states" / lineage)

    def batch(self, name: str) -> Path:
        return self.folder / "slurm" / name

    def run(self, identity: str) -> RunFolder:
        return RunFolder(self.folder / "runs" / identity)

    def manifest(self) -> Manifest:
        if manifest := self.previous_manifest():
            return manifest
        if damaged := self.damaged():
            raise InputError(f"{damaged[0]} is damaged; running its spec again repairs it")
        state = "holds no study" if self.folder.exists() else "does not exist"
        raise InputError(f"{self.folder} {state}; 'symsel run SPEC --out DIR' writes one")

    def damaged(self) -> list[Path]:
        file = self.folder / MANIFEST
        return [file] if file.is_file() and not self.previous_manifest() else []

    def previous_manifest(self) -> Manifest | None:
        values = read(self.folder / MANIFEST, lambda file: dict(json.loads(file.read_bytes())))
        version = (values or {}).get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} has study format {version}, and this symsel reads up to "
                f"{FORMAT_VERSION}; upgrade symsel"
            )
        return read(self.folder / MANIFEST, lambda _: Manifest.model_validate(upgraded(values)))

    def check_usable(self, command: str) -> None:
        """Refuse a place where writing a study could overwrite somebody else's files."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file; give --out a folder")
        previous = self.previous_manifest()
        if previous and previous.command != command:
            held = f"{self.folder} holds the results of 'symsel {previous.command}'"
            raise InputError(f"{held}; give --out another folder")
        taken = [name for name in (MANIFEST, "runs") if (self.folder / name).exists()]
        # The mark is looked for last, since another command may be making the study just now.
        if taken and not (previous or (self.folder / MARK).exists()):
            theirs = f"{self.folder} is no study, and has a {taken[0]} of its own"
            raise InputError(f"{theirs}; give --out another folder")

    @contextmanager
    def writing(self, command: str) -> Iterator[None]:
        """Hold the study briefly. Each run has a lock of its own for the long work."""
        self.check_usable(command)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / MARK).touch()
        with locked(self.folder):
            yield

    def save_manifest(self, manifest: Manifest) -> None:
        previous = self.previous_manifest()
        if previous and previous.command == "run" and previous.format_version < FORMAT_VERSION:
            self._set_aside(previous)
        write(self.folder / MANIFEST, manifest.model_dump_json(indent=1).encode())

    def _set_aside(self, previous: Manifest) -> None:
        """No spec can bring back an earlier format's runs, so they become a study of their own."""
        earlier = self.earlier(previous.format_version)
        write(earlier.folder / MANIFEST, (self.folder / MANIFEST).read_bytes())
        (earlier.folder / "runs").mkdir(exist_ok=True)
        for run in previous.runs:
            if (folder := self.run(run.id).folder).exists():
                folder.rename(earlier.run(run.id).folder)
