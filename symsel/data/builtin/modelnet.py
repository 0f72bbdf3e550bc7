"""ModelNet40 (Wu et al., 2015): where it is found, and the paper's preparation and split."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel.core.errors import InputError, SpecError, suggest
from symsel.core.fields import Target
from symsel.core.options import Count, Names
from symsel.core.splits import Rows
from symsel.core.structures import NO_ELEMENT, Structures
from symsel.data.builtin.modelnet_download import LAYOUTS, download, download_folder
from symsel.data.builtin.modelnet_layouts import MOST_POINTS, Shapes, find_reader
from symsel.data.contents import Contents
from symsel.data.dataset import Dataset

PAPER_SEED = 42
PAPER_VALIDATION = 2468
FEWEST_TRAINING_SHAPES_IN_FULL_SET = 9840


class ModelNet40(Dataset):
    """12,311 CAD shapes in 40 classes, as point clouds."""

    vetted = True

    points: Annotated[Count, Field(ge=4, le=MOST_POINTS)] = MOST_POINTS
    classes: Annotated[Names[str], Field(min_length=2)] | None = None
    """Only these, each shape in the split that it has among all forty."""

    def read(self) -> Contents:
        shapes = self._shapes()
        if shapes.clouds.shape[1] < self.points:
            held = shapes.clouds.shape[1]
            raise InputError(f"its clouds have only {held:,} points; set dataset.points: {held}")
        # In order of their names, so that every layout gives the same split.
        order = np.argsort(shapes.ids, kind="stable")
        ids, clouds = shapes.ids[order], shapes.clouds[order, : self.points].astype(np.float64)
        clouds -= np.einsum("spx->sx", clouds)[:, None] / self.points
        radii = np.sqrt(np.einsum("spx,spx->sp", clouds, clouds).max(axis=1))
        if len(unsound := ids[~(np.isfinite(radii) & (radii > 0))]):
            raise InputError(f"shape {unsound[0]} is a single point, or is not finite")
        clouds /= radii[:, None, None]
        sizes = np.full(len(ids), self.points)
        elements = np.full(sizes.sum(), NO_ELEMENT, dtype=np.uint8)
        target = Target("class", description="kind of object", classes=tuple(shapes.classes))
        whole = Contents(
            Structures(ids, sizes, elements, clouds.reshape(-1, 3)),
            {target: shapes.labels[order]},
            _paper_split(shapes.in_test[order]),
            up=shapes.up,
        )
        return _only(self.classes, whole) if self.classes else whole

    def is_at_hand(self) -> bool:
        return self.path is not None or self._reader() is not None

    def sources(self) -> list[Path] | None:
        reader = self._reader()
        return (
            sorted(file for file in reader.args[0].rglob("*") if file.is_file()) if reader else None
        )

    def _shapes(self) -> Shapes:
        if not self.is_at_hand():
            download()
        if (read := self._reader()) is None:
            where = self.path or download_folder()
            raise InputError(f"found no ModelNet at {where}; it should hold {LAYOUTS}")
        return read()

    def _reader(self) -> "partial[Shapes] | None":
        if self.path:
            return find_reader(self.path)
        data_folder = os.environ.get("SYMSEL_DATA")
        found = find_reader(Path(data_folder)) if data_folder else None
        return found or find_reader(download_folder())


def _only(classes: list[str], whole: Contents) -> Contents:
    [(target, labels)] = whole.labels.items()
    for place, name in enumerate(classes):
        if name not in target.classes:
            problem = f"there is no class '{name}'; {suggest(name, target.classes)}"
            raise SpecError(("classes", place), problem)
    numbers = sorted(map(target.classes.index, classes))
    kept = np.isin(labels, numbers)
    fewer = replace(target, classes=tuple(target.classes[number] for number in numbers))
    places = np.cumsum(kept) - 1
    return replace(
        whole,
        structures=whole.structures.select(np.flatnonzero(kept)),
        labels={fewer: np.searchsorted(numbers, labels[kept])},
        official={name: places[rows[kept[rows]]] for name, rows in (whole.official or {}).items()},
    )


def _paper_split(in_test: NDArray[np.bool_]) -> Rows:
    """Validation is cut from the official training set, and training takes what it leaves."""
    official = np.random.RandomState(PAPER_SEED).permutation(np.flatnonzero(~in_test))
    whole = len(official) >= FEWEST_TRAINING_SHAPES_IN_FULL_SET
    cut = len(official) - (PAPER_VALIDATION if whole else len(official) // 4)
    return {"train": official[:cut], "val": official[cut:], "test": np.flatnonzero(in_test)}
