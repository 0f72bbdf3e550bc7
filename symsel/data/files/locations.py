"""Where the files are, and what their paths say of splits and classes."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from symsel.core.fields import Target
from symsel.core.options import Options, SpecPath
from symsel.core.splits import Rows, rows_by_split, split_called
from symsel.data.files.reading import Reading

FOLDER_KEY = "class"

Paths = Annotated[
    list[SpecPath], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


class Locations(Options):
    """Files, folders or globs: for all the data, or for each split."""

    all: Paths = Field(default=[])
    train: Paths = Field(default=[])
    val: Paths = Field(default=[])
    test: Paths = Field(default=[])

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {split_called(str(key)) or key: paths for key, paths in value.items()}
        return value if isinstance(value, cls) else {"all": value}

    @model_validator(mode="after")
    def _has_training_data(self) -> "Locations":
        if bool(self.all) == bool(self.train) or (self.all and (self.val or self.test)):
            raise ValueError("should be one path, or paths for train and any of val and test")
        return self


def split_in(path: PurePosixPath) -> str:
    """By a folder such as `train`, or a word of the file's name, as in `water_test.xyz`."""
    words = [*path.parent.parts, *re.split(r"[^A-Za-z]+", path.stem)]
    return next(filter(None, map(split_called, words)), "")


def rows_of(splits: NDArray[np.str_]) -> Rows | None:
    rows = rows_by_split(splits)
    return rows if "train" in rows and len(rows) > 1 and "" not in splits else None


def folder_classes(reading: Reading) -> Mapping[Target, NDArray[np.int64]]:
    """The first level of folders that differ, other than `train` and its kin."""
    folders = [
        [part for part in PurePosixPath(path).parent.parts if not split_called(part)]
        for path in reading.paths.tolist()
    ]
    for level in zip(*folders, strict=False):
        classes, indices = np.unique(level, return_inverse=True)
        if 1 < len(classes) <= len(reading.structures) / 2:
            return {Target(FOLDER_KEY, classes=tuple(classes.tolist())): indices[reading.sources]}
    return {}
