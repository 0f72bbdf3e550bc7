"""Which column of a table of predictions is which. Where two readings are possible, it asks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from numpy.typing import NDArray

from symsel.core.errors import InputError, find_name, suggest
from symsel.core.numerals import are_numbers, to_numbers
from symsel.core.prose import first_few, listing
from symsel.core.splits import split_called
from symsel.data.files.tables import CsvTable

HEADINGS = {
    "id": ("id", "ids"),
    "split": ("split", "set"),
    "target": ("target", "targets", "label", "y_true", "true", "truth"),
    "prediction": ("prediction", "predictions", "predicted", "pred", "y_pred", "output"),
    "group": ("group", "groups", "group_id"),
    "point": ("point", "point_index", "atom_index", "node_index", "atom", "node", "site"),
}
NONE = "none"
CLASS_COLUMN = re.compile(r"(?i)(logit|probability|prob|p)[_ :](.+)")
COMPONENT = r"(?i)[_ .:\[]?([xyz]{1,2}|\d+)\]?"
CARTESIAN = (
    list("xyz"),
    ["".join(pair) for pair in product("xyz", repeat=2)],
    ["xx", "yy", "zz", "yz", "xz", "xy"],
)
ID_HEADING = re.compile(
    r"(?i)(^|[^a-z])(u?u?ids?|idx|index|key|name)$|^file|path$|(?-i:[a-z]I[dD])$"
)
SPLIT_HEADING = re.compile(r"(?i)split|subset|partition|fold|h[eo]ld.?out|(^|_)(train|test|val)$")
SPLIT_VALUE = re.compile(r"(?i)(^|[^a-z])(train|test|valid|h[eo]ld|eval|calib)")
MOST_SPLITS = 20

Text = NDArray[np.str_]


def check_roles(asked: Mapping[str, str]) -> None:
    for role, name in asked.items():
        if not name:
            raise InputError(f"--column {role} should be ROLE=NAME, such as id=filename")
        if role not in HEADINGS:
            raise InputError(f"--column has no role '{role}'; {suggest(role, HEADINGS)}")


@dataclass
class Columns:
    """Takes the columns of a table one by one, so that it knows which are left."""

    table: CsvTable
    asked: Mapping[str, str]
    """The user's own choice of heading for a role, or `none`."""
    taken: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def left(self) -> list[str]:
        """Those that are not taken. A repeated heading cannot be read, so it is of no use."""
        header = self.table.header
        return [name for name in header if name not in self.taken and header.count(name) == 1]

    def named(self, role: str) -> str | None:
        """The heading that the user gave, or in a file without it, a usual one."""
        found = [name for each in self._headings(role) for name in self._spelt(each)]
        self.taken |= set(found[:1])
        return found[0] if found else None

    def components(self, role: str) -> list[str]:
        """A role's lone column, or one such as target_x for each component, in their order."""
        for heading in self._headings(role):
            pattern = re.compile(COMPONENT.replace("(?i)", f"(?i){re.escape(heading)}"))
            found = {m[1].lower(): m[0] for m in map(pattern.fullmatch, self.table.header) if m}
            names = self._spelt(heading)[:1] or (_ordered(found) if len(found) > 1 else [])
            if names:
                self.taken |= set(names)
                return names
        return []

    def by_class(self) -> list[re.Match[str]]:
        found = [match for name in self.table.header if (match := CLASS_COLUMN.fullmatch(name))]
        self.taken |= {match[0] for match in found if len(found) > 1}
        return found if len(found) > 1 else []

    def split(self) -> str | None:
        """Under any heading, since rows for training or testing must never choose a model."""
        if (name := self.named("split")) or self._settled("split"):
            return name
        certain, doubtful = [], []
        for name in self.left:
            cells = self.table.text(name)
            if len(values := set(cells.tolist())) > MOST_SPLITS:
                continue
            if np.isin(cells, [value for value in values if split_called(value)]).mean() >= 0.5:
                certain.append(name)
            elif any(map(SPLIT_VALUE.search, values)) or SPLIT_HEADING.search(name):
                doubtful += [name] * (len(values) > 1)
        if len(certain) == 1:
            return self._inferred(certain[0], "The splits")
        if candidates := certain or doubtful:
            shown = sorted(set(self.table.text(candidates[0]).tolist()))
            raise ValueError(
                f"{_the(candidates)} may give the split ({first_few(shown, 4)}); add --column "
                f"split=NAME for one that holds train, val and test, or --column split={NONE} if "
                "all rows are held out"
            )
        return None

    def id(self, within: Text) -> str | None:
        """Under any heading. Ids need differ only between rows that have the same `within`."""
        if (name := self.named("id")) or self._settled("id"):
            return name
        texts: list[str] = []
        wholes: list[str] = []
        counters = []
        for name in self.left:
            cells = self.table.text(name)
            numbers = to_numbers(cells) if are_numbers(cells[:200]) else None
            if numbers is not None and not (numbers % 1 == 0).all():
                continue
            share = len(set(zip(within.tolist(), cells.tolist(), strict=True))) / len(cells)
            if numbers is not None and (np.diff(numbers) == 1).all() and numbers[0] in (0, 1):
                counters.append(name)  # It says no more than the order of the rows does.
            elif share == 1 or (share > 0.5 and (numbers is None or ID_HEADING.search(name))):
                (texts if numbers is None else wholes).append(name)
        likely = [name for name in texts + wholes if ID_HEADING.search(name)]
        certain = likely or texts or [name for name in wholes if not name]
        if len(certain) == 1:
            return self._inferred(certain[0], "The ids")
        if candidates := certain or wholes:
            raise ValueError(
                f"{_the(candidates)} may give the ids; add --column id=NAME, or --column "
                f"id={NONE} to match rows by their order"
            )
        named = [name for name in counters if ID_HEADING.search(name)]
        return self._inferred(named[0], "The ids") if named else None

    def point(self) -> str | None:
        """A column such as `atom` may hold elements instead."""
        name = self.named("point")
        if name and name.lower() != "point" and name != self.asked.get("point"):
            numbers = to_numbers(self.table.text(name))
            if not (numbers % 1 == 0).all():
                self.taken.remove(name)
                return None
        return name

    def check_asked(self) -> None:
        for role, name in self.asked.items():
            usual = any(self._spelt(heading) for heading in HEADINGS[role])
            found = any(each.lower().startswith(name.lower()) for each in self.table.header)
            if not (usual or found or name.lower() == NONE):
                advice = suggest(name, self.table.header)
                raise ValueError(f"it has no column '{name}' for the {role}; {advice}")

    def _settled(self, role: str) -> bool:
        return self.asked.get(role, "").lower() == NONE

    def _headings(self, role: str) -> list[str]:
        if self._settled(role):
            return []
        others = {name.lower() for each, name in self.asked.items() if each != role}
        usual = [heading for heading in HEADINGS[role] if heading not in others]
        return [self.asked[role], *usual] if role in self.asked else usual

    def _spelt(self, heading: str) -> list[str]:
        alike = [name for name in self.table.header if name.lower() == heading.lower()]
        return [found] if (found := find_name(heading, alike)) else alike

    def _inferred(self, name: str, what: str) -> str:
        self.taken.add(name)
        column = f"the column '{name}'" if name else "the column with no heading"
        self.notes.append(f"{what} are read from {column}.")
        return name


def _the(names: list[str]) -> str:
    return f"the column{'s' * (len(names) > 1)} " + listing([f"'{name}'" for name in names])


def _ordered(found: dict[str, str]) -> list[str]:
    if len(found) == 6:
        found = {"".join(sorted(axes)) if axes.isalpha() else axes: n for axes, n in found.items()}
    numbered = ([str(n) for n in range(start, start + len(found))] for start in (0, 1))
    for order in (*CARTESIAN, *numbered):
        if set(order) == set(found):
            return [found[component] for component in order]
    raise ValueError(
        f"the columns {first_few(list(found.values()))} are no whole set of components; end them "
        "in x, y and z, in xx to zz, or in 0, 1, 2 and so on"
    )
