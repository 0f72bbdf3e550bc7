"""What is compared, and one training of it."""

from dataclasses import dataclass

from symsel.models.family import Family, Variant
from symsel.symmetry.groups import Group
from symsel.training.recipe import Recipe


@dataclass(frozen=True)
class Candidate:
    """A model under comparison: how it is built, its symmetry, and how it is trained."""

    name: str
    family: Family
    variant: Variant
    recipe: Recipe
    code: str = ""
    """A digest of a plugin's code. Built-in families have their version instead."""

    @property
    def augmented(self) -> bool:
        return self.variant.name in self.recipe.augmented


@dataclass(frozen=True)
class Trial:
    """One candidate on one task and seed. Commands and reports call it a run."""

    id: str
    """A hash of all that decides its weights."""
    target: str
    candidate: Candidate
    seed: int
    parameters: int | None
    """None for a module that cannot be built."""
    train_size: int

    @property
    def model(self) -> str:
        return self.candidate.name

    @property
    def family(self) -> Family:
        return self.candidate.family

    @property
    def variant(self) -> Variant:
        return self.candidate.variant

    @property
    def recipe(self) -> Recipe:
        return self.candidate.recipe

    @property
    def group(self) -> Group | None:
        return self.variant.group

    @property
    def augmented(self) -> bool:
        return self.candidate.augmented
