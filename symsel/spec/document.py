"""YAML as plain values that remember where they were written."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from symsel.core.errors import InputError
from symsel.core.options import Key
from symsel.models.modules.given import reference_to

MOST_BYTES = 100_000
MOST_VALUES = 20_000
DEEPEST = 20

# YAML 1.2's plain scalars. PyYAML follows 1.1, where 1e-3 is text, 010 is 8 and `no` is false.
INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{3})*")
FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
UNTAGGED = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}
NAMED_BY_THE_USER = {
    ("dataset", "targets"),
    ("dataset", "inputs"),
    ("dataset", "path", "test"),
    ("models",),
}
"""The sections whose keys keep their letter case."""


@dataclass(frozen=True, order=True)
class Place:
    """A line of the spec's file, or an override, which sorts after every line."""

    line: float
    text: str


@dataclass
class Document:
    """A spec's values, and the errors found in them so far."""

    name: str
    folder: Path
    """What its paths are relative to."""
    values: Any = None
    places: dict[Key, Place] = field(default_factory=dict)
    errors: list[tuple[Place, str]] = field(default_factory=list)

    @classmethod
    def parse(cls, content: bytes, name: str, folder: Path) -> "Document":
        if len(content) > MOST_BYTES:
            raise InputError(f"{name}: too large for a spec; the limit is {MOST_BYTES:,} bytes")
        document = cls(name, folder, places={(): Place(1, f"{name}:1")})
        document.values = document._read(_compose(content, name), (), None)
        if not isinstance(document.values, dict):
            raise InputError(
                f"{name}:1: a spec is a mapping with a 'dataset' key; see 'symsel init'"
            )
        return document

    @classmethod
    def of(cls, values: Mapping[str, Any], name: str) -> "Document":
        """From Python values, which have no lines."""
        document = cls.parse(write_value(values).encode(), name, Path())
        document.places = dict.fromkeys(document.places, Place(1, name))
        return document

    def override(self, assignment: str) -> None:
        """Apply one `dotted.key=value`. An item of a list goes by its name or its index."""
        place = Place(float("inf"), f"--set {assignment}")
        dotted, equals, text = assignment.partition("=")
        steps = [step.strip() for step in dotted.split(".")]
        if not (equals and all(steps)):
            self.errors.append((place, "write it as dotted.key=value, such as training.epochs=5"))
            return
        try:
            node = _compose(text, place.text)
        except InputError as error:
            self.errors.append((place, str(error).partition(": not valid YAML: ")[2]))
            return
        key: Key = ()
        holder = self.values
        for step in steps[:-1]:
            holder, key = self._slot(holder, key, step, place)
            if key[:-1] == ("models",) and isinstance(holder[key[-1]], str):
                holder[key[-1]] = {"module": holder[key[-1]]}
            elif not isinstance(holder[key[-1]], dict | list):
                holder[key[-1]] = {}
            holder = holder[key[-1]]
        holder, key = self._slot(holder, key, steps[-1], place)
        self.places = {old: at for old, at in self.places.items() if old[: len(key)] != key}
        self.places[key] = place
        holder[key[-1]] = self._read(node, key, place)

    def add_error(self, key: Key, problem: str) -> None:
        """Record an error at `key`, or at the nearest enclosing key that was written."""
        known = next(key[:end] for end in range(len(key), -1, -1) if key[:end] in self.places)
        dotted = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key)
        self.errors.append((self.places[known], f"{dotted.removeprefix('.')}: {problem}"))

    def raise_errors(self) -> None:
        lines = [f"{place.text}: {problem}" for place, problem in sorted(set(self.errors))]
        if len(lines) == 1:
            raise InputError(lines[0])
        if lines:
            raise InputError("\n  ".join([f"{len(lines)} errors in the spec", *lines]))

    def _slot(self, holder: Any, key: Key, step: str, place: Place) -> tuple[Any, Key]:
        """The container and key that `step` names within `holder`, made if it is not there."""
        if isinstance(holder, list):
            if step.isdecimal() and int(step) < len(holder):
                return holder, (*key, int(step))
            names = [next(iter(item), None) if isinstance(item, dict) else item for item in holder]
            if step not in names:
                names.append(step)
                holder.append(step)
            index = names.index(step)
            if not isinstance(holder[index], dict):
                holder[index] = {}
            holder, key = holder[index], (*key, index)
            self.places.setdefault(key, place)
        step = _folded(step, key)
        holder.setdefault(step, None)
        self.places.setdefault((*key, step), place)
        return holder, (*key, step)

    def _read(self, node: yaml.Node | None, key: Key, override: Place | None) -> Any:
        if node is None:
            return None
        if len(key) > DEEPEST or len(self.places) > MOST_VALUES:
            limits = f"{DEEPEST} levels and {MOST_VALUES:,} values, with aliases written out"
            raise InputError(f"{self.name}: too large for a spec; the limit is {limits}")
        if node.tag not in UNTAGGED:
            self.add_error(key, "a spec is plain data; remove the YAML tag")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _plain_scalar(node.value)

        def read_child(step: str | int, written: yaml.Node, child: yaml.Node) -> Any:
            line = written.start_mark.line + 1
            first = self.places.get((*key, step))
            self.places[*key, step] = override or Place(line, f"{self.name}:{line}")
            if first:
                self.add_error(
                    (*key, step), f"duplicate key, first given at {first.text}; keep one"
                )
                inside = [old for old in self.places if old[: len(key) + 1] == (*key, step)]
                for old in inside[1:]:
                    del self.places[old]
            return self._read(child, (*key, step), override)

        if isinstance(node, yaml.SequenceNode):
            return [read_child(index, item, item) for index, item in enumerate(node.value)]
        mapping = {}
        for name, child in node.value:
            step = name.value if isinstance(name, yaml.ScalarNode) else "{...}"
            step = _folded(step, key)
            mapping[step] = read_child(step, name, child)
        return mapping


