"""Lining up models on the same target and examples, in the same order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.fields import Field
from symsel.core.outcome import Split
from symsel.core.prose import first_few, listing
from symsel.core.splits import SPLITS, SplitName
from symsel.data.predictions.classes import case_notes, same_classes
from symsel.data.predictions.external import ROW, Predictions
from symsel.data.predictions.heads import SINGLE_PRECISION, look_like_probabilities

WRITTEN_OUT = 1e-3
"""Of the targets' spread: what rounding in a text file may change."""
TOO_MANY_FOR_CHANCE = 20


def align(models: Sequence[Predictions]) -> tuple[list[Predictions], list[str]]:
    """They then all have one `target`. With notes on what was set aside."""
    names = Counter((each.model, each.seed) for each in models)
    if repeated := [model for (model, _), count in names.items() if count > 1]:
        raise InputError(f"two models are called '{repeated[0]}'; give each once, or rename one")
    shared, notes = _shared_splits(models)
    notes += dict.fromkeys(note for each in models for note in each.notes)
    notes += [
        f"The outputs of {each.model} look like probabilities, but are scored as logits; "
        "probabilities go in <split>_probabilities."
        for each in models
        if each.has_classes
        and not each.hard
        and all(look_like_probabilities(split.outputs) for split in each.splits.values())
    ]
    _check_kinds(models)
    models = same_classes(models) if models[0].has_classes else models
    lined_up = {name: _same_examples(models, name) for name in shared}
    target = _shared_target(models)
    aligned = [
        replace(each, target=target, splits={name: s[place] for name, s in lined_up.items()})
        for place, each in enumerate(models)
    ]
    _check_apart(aligned[0])
    return aligned, notes + case_notes(target.classes)


def _shared_splits(models: Sequence[Predictions]) -> tuple[list[SplitName], list[str]]:
    shared, notes = [], []
    for name in SPLITS:
        lacking = list(dict.fromkeys(each.source for each in models if name not in each.splits))
        if not lacking:
            shared.append(name)
        elif any(name in each.splits for each in models):
            notes.append(f"The {name} split is left out, since it is not in {listing(lacking)}.")
    held_out = [name for name in shared if name != "train"]
    if not held_out:
        held = "; ".join(f"{each.source} has {listing(list(each.splits))}" for each in models)
        raise InputError(f"the models share no val or test split: {held}")
    if len(held_out) == 1:
        notes.append(
            f"The only held-out split is {held_out[0]}: a seeded half of it chooses (val), "
            "and the other half audits (test)."
        )
    return shared, notes


def _check_kinds(models: Sequence[Predictions]) -> None:
    def kind(each: Predictions) -> Field:
        per_point = each.any_split.structure_index is not None
        return replace(each.target, per_point=per_point, symmetric=False)

    first = models[0]
    for each in models:
        if each.has_classes != first.has_classes:
            one, other = (first, each) if each.has_classes else (each, first)
            raise InputError(f"{one.source} predicts numbers, and {other.source} classes")
        own, theirs = kind(each), kind(first)
        if not each.has_classes and each.width != own.width:
            numbers = f"{each.width} numbers an example, but its target is a {own.kind}"
            raise InputError(f"{each.source} predicts {numbers}; give its type or irreps")
        # The irreps 1o are a vector, and a position transforms as one.
        alike = each.has_classes or (
            list(own.blocks) == list(theirs.blocks)
            and all(map(np.array_equal, own.blocks.values(), theirs.blocks.values()))
            and (own.type == "position") == (theirs.type == "position")
        )
        if not alike or own.per_point != theirs.per_point:
            kinds = [replace(f, classes=("",) * each.has_classes).kind for f in (own, theirs)]
            raise InputError(
                f"{each.source} predicts a {kinds[0]}, and {first.source} a {kinds[1]}; give both "
                "the same type, and for points their sizes (in a table, a point column)"
            )


def _shared_target(models: Sequence[Predictions]) -> Field:
    units = {each.target.unit: each.source for each in models if each.target.unit}
    if len(units) > 1:
        stated = listing([f"{source} in {unit}" for unit, source in units.items()])
        raise InputError(f"the same labels are stated in different units: {stated}")
    # Tied weights are laid out by their own target's irreps, so that one leads.
    ranked = sorted(models, key=lambda m: (not (m.head and m.head.equivariant), not m.keeps_order))
    targets = [each.target for each in ranked]
    known: dict[str, Any] = {
        part: values[0]
        for part in ("name", "unit", "description", "extensive")
        if (values := [v for each in targets if (v := getattr(each, part)) not in ("", None)])
    }
    return replace(targets[0], **known, per_point=models[0].any_split.structure_index is not None)


def _same_examples(models: Sequence[Predictions], name: SplitName) -> list[Split]:
    """In the order that any outcomes among them share, so that their scores are repeated.

    Otherwise they are sorted by id, so that no result depends on the order of rows or of files.
    """
    first = min(models, key=lambda each: (_is_numbered(each.splits[name]), not each.keeps_order))
    reference = first.splits[name]
    by_id = np.argsort(reference.ids, kind="stable")
    places = [_places(each, first, name, by_id) for each in models]
    kept = [rows for rows, each in zip(places, models, strict=True) if each.keeps_order]
    agree = kept and all(np.array_equal(rows, kept[0]) for rows in kept)
    order = np.argsort(kept[0]) if agree else by_id
    in_order = reference.select(order)
    splits = [e.splits[name].select(rows[order]) for e, rows in zip(models, places, strict=True)]
    for each, split in zip(models, splits, strict=True):
        _check_labels(each, first, name, split, in_order)
    index = in_order.structure_index
    shared = {
        "ids": in_order.ids,
        "groups": _shared_groups(models, splits, name, in_order),
        "structure_index": None if index is None else _numbered(index),
        "point_index": None,
        "sizes": next((split.sizes for split in splits if split.sizes is not None), None),
    }
    return [split.changed(**shared) for split in splits]


