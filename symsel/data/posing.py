"""From a target's labels on the splits to a problem that can be learnt and scored fairly."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Field
from symsel.core.numerals import GAPS, to_numbers
from symsel.core.prose import first_few, plural, printable
from symsel.core.splits import FEWEST_EXAMPLES, Rows, set_name_of
from symsel.data.contents import Contents
from symsel.data.domain import UNDETERMINED
from symsel.data.field_types import is_symmetric
from symsel.data.outliers import outliers
from symsel.data.problem import Labels, Problem
from symsel.data.targets import looks_extensive


def refuse_gaps(contents: Contents, field: Field, missing: NDArray[np.int64], fix: str) -> None:
    """`missing` are rows of the field's values."""
    if not len(missing):
        return
    source = contents.labels[contents.target(field.name) or field]
    given = str(source[missing[0]]) if source.ndim == 1 else ""
    found = f"'{field.name}' is '{printable(given[:40])}', not a finite number"
    if given.lower() in GAPS or np.isfinite(to_numbers(np.array([given]))).all():
        found = f"'{field.name}' is missing"
    elif given.isalnum() and "inf" not in given.lower():
        fix += ", or for classes 'type: class'"
    noun = "more point" if field.per_point else "more structure"
    others = f" (and in {plural(len(missing) - 1, noun)})" if len(missing) > 1 else ""
    where = contents.place_of_value(field, int(missing[0]))
    raise InputError(f"{where}: {found}{others}; {fix}. The {contents.describe_keys()}")


def refuse_outliers(contents: Contents, target: Field, labels: Labels, rows: Rows) -> None:
    used = np.sort(np.concatenate(list(rows.values())))
    places = contents.structures.values_of(target, np.arange(len(labels)), used)
    if len(far := places[outliers(target, contents.structures.select(used), labels[places])]):
        value = max(np.atleast_1d(labels[far[0]]).tolist(), key=abs)
        others = f" (and {len(far) - 1:,} more like it)" if len(far) > 1 else ""
        skip = "" if target.per_point else ", and 'skip_unlabelled: true' to the data set"
        raise InputError(
            f"{contents.place_of_value(target, int(far[0]))}: '{target.name}' is "
            f"{value:.9g}{others}, so far "
            "from the other labels that it would decide every score. Fix it; or, if it stands for "
            f"no label, add 'missing: {value:.9g}' to the target{skip}; or, if it is right, add "
            "'outliers: keep'"
        )


def labelled_splits(
    contents: Contents, target: Field, labels: Labels, rows: Rows, notes: list[str]
) -> Rows:
    """Without the named test sets that lack the target altogether. Any other gap is refused."""
    missing, kept = target.is_missing(labels), {}
    if target.per_point:
        _refuse_unsound_points(contents, target, missing)
    for split, chosen in rows.items():
        if set_name_of(split) and contents.structures.values_of(target, missing, chosen).all():
            notes.append(
                f"The test set {set_name_of(split)} has no '{target.name}', so it is not scored on "
                "that."
            )
        else:
            kept[split] = chosen
    if len(kept) < 3:
        raise InputError(f"no test set has '{target.name}'; add one that does")
    if not target.per_point:
        used = np.sort(np.concatenate(list(kept.values())))
        refuse_gaps(contents, target, used[missing[used]], "fix it, or add 'skip_unlabelled: true'")
    return kept


def _refuse_unsound_points(contents: Contents, target: Field, missing: NDArray[np.bool_]) -> None:
    """A point may have no label, but a stray word or an infinity is no way to say so."""
    source = contents.labels.get(contents.target(target.name) or target)
    if source is not None and not target.classes:
        cells = source.reshape(len(missing), -1)[missing]
        if cells.dtype.kind == "U":
            numbers = to_numbers(cells.ravel()).reshape(cells.shape)
            unsound = ~(np.isfinite(numbers) | np.isin(np.strings.lower(cells), GAPS))
        else:
            unsound = np.isinf(cells)
        if unsound.any():
            where = contents.place_of_value(target, np.flatnonzero(missing)[unsound.any(1)][0])
            found = printable(str(cells[unsound][0])[:40])
            raise InputError(
                f"{where}: '{target.name}' is '{found}', not a finite number; fix it, or write nan "
                "for no label"
                + ", or for classes 'type: class'"
                * (found.isalpha() and found != "inf")
            )
    if missing.all():
        raise InputError(f"'{target.name}' is missing on every point")


def settled(problem: Problem, notes: list[str]) -> Problem:
    """With what the training labels show of the target, and only structures that can be scored."""
    if problem.target.per_point:
        problem = _with_labelled_points(problem, notes)
    target, train, labels = problem.target, problem.structures["train"], problem.labels["train"]
    target = replace(target, symmetric=is_symmetric(target, labels))
    if target.extensive and (target.per_point or target.classes or target.type == "position"):
        raise InputError(
            f"'{target.name}' is a {target.kind}, which cannot be extensive; remove that option"
        )
    if target.type == "position" and not target.per_point and problem.shape.periodic:
        raise InputError(
            f"'{target.name}' is one position for a periodic structure, which has no centroid to "
            "measure it from; give it for each point"
        )
    if target.extensive is None:
        target = replace(target, extensive=looks_extensive(target, train, labels))
    problem = replace(problem, target=target)
    size = train.sizes[0]
    if target.extensive is None and any(
        (each.sizes != size).any() for each in problem.structures.values()
    ):
        raise InputError(
            f"every training structure has {size:,} atoms, which cannot show whether "
            f"'{target.name}' "
            "grows with size, and held-out ones have other sizes; add 'extensive: true' or "
            "'extensive: false'"
        )
    return _with_determined_baselines(problem, notes) if target.extensive else problem


def _with_labelled_points(problem: Problem, notes: list[str]) -> Problem:
    target, kept, missing = problem.target, {}, 0
    for split, structures in problem.structures.items():
        labelled = ~target.is_missing(problem.labels[split])
        kept[split] = np.logical_or.reduceat(labelled, structures.starts)
        missing += int((~labelled).sum())
    if missing:
        empty = sum(int((~rows).sum()) for rows in kept.values())
        left_out = f", and leave out {plural(empty, 'structure')} with no other" if empty else ""
        notes.append(
            f"'{target.name}' is missing on {plural(missing, 'point')}. Training and scores mask "
            f"those{left_out}."
        )
    return _keeping(problem, kept, f"have a label for '{target.name}'")


def _with_determined_baselines(problem: Problem, notes: list[str]) -> Problem:
    scaling = problem.scaling()
    assert scaling is not None
    kept = {split: scaling.is_determined(each) for split, each in problem.structures.items()}
    ids = [
        name
        for split, rows in kept.items()
        for name in problem.structures[split].ids[~rows].tolist()
    ]
    if ids:
        notes.append(
            f"{first_few(ids, 3)} cannot be scored on '{problem.target.name}': {UNDETERMINED}."
        )
    return _keeping(
        problem,
        kept,
        f"can be scored on '{problem.target.name}', since for the rest {UNDETERMINED}",
    )


def _keeping(problem: Problem, kept: dict[str, NDArray[np.bool_]], which: str) -> Problem:
    for split, rows in kept.items():
        if rows.sum() < FEWEST_EXAMPLES:
            raise InputError(f"only {rows.sum()} of the {len(rows):,} {split} structures {which}")
    fewer = {split: np.flatnonzero(rows) for split, rows in kept.items() if not rows.all()}
    return problem.with_rows(fewer) if fewer else problem
