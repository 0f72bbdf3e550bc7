"""Predictions in a CSV file: a row for each example, with its id, split, target and prediction."""

import re
from collections.abc import Container, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from symsel.core.cache import Arrays
from symsel.core.numerals import GAPS, are_numbers, to_numbers
from symsel.core.prose import first_few
from symsel.core.splits import rows_by_split, splits_called
from symsel.data.files.tables import SAMPLED_LINES, CsvTable
from symsel.data.predictions.classes import class_indices, class_name, respelled
from symsel.data.predictions.columns import HEADINGS, Columns, Text
from symsel.data.predictions.external import point_ids

MOST_CLASSES = 1_000
PREDICTED = "predicted_"
CLASS_GAPS = ("", "nan", "n/a", "#n/a")
SUMMARIES = ("total", "totals", "sum", "mean", "average")
"""What a spreadsheet's last row may be called."""
Rows = NDArray[np.bool_]


def read_sheet(
    file: Path, stated: Mapping[str, str], headings: Mapping[str, str]
) -> tuple[Arrays, list[str]]:
    """The arrays of a prediction file, and notes. `stated` may give `task`, `type` or `irreps`."""
    table = CsvTable.read(file)
    own = "" if {"target", "prediction"} & set(headings) else _predicted_key(table.header)
    roles = {"target": own, "prediction": PREDICTED + own} if own else {}
    columns = Columns(table, roles | dict(headings))
    columns.check_asked()
    targets, predictions = columns.components("target"), columns.components("prediction")
    kind = stated.get("type") or stated.get("irreps")
    task = stated.get("task") or (kind and ("classification" if kind == "class" else "regression"))
    by_class = columns.by_class() if task != "regression" and len(targets) == 1 else []
    if not targets or not (predictions or by_class):
        raise ValueError(
            f"it needs the columns target and prediction, and has {first_few(table.header)}; "
            "name others with --column target=NAME and --column prediction=NAME"
        )
    if by_class:
        common, parts = _graded_classes(table, targets[0], by_class)
    elif len(targets) == len(predictions) == 1 and (
        (task or _task(table, *targets, *predictions)) == "classification"
    ):
        read = _chances if _is_binary(table, *targets, *predictions) else _bare_classes
        common, parts = read(table, *targets, *predictions)
    else:
        common, parts = _values(table, targets, predictions, typed=bool(kind))
    splits, about = _examples(columns)
    arrays = {
        f"{split}_{part}": array[rows]
        for split, rows in rows_by_split(splits).items()
        for part, array in (parts | about).items()
    }
    unused = [name for name in columns.left if name]
    notes = [f"Columns that are not used: {first_few(unused, 8)}."] if unused else []
    common |= {"target": np.array(own)} if own else {}
    return common | arrays, columns.notes + notes


def _predicted_key(header: Sequence[str]) -> str:
    """The one target of a table that `symsel predict` wrote, with `mu` beside `predicted_mu`."""
    names = [name.removeprefix(PREDICTED) for name in header if name.startswith(PREDICTED)]
    keys = {name.rpartition("_")[0] for name in names} if len(names) > 1 else set(names)
    stated = {name.lower() for name in header} & set(HEADINGS["prediction"])
    paired = len(keys) == 1 and set(names) <= set(header) and not stated
    return keys.pop() if paired else ""


def _examples(columns: Columns) -> tuple[Text, Arrays]:
    """Each row's split, and what says which example it is."""
    table, group, point = columns.table, columns.named("group"), columns.point()
    columns.named("id")
    splits = np.full(len(table.lines), "test")
    if (column := columns.split()) is not None:
        names, inverse = np.unique(table.text(column), return_inverse=True)
        splits = splits_called(names)[inverse]
        _refuse(table, column, splits == "", "train, val or test")
    about = {"groups": _filled(table, group)} if group else {}
    column = columns.id(np.strings.add(splits, table.text(point)) if point else splits)
    if column is not None:
        about["ids"] = _filled(table, column)
        if (last := about["ids"][-1]).lower() in SUMMARIES:
            raise ValueError(f"line {table.lines[-1]}: '{last}' is no example; remove that row")
    if not point:
        return splits, about
    if column is None:
        raise ValueError(
            f"it has points in '{point}', but no ids of their structures; add a column id, or "
            "--column point=none if each row is an example by itself"
        )
    numbers = to_numbers(table.text(point))
    _refuse(table, point, ~((numbers % 1 == 0) & (numbers >= 0)), "a point's number")
    names, index = np.unique(about["ids"], return_inverse=True)
    if len(names) == len(index) and point.lower() != "point":
        return splits, about
    ids = point_ids(about["ids"], numbers.astype(np.int64) + (numbers.min() == 0))
    return splits, about | {"ids": ids, "structure_index": index}


def _task(table: CsvTable, target: str, prediction: str) -> str:
    first = to_numbers(table.values(target)[:SAMPLED_LINES])
    if np.isfinite(first).all() and (first % 1).any():
        return "regression"
    cells = np.concatenate([table.values(target), table.values(prediction)])
    numbers = to_numbers(cells)
    if np.isnan(numbers).any() and not are_numbers(cells):
        return "classification"
    if not (numbers[np.isfinite(numbers)] % 1).any() or _is_binary(table, target, prediction):
        raise ValueError(
            "its targets are whole numbers, which could be classes or counts; "
            "add --task classification or --task regression"
        )
    return "regression"