def read_value(text: str) -> Any:
    """A piece of YAML from the command line."""
    return Document(text, Path(), places={(): Place(1, text)})._read(_compose(text, text), (), None)


def write_value(value: Any) -> str:
    """A Python value as YAML, of which JSON is a part."""

    def plain(item: Any) -> Any:
        if callable(item):
            return reference_to(item)
        return item.tolist() if hasattr(item, "tolist") else os.fspath(item)

    try:
        return json.dumps(value, default=plain, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            "a spec holds only plain values, paths and modules' classes; "
            "bind any other argument of a module with functools.partial"
        ) from error


def _folded(step: str, key: Key) -> str:
    """Keys may be in any letter case, except the names that the user or the data gives."""
    outer = [name for name in key if isinstance(name, str)]
    if outer[:2] == ["dataset", "path"] and len(outer) == 3:
        return step  # The name of a test set.
    if outer[:1] == ["models"] and outer[2:3] == ["options"]:
        return step  # An argument of the user's own module.
    return step if tuple(outer) in NAMED_BY_THE_USER else step.lower()


def _compose(content: bytes | str, name: str) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        place = f"{name}:{mark.line + 1}" if mark else name
        problem = ", ".join(filter(None, [error.context, error.problem]))
        if "'\\t'" in problem:
            problem = "it holds a tab; use spaces"
        elif mark and "\N{NO-BREAK SPACE}" in str(mark.buffer):
            problem += " (the file holds no-break spaces; use ordinary ones)"
        elif error.context_mark and mark and error.context_mark.line != mark.line:
            problem += f" (see also line {error.context_mark.line + 1})"
        raise InputError(f"{place}: not valid YAML: {problem}") from error
    except yaml.YAMLError as error:
        raise InputError(
            f"{name}: not valid YAML: it is not plain text; save it as UTF-8"
        ) from error
    except RecursionError as error:
        raise InputError(f"{name}: not valid YAML: nested beyond {DEEPEST} levels") from error
    return node


def _plain_scalar(text: str) -> Any:
    if INTEGER.fullmatch(text):
        return int(text)
    if FLOAT.fullmatch(text):
        return float(text)
    return CONSTANTS.get(text.lower(), text)
