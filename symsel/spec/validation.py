"""Checking one section of a spec against its schema, in words that say how to mend it."""

from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from symsel.errors import suggest
from symsel.options import Key, Options
from symsel.spec.document import Document

Schema = TypeVar("Schema", bound=Options)


def validate(schema: type[Schema], values: Any, key: Key, document: Document) -> Schema | None:
    """Record the section's faults, and give it with defaults in place of its faulty keys.

    Going on with the sound keys lets the checks that come later add their faults too.
    """
    values = {} if values is None else values
    try:
        return schema.model_validate(values)
    except ValidationError as failure:
        errors = failure.errors()
    for error in errors:
        document.fault((*key, *error["loc"]), _explain(error, schema))
    if not isinstance(values, dict):
        return None
    faulty = {error["loc"][0] for error in errors if error["loc"]}
    try:
        return schema.model_validate({name: values[name] for name in values.keys() - faulty})
    except ValidationError:
        return None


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
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"{shown} is not valid; {suggest(given, choices)}"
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
            for kind in (annotation, *get_args(annotation)):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    schema = kind
    return list(schema.model_fields)
