"""The data set that a spec gets when it gives a `path` and no name."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, SpecError, find_name
from symsel.core.fields import Target
from symsel.core.numerals import to_text
from symsel.core.options import SpecPath
from symsel.core.prose import first_few, plural
from symsel.core.splits import rows_by_split, set_name_of, splits_called
from symsel.data.contents import POINT_NUMBER, Contents
from symsel.data.dataset import Dataset
from symsel.data.files.clouds import prepared_clouds
from symsel.data.files.formats import ReadOptions, companions
from symsel.data.files.isolated import isolated_atoms, lone_values
from symsel.data.files.joining import Join, join, table_beside
from symsel.data.files.locations import (
    FOLDER_KEY,
    Locations,
    Splits,
    folder_classes,
    is_given_by_files,
    split_in,
    split_key,
    with_own_ids,
)
from symsel.data.files.reading import Reading, read_files
from symsel.data.files.sources import find_files, notes_on_unread
from symsel.data.files.tables import CsvTable
from symsel.data.files.unused import unused_notes
from symsel.data.problem import Problem
from symsel.data.targets import FieldOptions, TargetOptions

Mask = NDArray[np.bool_]


@dataclass
class Findings:
    """What reading the files settled, besides their contents."""

    options: dict[str, Any] = field(default_factory=dict)
    """Those that the spec left open, with the values that they took."""
    split_key: str | None = None
    split_error: SpecError | None = None
    """Kept for when the data is divided, since the files can be read and predicted without."""
    files: dict[Path, str] = field(default_factory=dict)
    """Each with the split that its name gives, if the names divide the data."""


class Files(Dataset, ReadOptions):
    """Your own molecules, crystals or shapes; a spec that gives only a `path` gets this."""

    name: str = "files"
    path: Locations  # type: ignore[assignment]
    labels: SpecPath | None = None
    """A CSV file of targets."""
    id: str | None = None
    """Its column that names the structures."""
    row_order: bool = False
    """Whether its rows are in the order of the structures, so that it needs no ids."""
    skip_unlabelled: bool = False
    rescale: bool | None = None
    """Whether each shape is scaled to radius 1."""

    @cached_property
    def findings(self) -> Findings:
        """Filled in by `read`."""
        return Findings()

    def sources(self) -> list[Path]:
        paths = [path for _, path in self.path.by_split()]
        files = [file for path in paths for file, _ in find_files(path)]
        tables = [self.labels, *(table_beside(path, files) for path in paths)]
        return [*files, *filter(None, tables), *companions(files)]

    def problem(self, name: str) -> Problem:
        if self.contents and self.findings.split_error:
            raise self.findings.split_error
        return super().problem(name)

    def read(self) -> Contents:
        reading, splits = self._read_files()
        notes, in_test_files = list(reading.notes), _in_tests(splits)
        notes += notes_on_unread((path for _, path in self.path.by_split()), self.sources())
        by_folder = folder_classes(reading, ~in_test_files)
        own = [*reading.columns, *(key.name for key in (*reading.arrays, *by_folder))]
        joined = self._join(reading, own, notes)
        columns = dict(reading.columns) | dict(self._joined_columns(joined))
        labels = {Target(key, reading.units.get(key, "")): each for key, each in columns.items()}
        labels |= reading.arrays
        if not find_name(FOLDER_KEY, (key.name for key in labels)):
            labels |= by_folder

        def locate(row: int, key: str) -> str:
            if joined and find_name(key, joined.table.header):
                return joined.place(row, reading)
            return reading.place(row)

        names = [key.name for key in labels]
        usual = [key for name in ("energy", FOLDER_KEY) if (key := find_name(name, names))]
        whole = Contents(
            reading.structures,
            labels,
            usual=usual[:1],
            misfits=reading.misfits,
            notes=notes,
            locate=locate,
        )
        lone = isolated_atoms(whole)
        isolated = self._isolated(whole, lone, in_test_files, notes)
        kept = np.flatnonzero(~lone & self._labelled(whole, lone, splits, notes))
        if not len(kept):
            raise InputError(f"{reading.labels[0]} holds no structure to learn from")
        contents = replace(
            whole if len(kept) == len(lone) else _part(whole, kept), isolated=isolated
        )
        splits = self._splits_given(contents, splits, reading, kept, notes)
        official = rows_by_split(splits) if len(set(splits.tolist())) > 1 else None
        contents = self._prepared(replace(contents, official=official), ~_in_tests(splits), notes)
        notes += unused_notes(contents, self._keys(contents), self._other_keys(contents))
        return contents

    def _keys(self, contents: Contents) -> list[Target]:
        """Of the targets."""
        names = [each.name for each in self.targets or ()] or contents.usual
        return list(filter(None, map(contents.target, names or contents.keys)))

    def _other_keys(self, contents: Contents) -> list[Target]:
        names = [self.split.given, self.findings.split_key, *(each.name for each in self.inputs)]
        return list(filter(None, map(contents.target, filter(None, names))))

    def _read_files(self) -> tuple[Reading, Splits]:
        """With each structure's split, where its path gives one."""
        found = []
        stated: dict[Path, str] = {}
        for split, path in self.path.by_split():
            for file, relative in find_files(path):
                if file not in stated:
                    stated[file] = split
                    found.append((file, relative))
                elif stated[file] != split:
                    raise InputError(f"{file} is given for both {stated[file]} and {split}")
        reading = read_files(found, self)
        splits = np.array(list(stated.values()))[reading.files]
        if self.path.all:
            splits = np.array([split_in(PurePosixPath(path)) for path in reading.paths.tolist()])
            if len(splits) == len(found):
                self.findings.files = dict(zip(stated, splits.tolist(), strict=True))
        splits = splits[reading.sources]
        return with_own_ids(reading, splits), splits

    def _splits_given(
        self,
        contents: Contents,
        by_path: Splits,
        reading: Reading,
        kept: NDArray[np.int64],
        notes: list[str],
    ) -> Splits:
        """For the structures that are kept: by their paths, or else by a key."""
        emptied = sorted(set(by_path.tolist()) - set(by_path[kept].tolist()))
        if emptied and not self.path.all:
            raise SpecError(("path",), f"{emptied[0]} has no structure with the targets")
        files, self.findings.files = self.findings.files, {}
        try:
            if is_given_by_files(by_path, reading, kept):
                self.findings.files = files
                return by_path[kept]
            targets = [each.name for each in self.targets or ()]
            if not self.split.given and (key := split_key(contents, targets)):
                self.findings.split_key = key
                notes += [f"The key '{key}' gives the split."] * self.split.official
                return splits_called(to_text(contents[key]))
        except SpecError as error:
            if self.split.official and not self.split.given:
                self.findings.split_error = error
        return np.full(len(kept), "")

    def _isolated(
        self, whole: Contents, lone: Mask, in_test_files: Mask, notes: list[str]
    ) -> dict[str, dict[int, float]]:
        """Those in a test set are passed over, since no test set may affect training."""
        if ignored := int((lone & in_test_files).sum()):
            notes.append(f"{plural(ignored, 'isolated atom')} in the test files: left out.")
        if not len(rows := np.flatnonzero(lone & ~in_test_files)):
            return {}
        count = plural(len(rows), "isolated atom")
        notes.append(f"The per-element baseline starts from {count}, which are not scored.")
        named = [each.name for each in self.targets or ()] or whole.usual
        return dict(lone_values(whole, rows, named))

    def _join(self, reading: Reading, own: Collection[str], notes: list[str]) -> Join | None:
        """`own` are the keys that the structures have without a table."""
        if self.id and self.row_order:
            raise SpecError(("row_order",), "cannot go with 'id'; keep one of the two")
        asked = [target.name for target in self.targets or ()]
        asked += [each.name for each in self.inputs if each.name != POINT_NUMBER]
        asked += filter(None, [self.split.by, self.split.given])
        file = self.labels
        # Targets that the structures hold themselves are not overruled by a table unasked.
        served = asked and all(find_name(name, own) for name in asked)
        if not (file or served) and len(self.path.all) == 1:
            file = table_beside(self.path.all[0], [Path(label) for label in reading.labels])
        if file is None:
            return None
        try:
            joined = join(CsvTable.read(file), reading, self.id, row_order=self.row_order)
        except InputError as error:
            if self.labels or asked or not own:
                raise SpecError(("labels",), str(error)) from error
            notes.append(f"A table is not used: {error}.")
            return None
        notes.append(joined.note)
        if both := [key for key in joined.keys if key in reading.columns]:
            notes.append(f"The table's {first_few(both)} is used in place of the structures' own.")
        how = {"row_order": True} if joined.id_column is None else {"id": joined.id_column}
        self.findings.options |= {"labels": str(file)} | {k: v for k, v in how.items() if v}
        return joined

    def _joined_columns(self, joined: Join | None) -> Iterator[tuple[str, NDArray[np.str_]]]:
        if joined is None:
            return
        asked = [target.name for target in self.targets or ()]
        for name in joined.keys:
            try:
                yield name, joined.values(name)
            except InputError as error:
                # A doubtful column matters only if it is used.
                if not asked or find_name(name, asked):
                    raise SpecError(("labels",), str(error)) from error

    def _labelled(self, whole: Contents, lone: Mask, splits: Splits, notes: list[str]) -> Mask:
        labelled = np.ones(len(lone), dtype=bool)
        if self.skip_unlabelled and not self.targets:
            raise SpecError(("targets",), "is required with 'skip_unlabelled'")
        for target, values in _fields(whole, self.targets or ()) if self.skip_unlabelled else ():
            if target.per_point:
                continue
            missing = target.is_missing(values)
            for split in filter(set_name_of, set(splits.tolist())):
                # A named test set that lacks one target is still scored on the others.
                missing[splits == split] &= not missing[splits == split].all()
            labelled &= ~missing
        if skipped := int((~labelled & ~lone).sum()):
            notes.append(f"{plural(skipped, 'structure')} with a missing target: left out.")
        return labelled

    def _prepared(self, contents: Contents, deciding: Mask, notes: list[str]) -> Contents:
        """Clouds get one size, and perhaps one radius. No test set has a say in either."""
        if not contents.structures.is_cloud:
            if self.points or self.rescale:
                raise SpecError(("points" if self.points else "rescale",), "is for shapes only")
            return contents
        targets = self.targets or [TargetOptions(name=key.name) for key in self._keys(contents)]
        prepared, settled = prepared_clouds(
            contents,
            targets=[field for field, _ in _fields(contents, targets)],
            inputs=[field for field, _ in _fields(contents, self.inputs)],
            points=self.points,
            rescale=self.rescale,
            deciding=deciding,
            notes=notes,
        )
        self.findings.options |= settled
        return prepared


def _fields(
    contents: Contents, asked: Sequence[FieldOptions]
) -> Iterator[tuple[Target, NDArray[Any]]]:
    for options in asked:
        with suppress(InputError):  # It is reported later, at its own place in the spec.
            yield contents.field(options)


def _in_tests(splits: Splits) -> Mask:
    """Nothing is a test set unless there is something to train on."""
    tests = [split for split in set(splits.tolist()) if set_name_of(split) is not None]
    return np.isin(splits, tests) & ("train" in splits)


def _part(whole: Contents, rows: NDArray[np.int64]) -> Contents:
    structures = whole.structures
    return replace(
        whole,
        structures=structures.select(rows),
        labels={key: structures.values_of(key, each, rows) for key, each in whole.labels.items()},
        locate=lambda row, key: whole.place(rows[row], key),
    )
