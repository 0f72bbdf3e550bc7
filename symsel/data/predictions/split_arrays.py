"""The arrays of one split in a prediction file, checked and made into rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import NO_CLASS, Field
from symsel.core.irreps import Array
from symsel.core.numerals import to_text
from symsel.core.outcome import Head, Split
from symsel.data.predictions.classes import class_indices
from symsel.data.predictions.external import point_ids, row_names
from symsel.data.predictions.heads import logits_of_head, offset_beside
from symsel.data.predictions.layout import Layout, value_shapes

Arrays = Mapping[str, NDArray[Any]]
SUMS_TO_ONE = 0.02
"""Loose enough for probabilities that were rounded as they were written."""
IGNORED_BY_TORCH = -100


def numbers(key: str, array: NDArray[Any]) -> Array:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{key} should be numbers; for classes by name, add class_names")
    return array.astype(np.float64, copy=False)


def distinct(key: str, names: NDArray[np.str_], fix: str = "make them differ") -> NDArray[np.str_]:
    if len(set(names.tolist())) < len(names):
        values, counts = np.unique(names, return_counts=True)
        raise ValueError(f"{key} has '{values[counts.argmax()]}' twice; {fix}")
    return names


@dataclass(frozen=True)
class SplitArrays:
    name: str
    parts: Arrays = field(repr=False)
    """By their keys, less the split's name."""
    target: Field

    @property
    def has_classes(self) -> bool:
        return self.target.type == "class"

    @cached_property
    def layout(self) -> Layout:
        if "targets" not in self.parts:
            raise ValueError(f"it has no {self.name}_targets; add them, or remove that split")
        shape = self.parts["targets"].shape
        return Layout.of(f"{self.name}_targets", shape, self.target, self._sizes)

    @cached_property
    def stored_targets(self) -> Array:
        """With NaN for a missing label."""
        key = f"{self.name}_targets"
        targets = self.layout.rows(key, self.parts["targets"])
        if self.target.classes and targets.dtype.kind in "US":
            try:
                return class_indices(to_text(targets.ravel()), self.target.classes)
            except KeyError as name:
                raise ValueError(f"{key} holds {name}, which is none of the classes") from None
        values = self._one_each(key, numbers(key, targets))
        self._check_finite(key, np.isinf(values))
        if not self.has_classes:
            return values
        if (values == NO_CLASS).any() and set(np.unique(values).tolist()) <= {NO_CLASS, 1}:
            raise ValueError(f"{key} are -1 and 1, but -1 marks a missing label; use 0 and 1")
        return np.where(np.isin(values, (NO_CLASS, IGNORED_BY_TORCH)), np.nan, values)

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        """(rows,) A value that lacks one component cannot be rotated, so all of it is missing."""
        found = ~np.isnan(self.stored_targets.reshape(self.layout.count, -1)).any(axis=1)
        if not found.any():
            raise ValueError(f"{self.name}_targets are all missing; remove that split")
        return np.asarray(found)

    def split(self, head: Head | None, *, hard: bool) -> Split:
        targets = self.stored_targets[self.labelled]
        features = self._matrix("features") if "features" in self.parts else None
        offset = None
        if self.has_classes:
            targets, outputs = targets.ravel(), self._logits()
            if (targets % 1).any():
                raise ValueError(f"{self.name}_targets are no class indices; is it a regression?")
            if head and features is not None:
                outputs = logits_of_head(head, features, outputs, self.name)
            if outputs.shape[1] == 1:
                outputs = np.column_stack([np.zeros(len(outputs)), outputs])
        else:
            targets, outputs = self.target.flattened(targets), self._values("outputs")
            offset = self._values("offset") if "offset" in self.parts else None
            if head and features is not None:
                offset = offset_beside(head, features, outputs, offset, self.name)
        about: dict[str, Any] = {part: a[self.labelled] for part, a in self._about().items()}
        try:
            return Split(
                targets=targets,
                outputs=outputs,
                features=features,
                offset=offset,
                hard=hard,
                **about,
            )
        except ValueError as error:
            raise ValueError(f"{self.name}_{error}") from error

    @property
    def _sizes(self) -> Array | None:
        sizes = self.parts.get("sizes")
        return None if sizes is None else numbers(f"{self.name}_sizes", sizes)

    def _about(self) -> dict[str, NDArray[Any]]:
        """Which structure, point and group each row is."""
        count, sizes = self.layout.count, self.layout.sizes
        given = {p: to_text(self.parts[p].ravel()) for p in ("ids", "groups") if p in self.parts}
        if sizes is not None:
            index = np.repeat(np.arange(len(sizes)), sizes)
        elif "structure_index" in self.parts:
            index = self._structure_index()
        else:
            about = {part: self.layout.rows(f"{self.name}_{part}", a) for part, a in given.items()}
            fix = "make them differ, or for points add sizes (in a table, a point column)"
            ids = distinct(f"{self.name}_ids", about["ids"], fix) if "ids" in about else None
            sized = {} if self._sizes is None else {"sizes": self._sizes}
            return about | sized | {"ids": row_names(count) if ids is None else ids}
        structures = int(index.max()) + 1

        def of_points(part: str, names: NDArray[np.str_]) -> NDArray[np.str_]:
            if len(names) not in (structures, count):
                counts = f"{len(names):,} names for {structures:,} structures"
                raise ValueError(f"{self.name}_{part} has {counts}; give one for each")
            return names if len(names) == count else names[index]

        ids = of_points("ids", given["ids"] if "ids" in given else row_names(structures))
        names, mark, number = np.strings.rpartition(ids, "#")
        each_has_one = len(given.get("ids", ())) == count and sizes is None
        if not (each_has_one and (mark == "#").all() and np.strings.isdigit(number).all()):
            names, ids = ids, point_ids(ids, _numbers_within(index))
        groups = of_points("groups", given["groups"]) if "groups" in given else names
        _, firsts, inverse = np.unique(index, return_index=True, return_inverse=True)
        for part, each in (("ids", names), ("groups", groups)):
            if len(rows := np.flatnonzero(each != each[firsts][inverse])):
                raise ValueError(
                    f"{self.name}_{part} differ between the points of '{names[rows[0]]}'; give "
                    "one for each structure"
                )
        distinct(f"{self.name}_ids", names[firsts])
        return {
            "ids": distinct(f"{self.name}_ids", ids),
            "groups": groups,
            "structure_index": index,
        }

    def _structure_index(self) -> NDArray[np.int64]:
        key = f"{self.name}_structure_index"
        index = self.layout.rows(key, numbers(key, self.parts["structure_index"]).ravel())
        if not ((index >= 0) & (index < 2**31) & (index % 1 == 0)).all():
            raise ValueError(f"{key} should number each point's structure, from 0")
        return index.astype(np.int64)

    def _logits(self) -> Array:
        if "outputs" in self.parts or "probabilities" not in self.parts:
            outputs = self._matrix("outputs")
            if outputs.shape[1] == 1 and (outputs % 1 == 0).all():
                raise ValueError(
                    f"{self.name}_outputs holds predicted classes; give logits, as "
                    f"({len(outputs)}, classes)"
                )
            return outputs
        shares = self._matrix("probabilities")
        if shares.shape[1] == 1:  # The probability of class 1 of two.
            shares = np.column_stack([1 - shares, shares])
        unsound = (shares < 0).any(axis=1) | (np.abs(shares.sum(axis=1) - 1) > SUMS_TO_ONE)
        if unsound.any():
            row = np.flatnonzero(self.labelled)[unsound.argmax()] + 1
            raise ValueError(
                f"{self.name}_probabilities are not shares that add up to 1 in row {row:,}; "
                "logits go under a name of their own"
            )
        return np.log(shares.clip(min=np.finfo(float).tiny))

    def _values(self, part: str) -> Array:
        return self.target.flattened(
            self._one_each(f"{self.name}_{part}", self._labelled_rows(part))
        )

    def _matrix(self, part: str) -> Array:
        rows = self._labelled_rows(part)
        if rows.ndim > 2 or not rows.size:
            shape = self.parts[part].shape
            raise ValueError(f"{self.name}_{part} has shape {shape}; give one row for each target")
        return rows.reshape(len(rows), -1)

    def _labelled_rows(self, part: str) -> Array:
        key = f"{self.name}_{part}"
        if part not in self.parts:
            raise ValueError(f"it has no {key}; add them, or remove that split")
        rows = self.layout.rows(key, numbers(key, self.parts[part]))
        self._check_finite(key, (~np.isfinite(rows).T & self.labelled).T)
        return rows if self.labelled.all() else rows[self.labelled]

    def _one_each(self, key: str, rows: Array) -> Array:
        """Without the spare axis that a data loader may leave, as in (n, 1, 3)."""
        shapes = value_shapes(self.target)
        if rows.shape[1:2] == (1,) and rows.shape[2:] in shapes:
            return rows[:, 0]
        if rows.shape[1:] not in shapes:
            one = "one number" if shapes[0] == () else f"{shapes[0][0]} numbers"
            raise ValueError(f"{key} has rows of shape {rows.shape[1:]}, not {one} an example")
        return rows

    @staticmethod
    def _check_finite(key: str, unsound: NDArray[np.bool_]) -> None:
        if unsound.any():
            row = np.argwhere(unsound)[0, 0] + 1
            raise ValueError(f"{key} is not finite in row {row:,}; fix or remove it")


def _numbers_within(index: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each point's number in its structure, from 1."""
    order = np.argsort(index, kind="stable")
    found = np.empty_like(index)
    found[order] = np.arange(1, len(index) + 1) - np.searchsorted(index[order], index[order])
    return found
