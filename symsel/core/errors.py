"""Errors in what the user gave, and help with fixing them."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """An error that the user can fix. The message is all that they see."""


class SpecError(InputError):
    """One that lies at a key of the spec, within the section that raises it."""

    def __init__(self, key: tuple[str | int, ...], problem: str) -> None:
        super().__init__(problem)
        self.key = key


class StepError(Exception):
    """A training or a scoring cannot be done, for a reason that needs no traceback."""


def suggest(given: object, valid: Iterable[str]) -> str:
    """Name the valid choice nearest to `given`, or all of them when none is near."""
    by_lower_case = {name.lower(): name for name in valid}
    if not by_lower_case:
        return "this takes no options"
    nearest = difflib.get_close_matches(str(given).lower(), by_lower_case, n=1)
    if nearest:
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    return "choose from " + ", ".join(by_lower_case.values())


def find_name(given: str, names: Iterable[str]) -> str | None:
    """`given` itself, or the one name that differs from it only in letter case."""
    alike = [name for name in names if name.lower() == given.lower()]
    return given if given in alike else alike[0] if len(alike) == 1 else None


def describe(error: BaseException) -> str:
    """One line for an exception that may have come from code we do not control."""
    text = str(error) if isinstance(error, StepError) else f"{type(error).__name__}: {error}"
    return " ".join(text.split()).removesuffix(":")
