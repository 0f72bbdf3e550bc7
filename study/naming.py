"""Does a screen name the true group of generated data, seed after seed?"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import symsel
from symsel.data.builtin.generators import GENERATORS

SPEC = Path(__file__).parents[1] / "specs" / "which-group.yaml"
SEEDS = range(10)
TUNING_GENERATOR = "tetrads"


def namings(root: Path, sets: list[str]) -> Iterator[dict[str, Any]]:
    """Each seed has its own structures, labels' noise, initialisations and subsamples."""
    for generator in GENERATORS:
        part = "tuning" if generator == TUNING_GENERATOR else "held-out"
        for seed in SEEDS if part in sets else ():
            changes = {"dataset.generator": generator, "dataset.seed": seed, "seeds": [seed]}
            result = symsel.screen(SPEC, set=changes, out=root / "naming" / f"{generator}-{seed}")
            for group, model in result.recommended.items():
                named = (model.partition("/")[2] or "none") if model else "withheld"
                yield {
                    "set": part,
                    "generator": generator,
                    "seed": seed,
                    "group": group,
                    "named": named,
                }
