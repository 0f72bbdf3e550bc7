"""Reading the JSON of an earlier study format. The files themselves are never rewritten."""

from typing import Any


def upgraded(values: Any) -> Any:
    """Format 1 called a group's reflections `mirrors`, and knew only scalar targets."""
    if not isinstance(values, dict):
        return [upgraded(item) for item in values] if isinstance(values, list) else values
    if "trained_elements" in values:
        values = _design(values)
    is_group = values.keys() == {"name", "mirrors", "axis"}
    return {
        "reflections" if is_group and key == "mirrors" else key: upgraded(value)
        for key, value in values.items()
    }


def _design(design: dict[str, Any]) -> dict[str, Any]:
    """An extensive model of format 1 has a constant, so it is held to the sizes that it saw."""
    shape, scaling = design["shape"], design["scaling"]
    sizes = shape["smallest"], shape["largest"]
    if scaling and (shape["mean_size"] in sizes or not any(scaling["per_element"])):
        sizes = (round(shape["mean_size"]),) * 2 if scaling["elements"] else sizes
    length = shape["radius"] if shape["elements"] == [0] else shape["spacing"]["nearest"]
    kept = {key: value for key, value in design.items() if key != "trained_elements"}
    return kept | {
        "domain": {
            "elements": design["trained_elements"],
            "sizes": sizes,
            "lengths": (length / 30, length * 5),
            "unit_radius": kept.pop("unit_radius"),
        },
        "scaling": scaling
        and scaling
        | {
            "target": {"name": "", "extensive": scaling["extensive"]},
            "per_element": [[share] for share in scaling["per_element"]],
            "intercept": [scaling["intercept"]],
        },
    }