def _places(
    model: Predictions, first: Predictions, name: SplitName, by_id: NDArray[np.int64]
) -> NDArray[np.int64]:
    """Where `model` has each of `first`'s examples."""
    split, reference = model.splits[name], first.splits[name]
    places = np.arange(len(reference))
    if np.array_equal(split.ids, reference.ids):
        return places
    own = np.argsort(split.ids, kind="stable")
    if np.array_equal(split.ids[own], reference.ids[by_id]):
        places[by_id] = own
    elif not (_is_numbered(split) and len(split) == len(reference)):
        raise InputError(_other_examples(model, first, name))
    return places


def _shared_groups(
    models: Sequence[Predictions], splits: Sequence[Split], name: SplitName, reference: Split
) -> NDArray[np.str_] | None:
    """Those of any model that states them. A point's own structure is no statement."""
    index = reference.structure_index
    structures = None if index is None else _numbered(index)
    stated = [
        (each, split.groups, numbers)
        for each, split in zip(models, splits, strict=True)
        if split.groups is not None
        and not np.array_equal(numbers := _numbered(split.groups), structures)  # type: ignore[arg-type]
    ]
    stated.sort(key=lambda found: not found[0].keeps_order)
    for each, _, numbers in stated[1:]:
        if not np.array_equal(numbers, stated[0][2]):
            pair = f"{each.source} and {stated[0][0].source}"
            raise InputError(f"{pair} group their {name} examples differently; make them agree")
    return stated[0][1] if stated else reference.groups


def _other_examples(model: Predictions, first: Predictions, name: SplitName) -> str:
    own, theirs = model.splits[name].ids, first.splits[name].ids
    extra, missing = np.setdiff1d(own, theirs).tolist(), np.setdiff1d(theirs, own).tolist()
    which = f"lacks {first_few(missing, 3)}" if missing else f"also has {first_few(extra, 3)}"
    fix = "leave train out of the files" if name == "train" else "predict the same ones with each"
    return (
        f"{model.source} was scored on other {name} examples than {first.source} "
        f"({len(own):,} and {len(theirs):,}): it {which}; {fix}"
    )


def _check_labels(
    model: Predictions, first: Predictions, name: SplitName, a: Split, b: Split
) -> None:
    own, theirs = (split.targets.reshape(len(split), -1) for split in (a, b))
    single = any(np.array_equal(labels, labels.astype(np.float32)) for labels in (own, theirs))
    spread = theirs.std(axis=0).max()
    rounding = single * SINGLE_PRECISION * np.abs(theirs).max() + WRITTEN_OUT * spread
    tolerance = 0 if model.has_classes else rounding
    if (differing := np.abs(own - theirs) > tolerance).any():
        fix = "give both the same targets, in one unit" + " and frame" * (own.shape[1] > 1)
        if model.has_classes:
            fix = "add ids if the rows are in another order, and class_names if the classes are"
        elif np.allclose(np.sort(own, axis=0), np.sort(theirs, axis=0), rtol=0, atol=tolerance):
            fix = "they are the same labels in another order, so add or fix the ids"
        row, column = np.argwhere(differing)[0]
        values = [
            model.target.classes[int(value)] if model.has_classes else f"{value:.9g}"
            for value in (own[row, column], theirs[row, column])
        ]
        raise InputError(
            f"{model.source} and {first.source} have different {name} labels for "
            f"{differing.any(axis=1).sum():,} of {len(own):,} examples, first id {b.ids[row]} "
            f"({listing(values)}); {fix}"
        )


def _check_apart(model: Predictions) -> None:
    """Ids may restart in each split, so only equal labels and outputs show a shared example."""
    for (one, a), (other, b) in combinations(model.splits.items(), 2):
        ids, in_a, in_b = np.intersect1d(a.ids, b.ids, assume_unique=True, return_indices=True)
        labels, telling = a.targets[in_a], len(ids) > 0
        if model.has_classes:
            varied = np.count_nonzero(np.diff(labels)) > TOO_MANY_FOR_CHANCE
            alike = np.allclose(a.outputs[in_a], b.outputs[in_b], atol=1e-3)
            telling = telling and alike and bool(varied or not a.hard)
        if telling and np.array_equal(labels, b.targets[in_b]):
            raise InputError(
                f"{model.source}: {len(ids):,} examples are in both {one} and {other}, first id "
                f"{ids[0]}; keep each in one split (a lone held-out split is halved for you)"
            )


def _is_numbered(split: Split) -> bool:
    return bool(np.strings.startswith(split.ids, ROW).all())


def _numbered(groups: NDArray[Any]) -> NDArray[np.int64]:
    """Each row's group, numbered in the order in which they first appear."""
    _, firsts, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[inverse]