def _is_binary(table: CsvTable, target: str, prediction: str) -> bool:
    """Whether targets of 0 and 1 come with the probability of 1."""
    targets = to_numbers(table.values(target))
    given = ~np.isnan(targets)
    if not np.isin(targets[given], (0, 1)).all():
        return False
    chances = to_numbers(table.values(prediction))[given]
    return bool(((chances >= 0) & (chances <= 1)).all() and (chances % 1).any())


def _values(
    table: CsvTable, targets: list[str], predictions: list[str], *, typed: bool
) -> tuple[Arrays, Arrays]:
    common = {"task": np.array("regression")}
    if len(targets) > 1 and not typed:
        if not re.search(r"(?i)xx\]?$", targets[0]):
            likely = "vector, pseudovector or position" if len(targets) < 4 else "tensor"
            raise ValueError(
                f"{first_few(targets, 3)} can be read in several ways; add --type {likely}, or "
                f"--irreps, such as {len(targets)}x0e"
            )
        common["type"] = np.array("tensor")
    labels = np.column_stack([_labels(table, name) for name in targets])
    needed = ~np.isnan(labels.sum(axis=1))
    outputs = np.column_stack([_numbers(table, name, needed) for name in predictions])
    if len(targets) > 1:
        # With an axis for its one value, a row cannot be taken for the points of a structure.
        labels = labels[:, None]
    return common, {"targets": labels, "outputs": outputs}


def _chances(table: CsvTable, target: str, prediction: str) -> tuple[Arrays, Arrays]:
    common = {"task": np.array("classification"), "class_names": np.array(["0", "1"])}
    labels = _labels(table, target)
    chances = _numbers(table, prediction, ~np.isnan(labels))
    return common, {"targets": labels, "probabilities": chances}


def _graded_classes(
    table: CsvTable, target: str, columns: Sequence[re.Match[str]]
) -> tuple[Arrays, Arrays]:
    kinds = {match[1].lower() == "logit" for match in columns}
    if len(kinds) > 1:
        raise ValueError("it has both logits and probabilities; keep one kind")
    classes = [class_name(match[2]) for match in columns]
    labels = _class_labels(table, target, {*CLASS_GAPS} - {name.lower() for name in classes})
    # The labels' own spelling is the one that other files will have.
    spelling = respelled(classes, set(labels.tolist()))
    common = {"task": np.array("classification"), "class_names": np.array([*spelling.values()])}
    if len(spelling) < len(classes):
        raise ValueError("it has two columns for one class; keep one")
    values = np.column_stack([_numbers(table, match[0], labels != "") for match in columns])
    return common, {"targets": labels, "outputs" if True in kinds else "probabilities": values}


def _bare_classes(table: CsvTable, target: str, prediction: str) -> tuple[Arrays, Arrays]:
    labels = _class_labels(table, target, CLASS_GAPS)
    given, cells = labels != "", table.values(prediction)
    _refuse(table, prediction, given & (cells == ""), "filled in")
    known = set(labels[given].tolist())
    names, inverse = np.unique(np.where(given, cells, ""), return_inverse=True)
    predicted = np.array([*respelled(names.tolist(), known).values()])[inverse]
    if given.any() and np.isin(predicted[given], list(known)).mean() < 0.5:
        raise ValueError(
            f"its predictions, such as '{predicted[given][0][:40]}', are not the classes of its "
            "targets; probabilities go in a column p_<class> for each class"
        )
    classes = sorted(known | set(predicted[given].tolist()))
    if not 1 < len(classes) <= MOST_CLASSES:
        raise ValueError(f"it has {len(classes):,} classes, and may have 2 to {MOST_CLASSES:,}")
    common = {
        "task": np.array("classification"),
        "class_names": np.array(classes),
        "hard": np.array(True),
    }
    outputs = class_indices(predicted, classes)[:, None] == np.arange(len(classes))
    return common, {"targets": labels, "outputs": outputs}


def _class_labels(table: CsvTable, column: str, gaps: Container[str]) -> Text:
    """Empty where there is none."""
    names, inverse = np.unique(table.values(column), return_inverse=True)
    plain = [class_name(name) for name in names.tolist()]
    return np.array(["" if name.lower() in gaps else name for name in plain])[inverse]


def _labels(table: CsvTable, column: str) -> NDArray[np.float64]:
    """NaN where there is none."""
    numbers = to_numbers(cells := table.values(column))
    unsound = ~np.isfinite(numbers)
    unsound[unsound] = ~np.isin(np.strings.lower(cells[unsound]), GAPS)
    _refuse(table, column, unsound, "a finite number")
    return numbers


def _numbers(table: CsvTable, column: str, needed: Rows) -> NDArray[np.float64]:
    numbers = to_numbers(table.values(column))
    _refuse(table, column, needed & ~np.isfinite(numbers), "a finite number")
    return numbers


def _filled(table: CsvTable, column: str) -> Text:
    _refuse(table, column, (cells := table.text(column)) == "", "filled in")
    return cells


def _refuse(table: CsvTable, column: str, rows: Rows, expected: str) -> None:
    if rows.any():
        line, cell = table.lines[rows.argmax()], table.text(column)[rows.argmax()][:40]
        raise ValueError(f"line {line}: {column} should be {expected}, and is '{cell}'")
