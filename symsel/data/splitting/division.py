"""Dividing a data set into training, validation and test examples."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import SpecError
from symsel.core.splits import FEWEST_EXAMPLES, SPLITS, Rows, SplitName, SplitOptions
from symsel.data.splitting.duplicates import NearDuplicates

Indices = NDArray[np.int64]
HELD_OUT_SHARE = 0.1
FIRST_TO_CHOOSE: tuple[SplitName, ...] = ("test", "val", "train")
"""In this order, the held-out examples do not depend on the training size."""


@dataclass(frozen=True, eq=False)
class Pool:
    """The examples to divide, and how they are related."""

    total: int
    given: Rows | None = None
    """A split that is not among these is cut from `train`."""
    groups: Indices | None = None
    classes: Indices | None = None
    twins: NearDuplicates | None = None


@dataclass(frozen=True, eq=False)
class Division:
    rows: Rows
    groups: Mapping[str, Indices]
    """Only for the splits in which some examples share one."""
    notes: list[str]


def divide(options: SplitOptions, pool: Pool) -> Division:
    # The legacy generator's stream is frozen, and published splits were made with it.
    order = np.random.RandomState(options.seed).permutation(pool.total)
    sources = {split: split if split in (pool.given or ()) else "train" for split in SPLITS}
    rows: dict[SplitName, Indices] = {}
    for source in dict.fromkeys(sources.values()):
        members = order[np.isin(order, pool.given[source])] if pool.given else order
        sharing = [split for split in FIRST_TO_CHOOSE if sources[split] == source]
        rows |= _cut(members, _counts(options, sharing, len(members), pool), pool)
    notes = list(_part_twins(rows, sources, pool.twins)) if pool.twins else []
    groups: dict[str, Indices] = {}
    for split in SPLITS:
        if len(rows[split]) < FEWEST_EXAMPLES:
            why = "once related structures are kept together"
            why += "; 'duplicates: ignore' parts near-identical ones" if pool.twins else ""
            raise SpecError(("split", split), f"is left with {len(rows[split])} examples {why}")
        if pool.groups is not None:
            numbers = pool.groups[rows[split]].astype(np.int64)
            kinds = np.unique(numbers)
            if len(kinds) == 1 and split != "train":
                problem = "holds a single group, and a standard error needs two or more"
                raise SpecError(("split", split), problem)
            if 1 < len(kinds) < len(numbers):
                groups[split] = numbers
    return Division({split: rows[split] for split in SPLITS}, groups, notes)


def _counts(
    options: SplitOptions, sharing: list[SplitName], available: int, pool: Pool
) -> dict[SplitName, int]:
    """The last of `sharing` takes by default what the others leave."""
    counts: dict[SplitName, int] = {}
    for split in sharing:
        rest = available - sum(counts.values())
        usual = rest if split == sharing[-1] else int(HELD_OUT_SHARE * available)
        asked = options.counts(split, pool.total)
        if asked and asked[0] < FEWEST_EXAMPLES:
            problem = f"comes to fewer than {FEWEST_EXAMPLES} of {pool.total:,} examples"
            raise SpecError(("split", split), f"{problem}; ask for more")
        counts[split] = asked[-1] if asked else max(usual, FEWEST_EXAMPLES)
    if (wanted := sum(counts.values())) <= available:
        return counts
    if not any(getattr(options, split) for split in sharing):
        problem = f"needs at least {wanted} examples, but there are {available:,}; add more data"
    elif pool.given:
        problem = (
            f"asks for {wanted:,} examples, but the official split has {available:,}; "
            "ask for fewer, or add 'official: false'"
        )
    else:
        problem = f"asks for {wanted:,} examples, but there are {available:,}; ask for fewer"
    raise SpecError(("split", sharing[-1]) if pool.given else ("split",), problem)


def _cut(members: Indices, counts: Mapping[SplitName, int], pool: Pool) -> dict[SplitName, Indices]:
    """Deal out whole groups, which are single examples unless the pool says otherwise."""
    groups = np.arange(len(members)) if pool.groups is None else pool.groups[members]
    _, firsts, batch_index, sizes = np.unique(groups, True, True, True)
    waiting = np.arange(len(sizes))
    if pool.groups is not None:
        # Shuffled afresh, since in their members' order large groups would tend to come first.
        waiting = np.random.RandomState(members[:8]).permutation(waiting)
    # Part of an official split too: one made with the same seed would skew the classes' shares.
    if pool.classes is not None and min(counts.values()) < len(members):
        waiting = waiting[_interleaved(pool.classes[members[firsts[waiting]]])]
    rows = {}
    for split, count in counts.items():
        takes_the_rest = split == "train" and sum(counts.values()) == len(members)
        wanted = len(members) if takes_the_rest else count
        taken = _fill(sizes[waiting], wanted, fewest=1 if split == "train" else 2)
        turns = np.full(len(sizes), -1)
        turns[waiting[taken]] = np.arange(taken.sum())
        chosen = np.flatnonzero(turns[batch_index] >= 0)
        rows[split] = members[chosen[np.argsort(turns[batch_index[chosen]], kind="stable")]]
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


def _part_twins(
    rows: dict[SplitName, Indices], sources: Mapping[SplitName, str], twins: NearDuplicates
) -> Iterator[str]:
    """Drop examples whose twin is held out, except from the splits that the user gave."""
    dropped = 0
    pairs: list[tuple[SplitName, SplitName]] = [
        ("val", "test"),
        ("train", "test"),
        ("train", "val"),
    ]
    for split, held_out in pairs:
        if not (len(rows[split]) and len(rows[held_out])):
            continue
        if sources[split] == sources[held_out]:
            gaps = twins.gaps(rows[split], rows[held_out])
            # Data so dense that no split can part it must still leave something to train on.
            twinned = np.isfinite(gaps) & (gaps <= np.sort(gaps)[len(gaps) // 2])
            rows[split], dropped = rows[split][~twinned], dropped + twinned.sum()
        if len(rows[split]) and (
            count := np.isfinite(twins.gaps(rows[held_out], rows[split])).sum()
        ):
            mend = "'split: {official: false}' makes a split that keeps them together"
            mend = "the data is too dense to part" if sources[split] == sources[held_out] else mend
            yield (
                f"{count:,} of the {len(rows[held_out]):,} {held_out} structures are "
                f"near-identical to one in {split}, which flatters every model; {mend}."
            )
    if dropped:
        yield f"{dropped:,} structures are left out, being near-identical to a held-out one."
