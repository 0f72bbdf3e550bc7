"""Dividing a data set into training, validation and test examples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import SpecError
from symsel.core.splits import FEWEST_EXAMPLES, SPLITS, Rows, SplitOptions, set_name_of
from symsel.data.splitting.duplicates import NearDuplicates

Indices = NDArray[np.int64]
HELD_OUT_SHARE = 0.1
MANY_COPIES = 10
"""In one class of a data set whose other classes are varied. Fewer may be an accident."""
BLOCKS_IN_A_CLASS = 10


@dataclass(frozen=True, eq=False)
class Pool:
    """The examples to divide, and how they are related."""

    total: int
    given: Rows | None = None
    """Validation is cut from `train` if it is not among these, and so is a test set if none is."""
    groups: Indices | None = None
    """What stays together. Each given test set has numbers of its own."""
    classes: Indices | None = None
    families: Indices | None = None
    """The runs and near-duplicates that were found, before any too large to hold out were cut."""
    in_runs: bool = False
    duplicates: NearDuplicates | None = None
    """Among the `rest`, by their places there."""
    all_duplicates: NearDuplicates | None = None
    vetted: bool = False
    """Whether the given splits are published ones, which were drawn by one shuffle of all rows."""

    @cached_property
    def tests(self) -> Rows:
        """The given test sets that have no effect on the other splits."""
        given = {} if self.vetted else self.given or {}
        return {split: rows for split, rows in given.items() if set_name_of(split) is not None}

    @cached_property
    def rest(self) -> Indices:
        """The rows outside `tests`. A size that is a fraction is a share of these."""
        outside = np.ones(self.total, dtype=bool)
        for rows in self.tests.values():
            outside[rows] = False
        return np.flatnonzero(outside)


@dataclass(frozen=True, eq=False)
class Division:
    rows: Rows
    """For `train`, `val`, and then each test set."""
    groups: Mapping[str, Indices]
    """Only for the splits in which some examples share one."""
    notes: list[str]


def divide(options: SplitOptions, pool: Pool) -> Division:
    given = pool.given or {}
    tests = [split for split in given if set_name_of(split) is not None] or ["test"]
    sources = {split: split if split in given else "train" for split in ("train", "val", *tests)}
    pool, copied, notes = _with_classes_in_every_split(pool)
    rows: dict[str, Indices] = {}
    for source in dict.fromkeys(sources.values()):
        part = pool.tests.get(source, pool.rest)
        # The legacy generator's stream is frozen, and published splits were made with it.
        places = np.random.RandomState(options.seed).permutation(len(part))
        places = places[np.isin(part[places], given[source])] if given else places
        # In this order, the held-out examples do not depend on the training size.
        sharing = [split for split in reversed(sources) if sources[split] == source]
        rows |= _cut(part, places, _counts(options, sharing, len(places), pool), pool)
    notes += _part_duplicates(rows, sources, pool, copied)
    groups: dict[str, Indices] = {}
    for split in sources:
        key = ("split", split.partition(":")[0])
        if len(rows[split]) < FEWEST_EXAMPLES:
            why = "once related structures are kept together"
            why += "; 'duplicates: ignore' parts near-duplicates" if pool.duplicates else ""
            raise SpecError(key, f"is left with {len(rows[split])} examples {why}")
        if pool.groups is not None:
            numbers = pool.groups[rows[split]].astype(np.int64)
            kinds = np.unique(numbers)
            if len(kinds) == 1 and split != "train" and split not in given:
                raise SpecError(key, "holds a single group, and a standard error needs two or more")
            if 1 < len(kinds) < len(numbers):
                groups[split] = numbers
    return Division({split: rows[split] for split in sources}, groups, notes)


def blocks(total: int, count: int) -> Indices:
    """Numbers for so many equal stretches of consecutive rows."""
    return np.arange(total) * min(count, total) // total


def copied_classes(classes: Indices, families: Indices) -> NDArray[np.bool_]:
    """The examples of classes that are mostly one shape or one run, as in the Tetris task."""
    numbers = np.unique(classes, return_inverse=True)[1]
    pairs, shared = np.unique([numbers, families], axis=1, return_counts=True)
    sizes = np.bincount(numbers)
    largest = np.zeros_like(sizes)
    np.maximum.at(largest, pairs[0], shared)
    copied = ((2 * largest > sizes) & (sizes >= len(SPLITS)))[numbers]
    return copied if copied.mean() > 0.5 else copied & (sizes[numbers] >= MANY_COPIES)


def _with_classes_in_every_split(pool: Pool) -> tuple[Pool, NDArray[np.bool_], list[str]]:
    """Kept together, the copies of a class would leave it out of training or never score it."""
    copied = np.zeros(pool.total, dtype=bool)
    if pool.classes is None or pool.families is None or pool.groups is None:
        return pool, copied, []
    copied[pool.rest] = copied_classes(pool.classes[pool.rest], pool.families[pool.rest])
    if not copied.any():
        return pool, copied, []
    groups, kinds = pool.groups.copy(), np.unique(pool.classes[copied])
    first = groups[pool.rest].max() + 1
    for rows in sorted((np.flatnonzero(copied & (pool.classes == k)) for k in kinds), key=min):
        groups[rows] = first + blocks(len(rows), BLOCKS_IN_A_CLASS if pool.in_runs else len(rows))
        first += len(rows)
    what = "one trajectory" if pool.in_runs else "copies of one shape"
    note = (
        f"{len(kinds):,} of the classes are each mostly {what}, so they are divided among the "
        "splits all the same: the scores are for new poses or frames, not for new shapes."
    )
    return replace(pool, groups=groups), copied, [note]


def _counts(
    options: SplitOptions, sharing: list[str], available: int, pool: Pool
) -> dict[str, int]:
    """The last of `sharing` takes by default what the others leave."""
    counts: dict[str, int] = {}
    total = len(pool.rest) + (available if sharing[0] in pool.tests else 0)
    for split in sharing:
        kind = split.partition(":")[0]
        rest = available - sum(counts.values())
        usual = rest if split == sharing[-1] else int(HELD_OUT_SHARE * available)
        asked = options.counts(kind, total)
        if asked and asked[0] < FEWEST_EXAMPLES:
            problem = f"comes to fewer than {FEWEST_EXAMPLES} of {total:,} examples"
            raise SpecError(("split", kind), f"{problem}; ask for more")
        count = asked[-1] if asked else usual
        # Named test sets differ in size, so one number is only a limit on each.
        counts[split] = max(min(count, rest) if set_name_of(split) else count, FEWEST_EXAMPLES)
    if (wanted := sum(counts.values())) <= available:
        return counts
    if name := set_name_of(sharing[0]):
        problem = f"'{name}' has {available} example, and a test set needs {wanted}; add more data"
    elif not any(getattr(options, split) for split in sharing):
        problem = f"needs at least {wanted} examples, but there are {available:,}; add more data"
    elif pool.given:
        problem = (
            f"asks for {wanted:,} examples, but the official split has {available:,}; "
            "ask for fewer, or add 'official: false'"
        )
    else:
        problem = f"asks for {wanted:,} examples, but there are {available:,}; ask for fewer"
    raise SpecError(("split", kind) if pool.given else ("split",), problem)


def _cut(part: Indices, places: Indices, counts: Mapping[str, int], pool: Pool) -> Rows:
    """Deal out the rows at these places of `part`, in whole groups if the pool has any."""
    members = part[places]
    groups = np.arange(len(members)) if pool.groups is None else pool.groups[members]
    _, firsts, group_of, sizes = np.unique(groups, True, True, True)
    # Where every example is alone, it must not matter that some test set has groups.
    waiting = np.argsort(firsts)
    if len(sizes) < len(members):
        # Shuffled afresh, since in their members' order large groups would tend to come first.
        waiting = np.random.RandomState(places[:8]).permutation(len(sizes))
    # Part of an official split too: one made with the same seed would skew the classes' shares.
    if pool.classes is not None and min(counts.values()) < len(members):
        waiting = waiting[_interleaved(pool.classes[members[firsts[waiting]]])]
    rows = {}
    for split, count in counts.items():
        takes_the_rest = split == "train" and sum(counts.values()) == len(members)
        wanted = len(members) if takes_the_rest else count
        taken = _fill(sizes[waiting], wanted, fewest=1 if split == "train" else 2)
        ranks = np.full(len(sizes), -1)
        ranks[waiting[taken]] = np.arange(taken.sum())
        chosen = np.flatnonzero(ranks[group_of] >= 0)
        rows[split] = members[chosen[np.argsort(ranks[group_of[chosen]], kind="stable")]]
        waiting = waiting[~taken]
    return rows


def _interleaved(classes: Indices) -> Indices:
    """An order in which any stretch holds the classes in their overall shares."""
    _, numbers, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    ranks = np.argsort(numbers, kind="stable").argsort() - (np.cumsum(sizes) - sizes)[numbers]
    return np.argsort((ranks + 0.5) / sizes[numbers], kind="stable")


def _fill(sizes: Indices, count: int, *, fewest: int) -> NDArray[np.bool_]:
    """Take each group in turn that brings the total nearer to `count`."""
    taken = np.cumsum(sizes) <= count
    room = count - int(sizes[taken].sum())
    for place in np.flatnonzero(~taken & (sizes < 2 * room)).tolist():
        if sizes[place] < 2 * room:
            taken[place], room = True, room - sizes[place]
    if (short := fewest - int(taken.sum())) > 0:
        others = np.flatnonzero(~taken)
        taken[others[np.argsort(sizes[others], kind="stable")[:short]]] = True
    return taken


def _part_duplicates(
    rows: dict[str, Indices], sources: Mapping[str, str], pool: Pool, copied: NDArray[np.bool_]
) -> Iterator[str]:
    """Drop examples with a held-out near-duplicate, but never for a split that the user gave."""
    dropped, tests = 0, list(sources)[2:]
    pairs = [*((split, test) for test in tests for split in ("val", "train")), ("train", "val")]
    for split, held_out in pairs:
        if not (len(rows[split]) and len(rows[held_out])):
            continue
        if sources[split] == sources[held_out] and pool.duplicates:
            places = (np.searchsorted(pool.rest, rows[each]) for each in (split, held_out))
            gaps = np.where(copied[rows[split]], np.inf, pool.duplicates.gaps(*places))
            # Data so dense that no split can part it must still leave something to train on.
            near = np.isfinite(gaps) & (gaps <= np.sort(gaps)[len(gaps) // 2])
            rows[split], dropped = rows[split][~near], dropped + near.sum()
    for split, held_out in pairs:
        others = rows[split][~copied[rows[split]]]
        if not (len(others) and len(rows[held_out])):
            continue
        if held_out in pool.tests and pool.all_duplicates:
            gaps = pool.all_duplicates.gaps(rows[held_out], others)
        elif held_out not in pool.tests and pool.duplicates:
            places = (np.searchsorted(pool.rest, each) for each in (rows[held_out], others))
            gaps = pool.duplicates.gaps(*places)
        else:
            continue
        if count := np.isfinite(gaps).sum():
            fix = "'split: {official: false}' makes a split that keeps them together"
            fix = "the data is too dense to part" if sources[split] == sources[held_out] else fix
            name = f"the test set {name}" if (name := set_name_of(held_out)) else held_out
            yield (
                f"{count:,} of the {len(rows[held_out]):,} structures in {name} have a "
                f"near-duplicate in {split}, which flatters every model; {fix}."
            )
    if dropped:
        yield f"{dropped:,} structures are left out, being near-duplicates of a held-out one."
