"""A spec's top level as it is written, and the whole of it once its plugins are found."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from symsel.core.options import Count, Distinct, Names, Options, Seed
from symsel.criteria.interface import Criterion
from symsel.data.dataset import Dataset
from symsel.models.family import VARIANTS, Family, VariantName
from symsel.spec.slurm import Slurm
from symsel.symmetry.groups import Axis, Group
from symsel.training.recipe import Recipe

MOST_RUNS = 10_000
OWN_FILES = "files"
DEFAULT_FAMILY = "irreps"
DEFAULT_CRITERIA = ("error", "calibration", "conformal", "heldout_evidence")
"""Those that follow test error in `python -m study`, at next to no cost."""
ESSENTIAL_CRITERION = "error"
"""Always scored, since the recommendation and the reference rest on it."""


def _usable_as_folder(name: str) -> str:
    if not (re.fullmatch(r'[^./\\:*?"<>|][^/\\:*?"<>|]{0,79}', name) and name.isprintable()):
        raise ValueError(
            'names a folder: use up to 80 characters, none of /\\:*?"<>| and no leading dot'
        )
    return name


class TopLevel(Options):
    """The sections typed `Any` have their schemas in the plugins that they name."""

    name: Annotated[str, AfterValidator(_usable_as_folder)] | None = None
    dataset: Any = None
    group: Names[Literal["O3", "SO3", "O2", "SO2"]] = ["O3"]  # noqa: RUF012 - pydantic copies it
    axis: Axis | None = None
    model: Any = None
    variants: Names[VariantName] = list(VARIANTS)  # noqa: RUF012
    training: Any = None
    seeds: Distinct[Seed] = [0]  # noqa: RUF012
    draws: Annotated[Count, Field(ge=2, le=100)] = 3
    """In a screen: initialisations, each with its own subsample."""
    criteria: Any = None
    slurm: Any = None


@dataclass(frozen=True)
class Spec:
    name: str
    dataset: Dataset
    groups: tuple[Group, ...]
    family: Family
    variants: tuple[VariantName, ...]
    recipe: Recipe
    seeds: tuple[int, ...]
    draws: int
    criteria: Mapping[str, Criterion]
    slurm: Slurm

    def resolved(self) -> dict[str, Any]:
        """Itself as a spec's plain values, with every default filled in."""
        return {
            "name": self.name,
            "dataset": self.dataset.model_dump(mode="json"),
            "group": [group.name for group in self.groups],
            "model": self.family.model_dump(mode="json"),
            "variants": list(self.variants),
            "training": self.recipe.model_dump(mode="json"),
            "seeds": list(self.seeds),
            "draws": self.draws,
            "criteria": [{name: c.model_dump(mode="json")} for name, c in self.criteria.items()],
        }
