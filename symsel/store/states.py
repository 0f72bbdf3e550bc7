"""The states of one training before its rate began to decay, from which longer ones go on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from symsel.core.io import write_arrays
from symsel.store.access import load_arrays, read


@dataclass(frozen=True)
class States:
    folder: Path

    def latest(self, at_most: int) -> dict[str, Any] | None:
        """The one after the most epochs, up to so many, that is not damaged."""
        epochs = [int(file.stem) for file in self.folder.glob("*.npz") if file.stem.isdecimal()]
        usable = sorted((epoch for epoch in epochs if epoch <= at_most), reverse=True)
        found = (read(self.folder / f"{epoch}.npz", load_arrays) for epoch in usable)
        return next(filter(None, found), None)

    def save(self, epochs: int, arrays: Mapping[str, Any]) -> None:
        write_arrays(self.folder / f"{epochs}.npz", arrays)
