"""One criterion's scores as arrays."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from symsel.criteria.interface import Curve, Score
from symsel.store.access import load_arrays


def pack_scores(scores: Sequence[Score]) -> dict[str, Any]:
    """JSON in which each array is a slice of one long array, since a file's members read slowly."""
    numbers = [np.empty(0)]

    def place(values: Any) -> list[int] | None:
        if values is None:
            return None
        start = sum(map(len, numbers))
        numbers.append(np.asarray(values, dtype=np.float64))
        return [start, start + len(values)]

    entries = []
    for score in scores:
        curve = score.curve
        line = vars(curve) | {"x": place(curve.x), "y": place(curve.y)} if curve else None
        spread = {"terms": place(score.terms), "replicates": place(score.replicates)}
        entries.append(vars(score) | spread | {"curve": line})
        del entries[-1]["resample"]
    return {"scores": json.dumps(entries).encode(), "numbers": np.concatenate(numbers)}


def load_scores(file: Path) -> list[Score]:
    arrays = load_arrays(file)
    entries, numbers = json.loads(arrays["scores"].item()), arrays["numbers"]

    def fetch(entry: dict[str, Any], *names: str) -> dict[str, Any]:
        return entry | {name: numbers[slice(*entry[name])] for name in names if entry[name]}

    for entry in entries:
        entry["curve"] = entry["curve"] and Curve(**fetch(entry["curve"], "x", "y"))
    return [Score(**fetch(entry, "terms", "replicates")) for entry in entries]
