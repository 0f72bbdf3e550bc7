"""The data set that a spec gets when it gives a `path` and no name."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, SpecError, find_name
from symsel.core.fields import Target
from symsel.core.numerals import are_numbers, to_text
from symsel.core.options import SpecPath
from symsel.core.prose import plural
from symsel.core.splits import splits_called
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset
from symsel.data.files.formats import ReadOptions, class_listings
from symsel.data.files.isolated import isolated_atoms, lone_values
from symsel.data.files.joining import Join, join, table_beside
from symsel.data.files.locations import FOLDER_KEY, Locations, folder_classes, rows_of, split_in
from symsel.data.files.reading import Reading, read_files
from symsel.data.files.shapes import of_one_size, of_unit_radius
from symsel.data.files.sources import find_files
from symsel.data.files.tables import CsvTable
from symsel.data.targets import interpret, unlabelled

UNLIKE_SIZES = 4
"""The ratio of large to small radii past which shapes are taken to come in units of their own."""


class Files(Dataset, ReadOptions):
    """Your own molecules, crystals or shapes; a spec that gives only a `path` gets this."""

    name: str = "files"
    path: Locations  # type: ignore[assignment]
    labels: SpecPath | None = None
    """A CSV file of targets."""
    id: str | None = None
    """Its column that names the structures."""
    skip_unlabelled: bool = False
    rescale: bool | None = None
    """Whether each shape is scaled to radius 1."""

    def sources(self) -> list[Path]:
        paths = [path for _, given in self.path for path in given]
        files = [file for path in paths for file, _ in find_files(path)]
        tables = [self.labels, *(table_beside(path, files) for path in paths)]
        return [*files, *filter(None, tables), *class_listings(files)]

    def read(self) -> Contents:
        reading, splits = self._read_files()
        notes = list(reading.notes)
        by_folder = folder_classes(reading)
        joined = self._join(reading, [*reading.columns, *(each.name for each in by_folder)], notes)
        labels = {
            Target(key, reading.units.get(key, "")): values
            for key, values in (dict(reading.columns) | dict(self._joined_columns(joined))).items()
        }
        if not find_name(FOLDER_KEY, (target.name for target in labels)):
            labels |= by_folder
        whole = Contents(reading.structures, labels)
        if not rows_of(splits) and whole.target("split"):
            splits = splits_called(to_text(whole["split"]))
        lone = isolated_atoms(whole)
        if lone.any():
            count = plural(lone.sum(), "isolated atom")
            notes.append(f"The per-element baseline starts from {count}, which are not scored.")
        kept = np.flatnonzero(~lone & self._labelled(whole, lone, notes))
        if not len(kept):
            raise InputError(f"{reading.labels[0]} holds no structure to learn from")

        def locate(row: int, key: str) -> str:
            if joined and find_name(key, joined.table.header):
                return joined.place(kept[row], reading)
            return reading.place(kept[row])

        structures = reading.structures
        structures = structures if len(kept) == len(structures) else structures.select(kept)
        contents = Contents(
            structures,
            {target: values[kept] for target, values in labels.items()},
            official=rows_of(splits[kept]),
            usual=[key for name in ("energy", FOLDER_KEY) if (key := find_name(name, whole.keys))][
                :1
            ],
            isolated=dict(lone_values(whole, lone)),
            misfits=reading.misfits,
            notes=notes,
            locate=locate,
        )
        return replace(contents, structures=self._prepared(contents, notes))

    def _read_files(self) -> tuple[Reading, NDArray[np.str_]]:
        """With each structure's split, where its path gives one."""
        found, stated = [], []
        seen: dict[Path, str] = {}
        for split, paths in self.path:
            for file, relative in (each for path in paths for each in find_files(path)):
                if file not in seen:
                    seen[file] = split
                    found.append((file, relative))
                    stated.append(split)
                elif seen[file] != split:
                    raise InputError(f"{file} is given for both {seen[file]} and {split}")
        reading = read_files(found, self)
        splits = np.array(stated)[reading.files]
        if self.path.all:
            splits = np.array([split_in(PurePosixPath(path)) for path in reading.paths.tolist()])
        return reading, splits[reading.sources]

    def _join(self, reading: Reading, own: Collection[str], notes: list[str]) -> Join | None:
        """`own` are the keys that the structures have without a table."""
        asked = [target.name for target in self.targets or ()]
        asked += filter(None, [self.split.by, self.split.given])
        file = self.labels
        # Targets that the structures hold themselves are not overruled by a table unasked.
        served = asked and all(find_name(name, own) for name in asked)
        if not (file or served) and len(self.path.all) == 1:
            file = table_beside(self.path.all[0], [Path(label) for label in reading.labels])
        if file is None:
            return None
        try:
            joined = join(CsvTable.read(file), reading, self.id)
        except InputError as error:
            if self.labels or asked or not own:
                raise SpecError(("labels",), str(error)) from error
            notes.append(f"A table is not used: {error}.")
            return None
        notes.append(f"Targets come from {file.name}, joined on its column '{joined.id_column}'.")
        return joined

    def _joined_columns(self, joined: Join | None) -> Iterator[tuple[str, NDArray[np.str_]]]:
        asked = [target.name for target in self.targets or ()]
        for name in filter(None, dict.fromkeys(joined.table.header) if joined else ()):
            try:
                if joined and name != joined.id_column:
                    yield name, joined.values(name)
            except InputError as error:
                # A doubtful column matters only if it is used.
                if not asked or find_name(name, asked):
                    raise SpecError(("labels",), str(error)) from error

    def _labelled(
        self, whole: Contents, lone: NDArray[np.bool_], notes: list[str]
    ) -> NDArray[np.bool_]:
        labelled = np.ones(len(lone), dtype=bool)
        if self.skip_unlabelled and not self.targets:
            raise SpecError(("targets",), "is required with 'skip_unlabelled'")
        for options in (self.targets or ()) if self.skip_unlabelled else ():
            if target := whole.target(options.name):
                labelled &= ~unlabelled(*interpret(target, whole.labels[target], options))
        if skipped := int((~labelled & ~lone).sum()):
            notes.append(f"{plural(skipped, 'structure')} with a missing target: left out.")
        return labelled

    def _prepared(self, contents: Contents, notes: list[str]) -> Structures:
        structures = contents.structures
        if not structures.is_cloud:
            if self.points or self.rescale:
                raise SpecError(("points" if self.points else "rescale",), "is for shapes only")
            return structures
        count = self.points or int(np.median(structures.sizes))
        if short := int((structures.sizes < count).sum()):
            notes.append(f"Each shape has {count:,} points; {short:,} had fewer, and repeat some.")
        structures = of_one_size(structures, count)
        rescale = self.rescale
        if rescale is None:
            small, large = np.quantile(structures.radii(), [0.1, 0.9])
            if rescale := large > UNLIKE_SIZES * small and self._only_classes(contents):
                notes.append(
                    f"The shapes differ {large / small:,.0f}-fold in size, so each is scaled to "
                    "radius 1; 'rescale: false' keeps their sizes."
                )
        return of_unit_radius(structures) if rescale else structures

    def _only_classes(self, contents: Contents) -> bool:
        """A quantity may well depend on a shape's size."""
        tasks = {options.name: options.task for options in self.targets or ()}
        for name, task in (tasks or dict.fromkeys(contents.usual or contents.keys)).items():
            target = contents.target(name)
            numeric = target and not target.classes and are_numbers(contents.labels[target])
            if task == "regression" or (task is None and numeric):
                return False
        return True
