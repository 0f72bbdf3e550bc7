"""Reading the JSON of an earlier study format. The files themselves are never rewritten."""

from typing import Any


def upgraded(values: Any) -> Any:
    """Format 1 called a group's reflections `mirrors`."""
    if not isinstance(values, dict):
        return [upgraded(item) for item in values] if isinstance(values, list) else values
    is_group = values.keys() == {"name", "mirrors", "axis"}
    return {
        "reflections" if is_group and key == "mirrors" else key: upgraded(value)
        for key, value in values.items()
    }
