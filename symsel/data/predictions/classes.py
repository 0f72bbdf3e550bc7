"""Deciding when two spellings name one class, and giving all models the same classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError
from symsel.core.irreps import Array
from symsel.core.outcome import Head
from symsel.core.prose import listing
from symsel.data.predictions.external import Predictions

DECIMAL = re.compile(r"[-+]?\d+\.\d*([eE][-+]?\d{1,2})?")


def class_name(text: str) -> str:
    """A column of floats writes the class 1 as 1.0."""
    whole = DECIMAL.fullmatch(text) and float(text).is_integer()
    return str(int(float(text))) if whole else text


def respelled(names: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    """Each name as `classes` spell it.

    Letter case is overlooked only where each side has one spelling, so Co never becomes CO in data
    that has both.
    """
    own = {name: class_name(name) for name in names}
    known = {class_name(name): name for name in classes}
    spellings, others = (Counter(name.lower() for name in set(s)) for s in (own.values(), known))
    folded = {key.lower(): name for key, name in known.items() if others[key.lower()] == 1}
    return {
        name: known.get(plain)
        or (folded.get(plain.lower(), plain) if spellings[plain.lower()] == 1 else plain)
        for name, plain in own.items()
    }


def class_indices(names: NDArray[np.str_], classes: Sequence[str]) -> NDArray[np.float64]:
    """NaN for an empty name. Raises `KeyError` with a name that is none of the classes."""
    distinct, inverse = np.unique(names, return_inverse=True)
    places = {name: place for place, name in enumerate(classes)} | {"": np.nan}
    spelt = respelled(distinct.tolist(), classes).values()
    return np.array([places[name] for name in spelt], dtype=np.float64)[inverse]


def same_classes(models: Sequence[Predictions]) -> list[Predictions]:
    # A file of bare predictions knows only the classes that occur in it.
    graded = [model for model in models if not model.hard]
    named = [model for model in graded if model.target.classes]
    first = (named or graded or models)[0]
    classes = list(first.target.classes or map(str, range(first.width)))
    for model in graded:
        if model.width != first.width:
            counts = f"{model.width} classes, and {first.source} {first.width}"
            raise InputError(f"{model.source} has {counts}; compare models of one task")
    bare = [model for model in models if model.hard and model.target.classes]
    if not graded and bare:
        classes = []
        for model in bare:
            classes = sorted({*classes, *respelled(model.target.classes, classes).values()})
    elif not named and bare:
        # Unnamed classes are their own indices, or else are taken to be in alphabetical order.
        widest = max(bare, key=lambda model: model.width).target.classes
        if len(widest) == len(classes) and set(widest) != set(classes):
            classes = list(widest)
    return [_reordered(model, classes, first.source) for model in models]


def case_notes(classes: Sequence[str]) -> list[str]:
    alike = defaultdict(list)
    for name in classes:
        alike[name.lower()].append(f"'{name}'")
    return [
        f"The classes {listing(names)} differ only in letter case, and are kept apart."
        for names in alike.values()
        if len(names) > 1
    ]


def _reordered(model: Predictions, classes: list[str], first: str) -> Predictions:
    own, target = model.target.classes, replace(model.target, classes=tuple(classes))
    if own in ((), target.classes):
        return replace(model, target=target)
    try:
        places = class_indices(np.array(own), classes).astype(np.int64)
    except KeyError as name:
        raise InputError(f"{model.source} has the class {name}, which {first} lacks") from None

    def spread(columns: Array) -> Array:
        moved = np.zeros((*columns.shape[:-1], len(classes)))
        moved[..., places] = columns
        return moved

    splits = {
        name: split.changed(
            targets=places[split.targets], outputs=spread(split.outputs), offset=None
        )
        for name, split in model.splits.items()
    }
    head = model.head and Head(spread(model.head.weight.T).T, spread(model.head.bias))
    return replace(model, splits=splits, head=head, target=target)
