"""A spec's top level as it is written."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from symsel.core.options import Count, Distinct, Names, Options, Seed
from symsel.models.family import VARIANTS, VariantName
from symsel.symmetry.groups import GROUPS
from symsel.symmetry.options import AxisOption, Groups

MOST_RUNS = 10_000
OWN_FILES = "files"
DEFAULT_FAMILY = "irreps"
DEFAULT_CRITERIA = ("error", "calibration", "conformal", "heldout_evidence")
"""Those that follow test error in `python -m study`, at next to no cost."""
ESSENTIAL_CRITERION = "error"
"""Always scored, since the recommendation and the reference rest on it."""
SYMMETRY_CRITERION = "symmetry"
LONGEST_MODEL_NAME = 40


def _usable_as_folder(name: str) -> str:
    if not (re.fullmatch(r'[^./\\:*?"<>|][^/\\:*?"<>|]{0,79}', name) and name.isprintable()):
        raise ValueError(
            'names a folder: use up to 80 characters, none of /\\:*?"<>| and no leading dot'
        )
    return name


class ModelSettings(Options):
    """The keys of an entry of `models` that are not its family's."""

    variant: VariantName | None = None
    group: Groups | None = None
    training: Any = None


class TopLevel(Options):
    """The sections typed `Any` have their schemas in the plugins that they name."""

    name: Annotated[str, AfterValidator(_usable_as_folder)] | None = None
    dataset: Any = None
    group: Groups = [GROUPS["O3"]]  # noqa: RUF012 - pydantic copies it
    axis: AxisOption | None = None
    model: Any = None
    variants: Names[VariantName] = list(VARIANTS)  # noqa: RUF012
    models: Any = None
    training: Any = None
    seeds: Distinct[Seed] = [0]  # noqa: RUF012
    draws: Annotated[Count, Field(ge=2, le=100)] = 3
    """In a screen: initialisations, each with its own subsample."""
    criteria: Any = None
    slurm: Any = None
