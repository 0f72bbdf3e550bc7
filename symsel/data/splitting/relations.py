"""Which structures belong together, and which come with a split of their own."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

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
    set_name_of,
    splits_called,
)
from symsel.core.structures import Structures
from symsel.data.contents import Contents
from symsel.data.splitting.division import Indices, Pool, blocks
from symsel.data.splitting.duplicates import NearDuplicates
from symsel.data.splitting.trajectories import Motion

TOO_LARGE_TO_HOLD_OUT = 1 / 6
"""A share of the data, for one run or one family of near-duplicates."""


@dataclass(frozen=True, eq=False)
class _Relations:
    """Within one part of the data; the fields are those of `Pool`."""

    groups: Indices | None = None
    families: Indices | None = None
    in_runs: bool = False
    duplicates: NearDuplicates | None = None
    notes: list[str] = field(default_factory=list)


def pool_of(contents: Contents, options: SplitOptions, *, vetted: bool) -> tuple[Pool, list[str]]:
    """With what the user should know of it. `vetted` official splits are taken as they are."""
    structures, given = contents.structures, _given_rows(contents, options)
    pool = Pool(len(structures), given, vetted=vetted)
    if vetted and given:
        return replace(pool, groups=_stated_groups(contents, options, pool.rest)), []
    # Each test set is examined apart from the rest, so that none has any effect on training.
    stated = _stated_groups(contents, options, pool.rest)
    rest = _relate(_part(structures, pool.rest), stated, options)
    groups = [(pool.rest, rest.groups)]
    for rows in pool.tests.values():
        stated = None
        with suppress(SpecError):  # A test set need not have the key, nor many of its values.
            stated = _stated_groups(contents, options, rows)
        groups.append((rows, _relate(_part(structures, rows), stated, options).groups))
    overall = rest.duplicates
    if pool.tests and options.duplicates != "ignore":
        overall = NearDuplicates.find(structures)
    return replace(
        pool,
        groups=_gathered(groups, pool.total),
        families=_gathered([(pool.rest, rest.families)], pool.total),
        in_runs=rest.in_runs,
        duplicates=rest.duplicates,
        all_duplicates=overall if overall and overall.exist else None,
    ), rest.notes


def usual_blocks(total: int) -> int:
    return min(max(total // 20, 10), 50)


def _part(structures: Structures, rows: Indices) -> Structures:
    return structures if len(rows) == len(structures) else structures.select(rows)


def _gathered(parts: list[tuple[Indices, Indices | None]], total: int) -> Indices | None:
    """Numbers for all the rows, which can be compared only within a part."""
    if all(numbers is None for _, numbers in parts):
        return None
    gathered = np.zeros(total, dtype=np.int64)
    for rows, numbers in parts:
        gathered[rows] = np.arange(len(rows)) if numbers is None else numbers
    return gathered


def _relate(structures: Structures, stated: Indices | None, options: SplitOptions) -> _Relations:
    total = len(structures)
    if options.duplicates == "ignore" or total < FEWEST_GROUPS:
        return _Relations(stated)
    runs = Motion(structures).runs() if stated is None else None
    groups, in_blocks, notes = stated, bool(options.blocks), []
    if runs is not None:
        lengths = np.bincount(runs)
        long = lengths[runs] > TOO_LARGE_TO_HOLD_OUT * total
        in_blocks = bool(long.mean() > 0.5)
        cuts = np.where(long, blocks(total, usual_blocks(total)), 0)
        groups = np.concatenate([[0], np.cumsum((np.diff(runs) != 0) | (np.diff(cuts) != 0))])
        notes.append(
            "The structures follow a trajectory, so consecutive ones stay in one split."
            if in_blocks
            else f"{lengths[lengths > 1].sum():,} structures form {(lengths > 1).sum():,} runs of "
            "similar consecutive frames, and each run stays in one split"
            + (", but for any too long to hold out." if long.any() else ".")
        )
    duplicates = NearDuplicates.find(structures)
    if not duplicates.exist:
        return _Relations(groups, runs, runs is not None, None, notes)
    own = np.arange(total) if groups is None else groups
    joined = duplicates.join(own)
    families = None if stated is not None else duplicates.join(own if runs is None else runs)
    if in_blocks:
        joined = own
    elif (chained := np.bincount(joined)[joined] > TOO_LARGE_TO_HOLD_OUT * total).mean() > 0.5:
        parts = blocks(total, usual_blocks(total)) if groups is None else groups
        joined = np.where(chained, joined.max() + 1 + parts, joined)
        how = f"by {options.by}" if options.by else "in blocks of consecutive structures"
        notes.append(f"Near-duplicates form long chains, which are split {how}.")
    elif merged := len(np.unique(own)) - len(np.unique(joined)):
        notes.append(
            "Near-duplicates are kept together when the data is divided or resampled "
            f"({plural(merged, 'repeat')})."
        )
    return _Relations(joined, families, runs is not None, duplicates, notes)


def _stated_groups(contents: Contents, options: SplitOptions, rows: Indices) -> Indices | None:
    if options.by and options.blocks:
        raise SpecError(("split", "blocks"), "cannot go with 'by'; keep one of the two")
    if options.blocks:
        return blocks(len(rows), options.blocks)
    if not options.by:
        return None
    values = _key(contents, "by", options.by, rows)
    if len(blank := rows[values == ""]):
        where = contents.place(blank[0], options.by)
        raise SpecError(("split", "by"), f"{where} has no '{options.by}'; give every structure one")
    names, groups = np.unique(values, return_inverse=True)
    if len(names) < FEWEST_GROUPS:
        problem = f"'{options.by}' makes {plural(len(names), 'group')}, and a split needs"
        raise SpecError(("split", "by"), f"{problem} {FEWEST_GROUPS} or more; choose a finer key")
    return groups


def _given_rows(contents: Contents, options: SplitOptions) -> Rows | None:
    if not (options.official and (key := options.given)):
        return contents.official if options.official else None
    named = {split: rows for split, rows in (contents.official or {}).items() if set_name_of(split)}
    rows = Pool(len(contents.structures), named).rest
    values = _key(contents, "given", key, rows)
    splits = splits_called(values)
    if len(unknown := np.flatnonzero(splits == "")):
        where, value = contents.place(rows[unknown[0]], key), values[unknown[0]][:40]
        raise SpecError(("split", "given"), f"{where}: '{value}' is not train, val or test")
    if "train" not in splits:
        raise SpecError(("split", "given"), f"no structure has {key} = train")
    return {split: rows[places] for split, places in rows_by_split(splits).items()} | named


def _key(contents: Contents, option: str, key: str, rows: Indices) -> NDArray[np.str_]:
    if target := contents.target(key):
        values = contents.labels[target]
        if target.per_point or values.ndim > 1:
            raise SpecError(("split", option), f"'{key}' is not one value for each structure")
        return np.array(target.classes)[values[rows]] if target.classes else to_text(values[rows])
    if key == "formula":
        structures = _part(contents.structures, rows)
        counts = structures.composition(tuple(sorted(structures.present)))
        return to_text(np.unique(counts, axis=0, return_inverse=True)[1])
    keys = first_few([*contents.keys, "formula"])
    raise SpecError(("split", option), f"the data has no key '{key}'; it has {keys}")
