"""Classes that are given in Python, as in a notebook, where there may be no file to read."""

import hashlib
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from symsel.core.digests import LIBRARY_FOLDERS, OWN_PACKAGE
from symsel.core.errors import InputError

PREFIX = "python:"
PLAIN = (bool, int, float, complex, str, bytes, type(None))
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
SET_BY_PYTHON = {
    "__doc__",
    "__module__",
    "__dict__",
    "__weakref__",
    "__slotnames__",
    "__firstlineno__",
}

_given: dict[str, Callable[..., Any]] = {}


def reference_to(builder: Any) -> str:
    """What stands for it in a spec. It holds a hash of its code, and of all that this uses."""
    if hasattr(builder, "state_dict") and not isinstance(builder, type):
        name = type(builder).__name__
        raise InputError(
            f"give the class {name} and not an instance, since each seed needs new weights"
        )
    digest = hashlib.sha256("\0".join(_fingerprint(builder, set())).encode()).hexdigest()
    reference = (
        f"{PREFIX}{getattr(getattr(builder, 'func', builder), '__name__', 'module')}:{digest[:16]}"
    )
    _given[reference] = builder
    return reference


def referred_to(reference: str) -> Callable[..., Any] | None:
    return _given.get(reference)


def _fingerprint(value: Any, seen: set[int]) -> Iterator[str]:
    """The same in every process for the same code, which a pickle of a class is not."""
    parts: list[Any] = []
    if isinstance(value, PLAIN):
        yield repr(value)
    elif isinstance(value, tuple | list):
        parts = list(value)
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif id(value) in seen:
        return
    elif isinstance(value, ModuleType):
        file = local_file(value.__name__)
        yield file.read_text("utf-8") if file else value.__name__
    elif isinstance(value, type | FunctionType) and not _is_users(value.__module__):
        yield f"{value.__module__}.{value.__qualname__}"
    else:
        seen.add(id(value))
        parts = _parts(value)
    for part in parts:
        yield from _fingerprint(part, seen)


def _parts(value: Any) -> list[Any]:
    match value:
        case type():
            own = sorted(vars(value).keys() - SET_BY_PYTHON)
            return [*value.__bases__, *((name, vars(value)[name]) for name in own)]
        case FunctionType():
            used = [
                value.__globals__[name]
                for name in _names(value.__code__)
                if name in value.__globals__
            ]
            held = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *held, *used]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case dict():
            return list(value.items())
        case partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case staticmethod() | classmethod():
            return [value.__func__]
    if hasattr(value, "tolist"):
        return [repr(value.tolist())]
    # Such as a configuration in a global. Any other object counts only by its class.
    return [
        type(value),
        getattr(value, "__dict__", None)
        if _is_users(type(value).__module__) or not callable(value)
        else None,
    ]


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]


def _is_users(module: str | None) -> bool:
    return (
        module is None
        or module == "__main__"
        or module not in sys.modules
        or local_file(module) is not None
    )


def local_file(module: str) -> Path | None:
    """Of an imported module that is the user's own."""
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    installed = set(file.parts) & set(LIBRARY_FOLDERS) or file.is_relative_to(STANDARD_LIBRARY)
    own = module.partition(".")[0] == OWN_PACKAGE
    return file if file.suffix == ".py" and not (installed or own) else None
