"""Where the files are, and what their paths and keys say of splits and classes."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, model_validator

from symsel.core.errors import SpecError, find_name
from symsel.core.fields import NO_CLASS, Target
from symsel.core.numerals import to_text
from symsel.core.options import Options, SpecPath, refuse_repeats
from symsel.core.prose import first_few, plural
from symsel.core.splits import set_name_of, split_called, split_of_test_set, splits_called
from symsel.data.contents import Contents
from symsel.data.files.reading import Reading

FOLDER_KEY = "class"
OR_IGNORE = "or add 'split: {official: false}' to ignore the given split"

Splits = NDArray[np.str_]
"""Each structure's split, or nothing."""
Paths = Annotated[
    list[SpecPath], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]


def _check_names(sets: dict[str, Paths]) -> dict[str, Paths]:
    for name, paths in sets.items():
        if (name or len(sets) > 1) and not re.fullmatch(r"\w[\w .+=-]{0,39}", name):
            raise ValueError(
                f"'{name[:40]}' cannot name a test set; use up to 40 letters, digits and _ . + = -"
            )
        if name and not paths:
            raise ValueError(f"the test set '{name}' has no files")
    # Their predictions are stored in files, and some file systems ignore letter case.
    refuse_repeats([name.lower() for name in sets])
    return {name: paths for name, paths in sets.items() if paths}


class Locations(Options):
    """Files, folders or globs: for all the data, or for each split."""

    all: Paths = Field(default=[])
    train: Paths = Field(default=[])
    val: Paths = Field(default=[])
    test: Annotated[
        dict[str, Paths],
        BeforeValidator(lambda value: value if isinstance(value, dict) else {"": value}),
        AfterValidator(_check_names),
    ] = Field(default={})
    """By the name of each test set. A lone one needs none."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, dict):
            names = refuse_repeats([split_called(str(key)) or key for key in value])
            return dict(zip(names, value.values(), strict=True))
        return value if isinstance(value, cls) else {"all": value}

    @model_validator(mode="after")
    def _has_training_data(self) -> "Locations":
        if bool(self.all) == bool(self.train) or (self.all and (self.val or self.test)):
            raise ValueError("should be one path, or paths for train and any of val and test")
        return self

    @field_serializer("test", mode="wrap")
    def _as_written(self, sets: dict[str, Paths], usual: Callable[[Any], Any]) -> Any:
        return usual(sets).get("", usual(sets) or [])

    def by_split(self) -> Iterator[tuple[str, Path]]:
        """Every path, with its split if it is given for one."""
        tests = {split_of_test_set(name): paths for name, paths in self.test.items()}
        for split, paths in ({"": self.all, "train": self.train, "val": self.val} | tests).items():
            yield from ((split, path) for path in paths)


def split_in(path: PurePosixPath) -> str:
    """By a folder such as `train`, or a word of the file's name, as in `water_test.xyz`."""
    words = [*path.parent.parts, *re.split(r"[^A-Za-z]+", path.stem)]
    return next(filter(None, map(split_called, words)), "")


def with_own_ids(reading: Reading, splits: Splits) -> Reading:
    """Name the structures of each test set apart, so that none changes the ids of the others."""
    tests = [split for split in dict.fromkeys(splits.tolist()) if set_name_of(split) is not None]
    if not (tests and "train" in splits):
        return reading
    ids, rest = reading.structures.ids.astype(object), np.flatnonzero(~np.isin(splits, tests))
    ids[rest] = reading.ids_of(rest)
    taken = set(ids[rest])
    for split in tests:
        own = reading.ids_of(rows := np.flatnonzero(splits == split)).tolist()
        folder = set_name_of(split) or split
        ids[rows] = own if taken.isdisjoint(own) else [f"{folder}/{name}" for name in own]
    return replace(reading, structures=replace(reading.structures, ids=ids.astype(str)))


def is_given_by_files(splits: Splits, reading: Reading, rows: NDArray[np.int64]) -> bool:
    """Whether the names of these rows' files divide them. A split with a hole in it is refused."""
    kinds = set(splits[rows].tolist())
    # In a folder with a file for each molecule, `val.xyz` is valine.
    if len(kinds) <= 1 or (kinds == {"", "val"} and len(reading.paths) == len(splits)):
        return False
    named = first_few(sorted(kinds - {""}))
    if odd := list(dict.fromkeys(reading.paths[reading.sources[rows[splits[rows] == ""]]])):
        problem = f"the files are named for the splits {named}, but not {first_few(odd, 5)}"
    elif "train" not in kinds:
        problem = f"the files are named for the splits {named}, but none for train"
    else:
        return True
    fix = "list each split's files as in 'path: {train: [a.xyz, b.xyz], test: c.xyz}'"
    raise SpecError(("path",), f"{problem}; {fix}, {OR_IGNORE}")


def split_key(contents: Contents, targets: list[str]) -> str | None:
    """The key that gives each structure's split. One with an odd value is refused."""
    found = {}
    for target, values in contents.labels.items():
        if values.dtype.kind in "US" and values.ndim == 1 and not target.per_point:
            names, places = np.unique(to_text(values), return_inverse=True)
            splits = splits_called(names)
            # A key of another name must also have two splits, since `train` may be a class.
            fewest = 1 if target.name.lower() == "split" else 2
            named = len(set(splits) - {""}) >= fewest and len(set(splits)) > 1
            if named and not find_name(target.name, targets):
                found[target.name] = splits[places]
    if usual := find_name("split", found):
        found = {usual: found[usual]}
    found = {key: splits for key, splits in found.items() if usual or (splits != "").mean() > 0.5}
    if len({splits.tobytes() for splits in found.values()}) > 1:
        problem = f"the keys {first_few(list(found))} each give a split"
        raise SpecError(("split",), f"{problem}; choose one with 'given: KEY', {OR_IGNORE}")
    for key, splits in found.items():
        if len(odd := np.flatnonzero(splits == "")):
            value = first_few([str(contents[key][odd[0]])])
            more = f" (and in {plural(len(odd) - 1, 'more structure')})" if len(odd) > 1 else ""
            what = f"is '{value}', not train, val or test" if value else "is missing"
            fix = "correct it, move such structures to a file for a named test set"
            where = contents.place(odd[0], key)
            raise SpecError(("split",), f"{where}: '{key}' {what}{more}; {fix}, {OR_IGNORE}")
        if "train" not in splits:
            raise SpecError(("split",), f"no structure has {key} = train; correct it, {OR_IGNORE}")
        return key
    return None


def folder_classes(reading: Reading, rest: NDArray[np.bool_]) -> Mapping[Target, NDArray[np.int64]]:
    """The first level of folders that differ, other than `train` and its kin.

    Only the structures that are not in a test set, `rest`, decide the level and the order.
    """
    folders = [
        [part for part in PurePosixPath(path).parent.parts if not split_called(part)]
        for path in reading.paths.tolist()
    ]
    own = np.unique(reading.sources[rest]).tolist()
    for depth, level in enumerate(zip(*(folders[source] for source in own), strict=False)):
        if 1 < len(known := sorted(set(level))) <= rest.sum() / 2:
            names = [parts[depth] if depth < len(parts) else "" for parts in folders]
            classes = (*known, *sorted(set(names) - {"", *known}))
            indices = np.array([classes.index(name) if name else NO_CLASS for name in names])
            return {Target(FOLDER_KEY, classes=classes): indices[reading.sources]}
    return {}
