"""Keys that a target may depend on, and that the models are not given."""

import re
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from symsel.core.fields import Target
from symsel.core.numerals import are_numbers, to_numbers, to_text
from symsel.core.prose import first_few
from symsel.core.structures import Structures
from symsel.data.contents import Contents

CONDITION = re.compile(
    r"(?i)^((total|net|formal|mol|molecular|ext|external|applied|electric|magnetic|electronic|spin"
    r"|[eb])[_ -]?)*(charge|chrg|q|spin|multiplicity|mult|uhf|n?electrons|field|temperature|temp"
    r"|pressure|voltage|solvent)(_(k|gpa|bar|[xyz]))?$"
)
"""Names of what is set before a calculation, rather than found by it."""


def is_condition(key: Target) -> bool:
    return not key.per_point and bool(CONDITION.search(key.name))


def varies(values: NDArray[np.generic]) -> bool:
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
    return bool((values != values[:1]).any())


def unused_notes(
    contents: Contents, targets: Collection[Target], used: Collection[Target]
) -> Iterator[str]:
    """`used` are the keys that have some other role, such as an input's."""
    unused = [key for key in contents.labels if key not in targets and key not in used]
    conditions = [key for key in unused if is_condition(key) and varies(contents.labels[key])]
    named = []
    for target, causes, count in hidden_causes(contents, targets, unused):
        named += causes
        yield (
            f"{count:,} structures have the geometry of another but a different '{target.name}', "
            f"and differ in {_quoted(causes)}, which the models do not see; {_offer(causes)}."
        )
    if conditions := [key for key in conditions if key not in named]:
        yield (
            f"The structures differ in {_quoted(conditions)}, which the models do not see; "
            f"if a target depends on that, {_offer(conditions)}."
        )
    arrays = [key for key in unused if key.per_point or contents.labels[key].ndim > 1]
    if arrays := [key for key in arrays if key not in (*named, *conditions)]:
        yield f"The data also has {_quoted(arrays)}; list any that matter in 'inputs' or 'targets'."


def hidden_causes(
    contents: Contents, targets: Collection[Target], candidates: Collection[Target]
) -> Iterator[tuple[Target, list[Target], int]]:
    """Each target that differs between equal geometries, its likely causes, and how often."""
    candidates = [key for key in candidates if not key.per_point]
    scalars = [t for t in targets if not t.per_point and contents.labels[t].ndim == 1]
    if not (candidates and scalars):
        return
    ones, others = equal_geometries(contents.structures)

    def differs(key: Target) -> NDArray[np.bool_]:
        one, other = contents.labels[key][ones], contents.labels[key][others]
        if one.ndim == 1 and not are_numbers(one):
            return to_text(one) != to_text(other)
        one, other = to_numbers(one.ravel()), to_numbers(other.ravel())
        close = np.isclose(one, other, 1e-9, equal_nan=True).reshape(len(ones), -1)
        return np.asarray(~close.all(axis=1))

    for target in scalars if len(ones) else ():
        clashes = differs(target)
        causes = [key for key in candidates if clashes.any() and differs(key)[clashes].mean() > 0.5]
        # Ids and other labels differ too, but take a new value in nearly every structure.
        few = [
            k
            for k in causes
            if 2 * len(np.unique(contents.labels[k], axis=0)) <= len(contents.structures)
        ]
        if causes := list(filter(is_condition, causes)) or few:
            yield target, causes, int(clashes.sum())


def equal_geometries(structures: Structures) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Pairs of rows whose moments agree, as they do in any pose and order of the points."""
    squares = np.square(structures.centred().positions).sum(axis=1)
    weights = np.sqrt(structures.elements + 2.0)
    moments = [np.add.reduceat(weights * squares**p, structures.starts) for p in (1, 0, 0.5, 2)]
    if structures.cells is not None:
        moments.append(np.square(structures.cells).sum(axis=(1, 2)))
    order = np.lexsort([*moments[:1], *np.round(moments[1:2], 6)])
    ranked = np.array(moments)[:, order]
    equal = np.isclose(ranked[:, :-1], ranked[:, 1:], rtol=1e-6, atol=0).all(axis=0)
    return order[:-1][equal], order[1:][equal]


def _quoted(keys: Collection[Target]) -> str:
    return first_few([f"'{key.name}'" for key in keys], 8)


def _offer(keys: Collection[Target]) -> str:
    return f"add 'inputs: [{', '.join(key.name for key in keys)}]'"
