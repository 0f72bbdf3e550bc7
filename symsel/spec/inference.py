"""Which split and which groups a data set seems to call for."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from symsel.core.numerals import to_text
from symsel.core.structures import FIRST_TYPE
from symsel.data.contents import Contents
from symsel.data.files.unused import equal_geometries
from symsel.data.problem import Problem
from symsel.data.splitting.division import copied_classes
from symsel.data.splitting.duplicates import NearDuplicates
from symsel.data.splitting.relations import usual_blocks
from symsel.data.splitting.trajectories import Motion

Values = dict[str, Any]

SMALL, LARGE = 2_000, 20_000
"""Structures. Below the first a seed's luck matters, and above the second a sample will do."""
SAMPLE_SPLIT = {"train": 10_000, "val": 2_000, "test": 2_000}
MOST_LISTED_FILES = 20
RELATIONS = re.compile(
    r"(?i)^group|smiles|scaffold|molecule|system|traj|parent|subject|family|^run(_?id)?$|replica"
)


def guess_paths(folder: Path, splits: Mapping[Path, str]) -> Values | None:
    """The files of each split, where a few in one folder are named for their splits."""
    if not 0 < len(splits) <= MOST_LISTED_FILES or {file.parent for file in splits} != {folder}:
        return None

    def listed(files: list[Path]) -> str | list[str]:
        return str(files[0]) if len(files) == 1 else list(map(str, files))

    files: dict[str, list[Path]] = {"train": [], "val": [], "test": []}
    for file, split in splits.items():
        files[split or "train"].append(file)  # One with no split holds only isolated atoms.
    paths: Values = {split: listed(each) for split, each in files.items() if each}
    stems = (re.sub(r"(\.[A-Za-z]\w*)+$", "", file.name) for file in files["test"])
    names = [re.sub(r"(?i)[\W_]*test(ing)?[\W_]*|\W+", "_", stem).strip("_")[:40] for stem in stems]
    # Files that differ only in a number are the parts of one test set.
    are_parts = len({re.sub(r"\d+$", "", name) for name in names}) == 1
    if not are_parts and all(names) and len({name.lower() for name in names}) == len(names) > 1:
        paths["test"] = dict(zip(names, map(str, files["test"]), strict=True))
    return paths


def guess_split(contents: Contents, split_key: str | None) -> Values:
    total, official = len(contents.structures), contents.official
    if official:
        return {"given": split_key} if split_key else {}
    split: Values = dict(SAMPLE_SPLIT) if total > LARGE else {}
    split |= {"val": 0.2, "test": 0.2} if 10 <= total < SMALL else {}
    for key, values in contents.columns.items():
        kinds = np.unique(to_text(values)) if RELATIONS.search(key.name) else np.array([])
        if 10 <= len(kinds) <= total / 2 and "" not in kinds:
            return split | {"by": key.name}
    runs = Motion(contents.structures).runs()
    return split | ({"blocks": usual_blocks(total)} if runs is not None and not runs.any() else {})


def guess_groups(problem: Problem) -> tuple[list[str], str]:
    """With the reason."""
    target, train, labels = problem.target, problem.structures["train"], problem.labels["train"]
    if train.planar:
        return ["O2", "SO2"], "the positions are 2D; only SO2 can tell a shape from its reflection"
    if target.classes and not target.per_point:
        families = NearDuplicates.find(train).join(np.arange(len(train)))
        if copied_classes(labels, families).any():
            return ["O3", "SO3"], "only SO3 can tell a shape from its reflection"
    if target.is_invariant and not (target.per_point or train.inputs):
        ones, others = equal_geometries(train)
        if (np.abs(labels[ones] - labels[others]) > 0.1 * labels.std()).sum() > 0.1 * len(labels):
            return ["O3", "SO3"], "equal distances have different labels, as reflections may"
    if train.is_cloud and target.is_invariant:
        return ["SO3"], "rotations; O3 adds reflections"
    if min(train.present) >= FIRST_TYPE:
        return ["O3"], "with gravity or a floor, try [O3, O2] and name the vertical in 'axis'"
    return ["O3"], "SO3 if a target changes under reflection"
