"""Finding plugins through entry points. Built-in ones come the same way."""

import contextlib
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Generic, TypeVar

from symsel.core.digests import code_digest, is_built_in
from symsel.core.errors import InputError, describe, find_name, suggest
from symsel.core.options import Options
from symsel.criteria.interface import Criterion
from symsel.data.dataset import Dataset
from symsel.models.family import Family

Plugin = TypeVar("Plugin", bound=Options)


@dataclass(frozen=True)
class Registry(Generic[Plugin]):
    """The installed plugins of one kind. None is imported until it is asked for."""

    noun: str
    group: str
    base: type[Plugin]

    def installed(self) -> list[EntryPoint]:
        return sorted(_all_entry_points().select(group=self.group), key=lambda entry: entry.name)

    def find(self, name: str) -> type[Plugin]:
        names = dict.fromkeys(entry.name for entry in self.installed())
        entries = [entry for entry in self.installed() if entry.name == find_name(name, names)]
        if not entries:
            raise InputError(f"unknown {self.noun} '{name}'; {suggest(name, names)}")
        if len(entries) > 1:
            packages = " and ".join(package_of(entry) for entry in entries)
            raise InputError(f"{self.noun} '{name}' comes from both {packages}; uninstall one")
        return self.load(entries[0])

    def load(self, entry: EntryPoint) -> type[Plugin]:
        broken = f"{self.noun} '{entry.name}' from {package_of(entry)} is broken"
        try:
            # Standard output is for results, whatever a plugin prints as it is imported.
            with contextlib.redirect_stdout(sys.stderr):
                plugin = entry.load()
            if not (isinstance(plugin, type) and issubclass(plugin, self.base)):
                raise TypeError(f"{entry.value} is not a subclass of {self.base.__name__}")
            if missing := ", ".join(sorted(plugin.__abstractmethods__)):
                raise TypeError(f"{entry.value} does not define {missing}")
            plugin.model_rebuild()
            if not is_built_in(plugin):
                code_digest(plugin)  # So that a later edit is noticed.
        except (Exception, SystemExit) as error:
            raise InputError(f"{broken} ({describe(error)})") from error
        return plugin


# The bases are abstract by design: they are only ever tested against, never instantiated.
CRITERIA = Registry("criterion", "symsel.criteria", Criterion)  # type: ignore[type-abstract]
DATASETS = Registry("data set", "symsel.datasets", Dataset)  # type: ignore[type-abstract]
FAMILIES = Registry("family", "symsel.families", Family)  # type: ignore[type-abstract]


def package_of(entry: EntryPoint) -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.module


@cache
def _all_entry_points() -> EntryPoints:
    return EntryPoints(
        entry for kind in (CRITERIA, DATASETS, FAMILIES) for entry in entry_points(group=kind.group)
    )
