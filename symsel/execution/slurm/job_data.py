"""The prepared data, in one file beside the jobs: a node may have no network, cache or source."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from symsel.core.io import write_arrays
from symsel.core.splits import SPLITS
from symsel.core.structures import Structures
from symsel.data.problem import Problem, Target

PARTS = [part.name for part in fields(Structures)]


def pack(problems: Mapping[str, Problem], file: Path) -> None:
    arrays: dict[str, Any] = {}
    index = {}
    for place, (name, problem) in enumerate(problems.items()):
        digests = {split: structures.digest for split, structures in problem.structures.items()}
        index[name] = place, asdict(problem.target), list(problem.isolated.items()), digests
        for split, structures in problem.structures.items():
            # By content, since targets mostly share their structures.
            arrays |= {f"{digests[split]}-{part}": getattr(structures, part) for part in PARTS}
            arrays[f"{place}-{split}-labels"] = problem.labels[split]
            arrays[f"{place}-{split}-groups"] = problem.groups.get(split)
    given = {key: array for key, array in arrays.items() if array is not None}
    write_arrays(file, given | {"index": json.dumps(index)})


def unpack(file: Path, name: str) -> Problem:
    with np.load(file) as arrays:
        place, target, isolated, digests = json.loads(str(arrays["index"]))[name]
        labels, groups = (
            {s: arrays[key] for s in SPLITS if (key := f"{place}-{s}-{part}") in arrays}
            for part in ("labels", "groups")
        )
        structures = {
            split: Structures(*(arrays.get(f"{digests[split]}-{part}") for part in PARTS))
            for split in SPLITS
        }
    target["classes"] = tuple(target["classes"])
    return Problem(Target(**target), structures, labels, groups, dict(isolated))
