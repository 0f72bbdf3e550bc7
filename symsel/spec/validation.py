"""Checking one section of a spec against its schema, in words that say how to fix it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from symsel.core.errors import find_name, suggest
from symsel.core.options import Key, Options
from symsel.spec.document import Document

Schema = TypeVar("Schema", bound=Options)


def validate(schema: type[Schema], values: Any, key: Key, document: Document) -> Schema | None:
    """Record the section's errors, and give it with defaults in place of its invalid keys.

    Going on with the sound keys lets the checks that come later add their errors too.
    """
    values = {} if values is None else values
    context = {"folder": document.folder}
    while True:
        try:
            return schema.model_validate(values, context=context)
        except ValidationError as failure:
            errors = failure.errors()
        if not any([_fix_letter_case(values, error, schema) for error in errors]):  # noqa: C419
            break
    for error in errors:
        document.add_error((*key, *error["loc"]), _explain(error, schema))
    if not isinstance(values, dict):
        return None
    invalid = {error["loc"][0] for error in errors if error["loc"]}
    try:
        sound = {name: values[name] for name in values.keys() - invalid}
        return schema.model_validate(sound, context=context)
    except ValidationError:
        return None


def _fix_letter_case(values: Any, error: ErrorDetails, schema: type[BaseModel]) -> bool:
    """Write a key or a choice as the schema does, where letter case is all that differs."""
    *outer, last = error["loc"] or ("",)
    with suppress(LookupError, TypeError, AttributeError):
        if error["type"] == "extra_forbidden":
            for step in outer:
                values = values[step]
            name = find_name(str(last), _keys_at(schema, tuple(outer)))
            if name and name not in values:
                values[name] = values.pop(last)
                return True
        elif error["type"] == "literal_error":
            # A lone name may stand for a list or a mapping, so its place can lie short of the key.
            for step in error["loc"]:
                if isinstance(values[step], str):
                    if (name := find_name(values[step], _choices(error))) in (None, values[step]):
                        return False
                    values[step] = name
                    return True
                values = values[step]
    return False


def _choices(error: ErrorDetails) -> list[str]:
    return error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")


def _explain(error: ErrorDetails, schema: type[BaseModel]) -> str:
    given, context = error["input"], error.get("ctx", {})
    shown = "nothing" if given is None else repr(given)
    match error["type"]:
        case "extra_forbidden":
            valid = _keys_at(schema, error["loc"][:-1])
            return f"unknown key; {suggest(error['loc'][-1], valid)}"
        case "missing":
            return "is required"
        case "literal_error":
            return f"{shown} is not valid; {suggest(given, _choices(error))}"
        case "value_error":
            return str(context["error"])
        case "model_type" | "dict_type":
            return f"should be a mapping of keys to values, not {shown}"
        case "list_type":
            return f"should be a list in square brackets, not {shown}"
        case "too_short":
            return "should not be empty"
        case "path_type":
            return f"should be a path, not {shown}; put it in quotes"
        case "int_parsing" | "int_from_float" | "int_type":
            return f"should be a whole number, not {shown}"
        case "float_parsing" | "float_type":
            return f"should be a number, not {shown}"
    return f"{error['msg'].removeprefix('Input ')}, not {shown}"


def _keys_at(schema: type[BaseModel], key: Key) -> list[str]:
    for step in key:
        if step in schema.model_fields:
            annotation = schema.model_fields[str(step)].annotation
            schema = next(_schemas_in(annotation), schema)
    return list(schema.model_fields)


def _schemas_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _schemas_in(inner)
