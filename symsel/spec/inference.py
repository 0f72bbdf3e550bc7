"""Which targets and which split a data set seems to call for."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from symsel.core.errors import InputError
from symsel.core.numerals import to_text
from symsel.core.prose import first_few
from symsel.core.splits import FEWEST_EXAMPLES, SPLITS, split_called
from symsel.data.contents import Contents
from symsel.data.remarks import looks_like_class_numbers
from symsel.data.splitting.relations import usual_blocks
from symsel.data.splitting.trajectories import Motion
from symsel.data.targets import ENERGY, TargetOptions

Values = dict[str, Any]

SMALL, LARGE = 2_000, 20_000
"""Structures. Below the first a seed's luck matters, and above the second a sample will do."""
SAMPLE_SPLIT = {"train": 10_000, "val": 2_000, "test": 2_000}
MOST_TARGETS = 3
LIKELY_TARGETS = re.compile(r"(?i)target|label|class|^y$|gap|homo|lumo|^mu$|dipole|^alpha$|^cv$")
BOOKKEEPING = re.compile(
    r"(?i)(^|_)(id|ids|index|idx|name|step|time|frame|split|set|group|tol|nmols|smiles)$"
    r"|cut_?off|^(i|n|comment|config_type)$"
)
RELATIONS = re.compile(r"(?i)^group|smiles|scaffold|molecule|system|traj|parent|subject|family")


def guess_targets(contents: Contents, asked: str | None) -> Values:
    if len(contents.structures) < (fewest := len(SPLITS) * FEWEST_EXAMPLES):
        raise InputError(f"a comparison needs at least {fewest}; give the folder that has them all")
    gaps = dict(_usable_keys(contents))
    names = [asked] if asked else [name for name in contents.usual if name in gaps]
    candidates = [name for name in gaps if not BOOKKEEPING.search(name)]
    likely = [name for name in candidates if ENERGY.search(name) or LIKELY_TARGETS.search(name)]
    if not (chosen := (names or likely or candidates)[:MOST_TARGETS]):
        keys = f" (its keys are {first_few(contents.keys)})" if contents.keys else ""
        raise InputError(f"it has no target that varies{keys}; name a CSV file of them in --labels")
    targets = [{"name": name} | _task(contents, name) for name in chosen]
    return {"targets": targets} | ({"skip_unlabelled": True} if any(map(gaps.get, chosen)) else {})


def guess_split(contents: Contents) -> Values:
    total = len(contents.structures)
    if contents.official:
        return {}
    split: Values = dict(SAMPLE_SPLIT) if total > LARGE else {}
    split |= {"val": 0.2, "test": 0.2} if 10 <= total < SMALL else {}
    for target in (target for target in contents.columns if not target.classes):
        values = contents.labels[target]
        if split_called(str(values[0])) and len(set(values.tolist())) > 1:
            return {"split": {"given": target.name}}
        kinds = np.unique(to_text(values)) if RELATIONS.search(target.name) else np.array([])
        if 10 <= len(kinds) <= total / 2 and "" not in kinds:
            return {"split": split | {"by": target.name}}
    if (runs := Motion(contents.structures).runs()) is not None and runs.max() < 5:
        split["blocks"] = usual_blocks(total)
    return {"split": split} if split else {}


def _usable_keys(contents: Contents) -> Iterator[tuple[str, bool]]:
    """Each with whether some structures lack it."""
    for target in contents.columns:
        try:
            interpreted, labels = contents.field(TargetOptions(name=target.name))
        except InputError:
            continue
        missing = interpreted.is_missing(labels)
        if missing.mean() < 0.5 and np.ptp(labels[~missing]) > 0:
            yield target.name, bool(missing.any())


def _task(contents: Contents, name: str) -> Values:
    if contents.target(name) and re.search(r"(?i)class|label|categ|^is_", name):
        interpreted, labels = contents.field(TargetOptions(name=name))
        if not interpreted.classes and looks_like_class_numbers(labels[np.isfinite(labels)]):
            return {"task": "classification"}
    return {}
