"""What is allowed in a problem, but should not pass unnoticed."""

from collections.abc import Iterator

import numpy as np

from symsel.core.numerals import to_numbers
from symsel.core.prose import first_few, listing, plural
from symsel.core.structures import FIRST_TYPE
from symsel.data.problem import Problem

FEW_VALUES = 20
FEW_INDEPENDENT = 10


def remarks_on(problem: Problem) -> Iterator[str]:
    target, train = problem.target, problem.labels["train"]
    train = train[~target.is_missing(train)]
    if unseen := sorted(set(problem.shape.elements) - problem.structures["train"].present):
        yield (
            f"No training structure has {name_elements(unseen)}, so predictions for the held-out "
            "ones that do are guesses."
        )
    present = set(np.unique(train).tolist()) if target.classes else set()
    if absent := [name for index, name in enumerate(target.classes) if index not in present]:
        yield f"No training structure has the {target.name} {first_few(absent, 5)}."
    if not (target.classes or target.shape) and looks_like_class_numbers(train):
        yield (
            f"'{target.name}' takes only a few whole values, and is treated as a quantity; "
            "if they name classes, add 'type: class'."
        )
    if mark := unlabelled_mark(to_numbers(np.array(target.classes, dtype=str)).tolist()):
        yield f"'{target.name}' has the class {mark}; if it marks no label, add 'missing: {mark}'."
    if far := _beyond_half_a_cell(problem):
        yield (
            f"For {plural(far, 'training atom')}, '{target.name}' lies over half a cell away. If "
            "it was wrapped into the cell, unwrap it, or each such jump counts as an error."
        )
    groups = problem.groups.get("val")
    count = len(problem.structures["val"]) if groups is None else len(np.unique(groups))
    if count < FEW_INDEPENDENT:
        what = "examples" if groups is None else "independent groups"
        yield f"Validation has only {count} {what}, so standard errors and ties are rough."


def _beyond_half_a_cell(problem: Problem) -> int:
    """A label may have been wrapped, or its atom may truly have gone so far."""
    target, train = problem.target, problem.structures["train"]
    if target.type != "position" or not target.per_point or train.cells is None:
        return 0
    inverses = np.linalg.pinv(train.cells)[train.batch_index, : target.width]
    moves = problem.labels["train"] - train.origins(target)
    return int((np.abs(np.einsum("px,pxv->pv", moves, inverses)) > 0.5).any(axis=1).sum())


def looks_like_class_numbers(values: np.ndarray) -> bool:
    distinct = np.unique(values)
    return bool((distinct % 1 == 0).all()) and len(distinct) <= min(FEW_VALUES, len(values) / 4)


def unlabelled_mark(classes: list[float]) -> int | None:
    """The usual mark of no label, if it stands beside two or more classes and none is negative."""
    negative = [number for number in classes if number < 0]
    return int(negative[0]) if len(classes) > 2 and negative in ([-1], [-100]) else None


def name_elements(numbers: list[int]) -> str:
    from ase.data import chemical_symbols

    return listing(
        [chemical_symbols[n] if n < FIRST_TYPE else f"type {n - FIRST_TYPE}" for n in numbers]
    )
