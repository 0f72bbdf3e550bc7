"""Predictions in a CSV file: a row for each example, with its id, split, target and prediction."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays
from symsel.core.numerals import are_numbers, to_numbers
from symsel.core.prose import first_few
from symsel.core.splits import rows_by_split, split_called, splits_called
from symsel.data.files.tables import CsvTable
from symsel.data.targets import MOST_CLASSES, Task

COLUMN_NAMES = {
    "id": ("id", "ids"),
    "split": ("split", "set"),
    "target": ("target", "targets", "label", "y_true", "true", "truth"),
    "prediction": ("prediction", "predictions", "predicted", "pred", "y_pred", "output"),
    "group": ("group", "groups"),
}
CLASS_COLUMN = re.compile(r"(?i)(logit|probability|prob|p)[_ :](.+)")

Text = NDArray[np.str_]


def read_sheet(file: Path, task: Task | None) -> Arrays:
    """As the arrays of a prediction file."""
    table = CsvTable.read(file)
    names = {
        role: name
        for role, spellings in COLUMN_NAMES.items()
        for spelling in reversed(spellings)
        for name in table.header
        if name.lower() == spelling
    }
    by_class = [match for name in table.header if (match := CLASS_COLUMN.fullmatch(name))]
    graded = task != "regression" and len(by_class) > 1
    if "target" not in names or not ("prediction" in names or graded):
        columns = first_few(table.header)
        raise ValueError(f"it needs the columns target and prediction, and has {columns}")
    if graded:
        common, parts = _graded_classes(table, names["target"], by_class)
    elif (task or _task(table, names["target"], names["prediction"])) == "classification":
        read = (
            _chances if _is_binary(table, names["target"], names["prediction"]) else _bare_classes
        )
        common, parts = read(table, names["target"], names["prediction"])
    else:
        common = {"task": np.array("regression")}
        parts = {
            "targets": _numbers(table, names["target"]),
            "outputs": _numbers(table, names["prediction"]),
        }
    parts |= {f"{role}s": _filled(table, names[role]) for role in ("id", "group") if role in names}
    splits = _splits(table, names.get("split"))
    return common | {
        f"{split}_{part}": array[rows]
        for split, rows in rows_by_split(splits).items()
        for part, array in parts.items()
    }


def _task(table: CsvTable, target: str, prediction: str) -> Task:
    values = np.concatenate([table.values(target), table.values(prediction)])
    if not are_numbers(values):
        return "classification"
    if (to_numbers(values) % 1 == 0).all() or _is_binary(table, target, prediction):
        raise ValueError(
            "its targets are whole numbers, which could be classes or counts; "
            "add --task classification or --task regression"
        )
    return "regression"


def _is_binary(table: CsvTable, target: str, prediction: str) -> bool:
    """Whether targets of 0 and 1 come with the probability of 1."""
    targets, chances = (to_numbers(table.values(name)) for name in (target, prediction))
    within = (chances >= 0) & (chances <= 1)
    return bool(np.isin(targets, (0, 1)).all() and within.all() and (chances % 1).any())


def _chances(table: CsvTable, target: str, prediction: str) -> tuple[Arrays, Arrays]:
    common = {"task": np.array("classification"), "class_names": np.array(["0", "1"])}
    return common, {
        "targets": _numbers(table, target),
        "probabilities": _numbers(table, prediction),
    }


def _graded_classes(
    table: CsvTable, target: str, columns: Sequence[re.Match[str]]
) -> tuple[Arrays, Arrays]:
    kinds = {match[1].lower() == "logit" for match in columns}
    if len(kinds) > 1:
        raise ValueError("it has both logits and probabilities; keep one kind")
    values = np.column_stack([_numbers(table, match[0]) for match in columns])
    classes = np.array([match[2].lower() for match in columns])
    common = {"task": np.array("classification"), "class_names": classes}
    targets = np.strings.lower(_filled(table, target))
    return common, {"targets": targets, "outputs" if True in kinds else "probabilities": values}


def _bare_classes(table: CsvTable, target: str, prediction: str) -> tuple[Arrays, Arrays]:
    targets, predicted = (np.strings.lower(_filled(table, name)) for name in (target, prediction))
    if np.isin(predicted, targets).mean() < 0.5:
        raise ValueError(
            f"its predictions, such as '{predicted[0][:40]}', are not the classes of its targets; "
            "probabilities go in a column p_<class> for each class"
        )
    classes = np.union1d(targets, predicted)
    if not 1 < len(classes) <= MOST_CLASSES:
        raise ValueError(f"it has {len(classes):,} classes, and may have 2 to {MOST_CLASSES:,}")
    common = {"task": np.array("classification"), "class_names": classes, "hard": np.array(True)}
    return common, {"targets": targets, "outputs": 1.0 * (predicted[:, None] == classes)}


def _splits(table: CsvTable, column: str | None) -> Text:
    if column is None:
        # Rows of a training split must not pass for held-out ones under another heading.
        for name in filter(None, table.header):
            if "train" in map(split_called, set(table.text(name).tolist())):
                return _splits(table, name)
        return np.full(len(table.rows), "test")
    splits = splits_called(table.text(column))
    _refuse(table, column, splits == "", "train, val or test")
    return splits


def _numbers(table: CsvTable, column: str) -> NDArray[np.float64]:
    numbers = to_numbers(table.values(column))
    _refuse(table, column, ~np.isfinite(numbers), "a finite number")
    return numbers


def _filled(table: CsvTable, column: str) -> Text:
    _refuse(table, column, (cells := table.text(column)) == "", "filled in")
    return cells


def _refuse(table: CsvTable, column: str, rows: NDArray[np.bool_], expected: str) -> None:
    if rows.any():
        line, cell = table.lines[rows.argmax()], table.text(column)[rows.argmax()][:40]
        raise ValueError(f"line {line}: {column} should be {expected}, and is '{cell}'")
