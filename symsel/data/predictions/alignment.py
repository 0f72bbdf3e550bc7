"""Lining up models on the same examples, in the same order, with the same classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.outcome import Head, Split
from symsel.core.prose import first_few, listing
from symsel.core.splits import SPLITS, SplitName
from symsel.data.predictions.arrays import look_like_shares
from symsel.data.predictions.external import Predictions, row_names

SINGLE_PRECISION = 1.2e-7
WRITTEN_OUT = 1e-3
"""Of the targets' spread: what rounding in a text file may change."""
TOO_MANY_FOR_CHANCE = 20


def align(entrants: Sequence[Predictions]) -> tuple[list[Predictions], list[str]]:
    """With notes on what was set aside."""
    names = Counter((entrant.model, entrant.seed) for entrant in entrants)
    if repeated := [model for (model, _), count in names.items() if count > 1]:
        raise InputError(f"two models are called '{repeated[0]}'; give each once, or rename one")
    shared, notes = _shared_splits(entrants)
    notes += [
        f"The outputs of {entrant.model} look like probabilities, but are scored as logits; "
        "probabilities go in <split>_probabilities."
        for entrant in entrants
        if not _is_hard(entrant)
        and all(look_like_shares(s.outputs) for s in entrant.splits.values())
    ]
    entrants = _same_classes(entrants)
    lined_up = {name: _same_examples(entrants, name) for name in shared}
    aligned = [
        replace(entrant, splits={name: splits[place] for name, splits in lined_up.items()})
        for place, entrant in enumerate(entrants)
    ]
    _check_apart(aligned[0])
    _check_units(aligned)
    return aligned, notes


def _shared_splits(entrants: Sequence[Predictions]) -> tuple[list[SplitName], list[str]]:
    shared, notes = [], []
    for name in SPLITS:
        lacking = list(dict.fromkeys(e.source for e in entrants if name not in e.splits))
        if not lacking:
            shared.append(name)
        elif any(name in entrant.splits for entrant in entrants):
            notes.append(f"The {name} split is left out, since it is not in {listing(lacking)}.")
    held_out = [name for name in shared if name != "train"]
    if not held_out:
        held = "; ".join(f"{e.source} has {listing(list(e.splits))}" for e in entrants)
        raise InputError(f"the models share no val or test split: {held}")
    if len(held_out) == 1:
        notes.append(
            f"The only held-out split is {held_out[0]}: a seeded half of it chooses (val), "
            "and the other half audits (test)."
        )
    return shared, notes


def _same_classes(entrants: Sequence[Predictions]) -> list[Predictions]:
    named = [entrant for entrant in entrants if entrant.target.classes]
    # A file of bare predictions knows only the classes that occur in it.
    first = max(named or entrants, key=lambda entrant: entrant.width)
    classes = list(first.target.classes)
    if all(_is_hard(entrant) for entrant in entrants):
        classes = sorted({name for entrant in named for name in entrant.target.classes})
    aligned = []
    for entrant in entrants:
        if (entrant.width == 1) != (first.width == 1):
            one, other = (entrant, first) if entrant.width == 1 else (first, entrant)
            raise InputError(f"{one.source} predicts numbers, and {other.source} classes")
        if entrant.width != first.width and not _is_hard(entrant):
            counts = f"{entrant.width} classes, and {first.source} {first.width}"
            raise InputError(f"{entrant.source} has {counts}; compare models of one task")
        unnamed = not entrant.target.classes
        aligned.append(entrant if unnamed else _reordered(entrant, classes, first.source))
    return aligned


def _reordered(entrant: Predictions, classes: list[str], first: str) -> Predictions:
    known = {name.lower(): place for place, name in enumerate(classes)}
    known |= {name: place for place, name in enumerate(classes)}
    own = entrant.target.classes
    if unknown := [name for name in own if name not in known and name.lower() not in known]:
        raise InputError(f"{entrant.source} has the class '{unknown[0]}', which {first} lacks")
    places = np.array([known[name if name in known else name.lower()] for name in own])

    def spread(columns: NDArray[np.float64]) -> NDArray[np.float64]:
        moved = np.zeros((*columns.shape[:-1], len(classes)))
        moved[..., places] = columns
        return moved

    splits = {
        name: split.changed(
            targets=places[split.targets], outputs=spread(split.outputs), offset=None
        )
        for name, split in entrant.splits.items()
    }
    head = entrant.head and Head(spread(entrant.head.weight.T).T, spread(entrant.head.bias))
    target = replace(entrant.target, classes=tuple(classes))
    return replace(entrant, splits=splits, head=head, target=target)


