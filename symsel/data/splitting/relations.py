"""Which structures belong together, and which come with a split of their own."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import SpecError
from symsel.core.numerals import to_text
from symsel.core.prose import first_few, plural
from symsel.core.splits import (
    FEWEST_GROUPS,
    Rows,
    SplitOptions,
    rows_by_split,
    splits_called,
)
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.splitting.division import Indices, Pool
from symsel.data.splitting.duplicates import NearDuplicates

FRAMES_APART = 50
TOO_LARGE_TO_HOLD_OUT = 1 / 6
"""A family's share of the data."""


def pool_of(contents: Contents, options: SplitOptions, *, vetted: bool) -> tuple[Pool, list[str]]:
    """With what the user should know of it. `vetted` official splits are not searched for twins."""
    total, notes = len(contents.structures), []
    given = contents.official if options.official else None
    if options.given and options.official:
        given = _given_rows(contents, options.given)
    pool = Pool(total, given, _stated_groups(contents, options))
    if options.duplicates == "ignore" or (vetted and given):
        return pool, []
    in_blocks = bool(options.blocks)
    if pool.groups is None and not given and is_trajectory(contents.structures):
        in_blocks, pool = True, replace(pool, groups=_blocks(total, usual_blocks(total)))
        notes.append("The structures follow a trajectory, so consecutive ones stay in one split.")
    twins = NearDuplicates.find(contents.structures)
    if not twins.exist:
        return pool, notes
    groups = pool.groups
    if not in_blocks:
        own = np.arange(total) if groups is None else groups
        groups = twins.join(own)
        shares = np.bincount(groups)[groups] / total
        if (chained := shares > TOO_LARGE_TO_HOLD_OUT).mean() > 0.5:
            parts = own if options.by else _blocks(total, usual_blocks(total))
            groups = np.where(chained, groups.max() + 1 + parts, groups)
            how = f"by {options.by}" if options.by else "in blocks of consecutive structures"
            notes.append(f"Near-identical structures form long chains, which are split {how}.")
        elif not given and (merged := len(np.unique(own)) - len(np.unique(groups))):
            notes.append(
                f"Near-identical structures stay in one split, and are resampled together "
                f"({plural(merged, 'repeat')})."
            )
    return replace(pool, groups=groups, twins=twins), notes


def is_trajectory(structures: Structures) -> bool:
    """Whether most structures are far nearer to the next than to one well after it."""
    if structures.is_cloud or len(structures) < 20:
        return False
    far, starts = min(FRAMES_APART, len(structures) // 2), structures.starts

    def distance(one: int, other: int) -> float:
        a, b = (slice(starts[row], starts[row] + structures.sizes[row]) for row in (one, other))
        if not np.array_equal(structures.elements[a], structures.elements[b]):
            return np.inf
        return np.linalg.norm(structures.positions[a] - structures.positions[b], axis=1).mean()

    rows = np.linspace(0, len(structures) - far - 1, 100).astype(int).tolist()
    steps, leaps = np.array([[distance(row, row + gap) for row in rows] for gap in (1, far)])
    return bool(np.mean((steps < leaps / 2) & np.isfinite(leaps)) > 0.5)


def usual_blocks(total: int) -> int:
    return min(max(total // 20, 10), 50)


def _stated_groups(contents: Contents, options: SplitOptions) -> Indices | None:
    if options.by and options.blocks:
        raise SpecError(("split", "blocks"), "cannot go with 'by'; keep one of the two")
    if options.blocks:
        return _blocks(len(contents.structures), options.blocks)
    if not options.by:
        return None
    values = _key(contents, "by", options.by)
    if len(blank := np.flatnonzero(values == "")):
        where = contents.place(blank[0], options.by)
        raise SpecError(("split", "by"), f"{where} has no '{options.by}'; give every structure one")
    names, groups = np.unique(values, return_inverse=True)
    if len(names) < FEWEST_GROUPS:
        problem = f"'{options.by}' makes {plural(len(names), 'group')}, and a split needs"
        raise SpecError(("split", "by"), f"{problem} {FEWEST_GROUPS} or more; choose a finer key")
    return groups


def _blocks(total: int, count: int) -> Indices:
    return np.arange(total) * min(count, total) // total


def _given_rows(contents: Contents, key: str) -> Rows:
    values = _key(contents, "given", key)
    splits = splits_called(values)
    if len(unknown := np.flatnonzero(splits == "")):
        where, value = contents.place(unknown[0], key), values[unknown[0]][:40]
        raise SpecError(("split", "given"), f"{where}: '{value}' is not train, val or test")
    if "train" not in splits:
        raise SpecError(("split", "given"), f"no structure has {key} = train")
    return rows_by_split(splits)


def _key(contents: Contents, option: str, key: str) -> NDArray[np.str_]:
    if target := contents.target(key):
        values = contents.labels[target]
        return np.array(target.classes)[values] if target.classes else to_text(values)
    if key == "formula":
        structures = contents.structures
        counts = structures.composition(tuple(sorted(structures.present)))
        return to_text(np.unique(counts, axis=0, return_inverse=True)[1])
    keys = first_few([*contents.keys, "formula"])
    raise SpecError(("split", option), f"the data has no key '{key}'; it has {keys}")