def _same_examples(entrants: Sequence[Predictions], name: SplitName) -> list[Split]:
    """Sorted by id, so that no result depends on the order of rows or of files."""
    first = next((e for e in entrants if not _is_numbered(e.splits[name])), entrants[0])
    reference = first.splits[name]
    in_order = reference.select(np.argsort(reference.ids))
    splits = []
    for entrant in entrants:
        split = entrant.splits[name]
        if not np.array_equal(np.sort(split.ids), in_order.ids):
            if not (_is_numbered(split) and len(split) == len(reference)):
                raise InputError(_other_examples(entrant, first, name))
            split = split.changed(ids=reference.ids)
        splits.append(split.select(np.argsort(split.ids)))
        _check_labels(entrant, first, name, splits[-1], in_order)
    grouped = [(e, s.groups) for e, s in zip(entrants, splits, strict=True) if s.groups is not None]
    for entrant, groups in grouped[1:]:
        if not np.array_equal(_partition(groups), _partition(grouped[0][1])):
            pair = f"{entrant.source} and {grouped[0][0].source}"
            raise InputError(f"{pair} group their {name} examples differently; make them agree")
    return [split.changed(groups=grouped[0][1]) for split in splits] if grouped else splits


def _other_examples(entrant: Predictions, first: Predictions, name: SplitName) -> str:
    own, theirs = entrant.splits[name].ids, first.splits[name].ids
    extra, missing = np.setdiff1d(own, theirs).tolist(), np.setdiff1d(theirs, own).tolist()
    which = f"lacks {first_few(missing, 3)}" if missing else f"also has {first_few(extra, 3)}"
    mend = "leave train out of the files" if name == "train" else "predict the same ones with each"
    return (
        f"{entrant.source} was scored on other {name} examples than {first.source} "
        f"({len(own):,} and {len(theirs):,}): it {which}; {mend}"
    )


def _check_labels(
    entrant: Predictions, first: Predictions, name: SplitName, a: Split, b: Split
) -> None:
    own, theirs = a.targets.ravel(), b.targets.ravel()
    single = any(np.array_equal(labels, labels.astype(np.float32)) for labels in (own, theirs))
    rounding = single * SINGLE_PRECISION * np.abs(theirs).max() + WRITTEN_OUT * theirs.std()
    tolerance = rounding if entrant.width == 1 else 0
    if len(differing := np.flatnonzero(np.abs(own - theirs) > tolerance)):
        mend = "give both the same targets, in one unit"
        if entrant.width > 1:
            mend = "add ids if the rows are in another order, and class_names if the classes are"
        elif np.allclose(np.sort(own), np.sort(theirs), rtol=0, atol=tolerance):
            mend = "they are the same labels in another order, so add or mend the ids"
        row = differing[0]
        raise InputError(
            f"{entrant.source} and {first.source} have different {name} labels for "
            f"{len(differing):,} of {len(own):,} examples, first id {a.ids[row]} "
            f"({own[row]:.9g} and {theirs[row]:.9g}); {mend}"
        )


def _check_apart(entrant: Predictions) -> None:
    """Ids may restart in each split, so only equal labels and outputs show a shared example."""
    for (one, a), (other, b) in combinations(entrant.splits.items(), 2):
        ids, in_a, in_b = np.intersect1d(a.ids, b.ids, return_indices=True)
        left, right = a.select(in_a), b.select(in_b)
        if entrant.width == 1:
            telling = len(ids) > 0
        else:
            varied = np.count_nonzero(np.diff(left.targets)) > TOO_MANY_FOR_CHANCE
            alike = np.allclose(left.outputs, right.outputs, atol=1e-3)
            telling = len(ids) > 0 and alike and bool(varied or not a.hard)
        if telling and np.array_equal(left.targets, right.targets):
            raise InputError(
                f"{entrant.source}: {len(ids):,} examples are in both {one} and {other}, first id "
                f"{ids[0]}; keep each in one split (a lone held-out split is halved for you)"
            )


def _check_units(entrants: Sequence[Predictions]) -> None:
    units = {entrant.target.unit: entrant.source for entrant in entrants if entrant.target.unit}
    if len(units) > 1:
        stated = listing([f"{source} in {unit}" for unit, source in units.items()])
        raise InputError(f"the same labels are stated in different units: {stated}")


def _is_numbered(split: Split) -> bool:
    return np.array_equal(split.ids, row_names(len(split)))


def _is_hard(entrant: Predictions) -> bool:
    return any(split.hard for split in entrant.splits.values())


def _partition(groups: NDArray[np.str_]) -> NDArray[np.int64]:
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[numbers]
