"""What a study compares, once its spec has been read and its plugins found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from symsel.criteria.interface import Criterion
from symsel.data.dataset import Dataset
from symsel.execution.slurm.options import Slurm
from symsel.models.family import Family, Treatment, Variant, VariantName
from symsel.symmetry.groups import Group, largest_group
from symsel.symmetry.options import written
from symsel.training.recipe import Recipe
from symsel.training.trial import Candidate


@dataclass(frozen=True)
class ModelEntry:
    """One variant of one family, under one group or several."""

    family: Family
    variant: Treatment
    groups: tuple[Group, ...]
    recipe: Recipe

    def candidates(self, name: str) -> Iterator[Candidate]:
        """One for each group. Scalar variants take the size of the largest group's model."""
        kind, largest = self.variant, largest_group(self.groups)
        chiral = self.family.sees_handedness or "equivariant" in self.recipe.augmented
        code = self.family.code()
        for group in self.groups:
            if kind == "plain":
                variant = Variant(kind, None, largest)
            elif kind == "invariant" or (kind == "equivariant" and not chiral):
                variant = Variant(kind, group.with_reflections, largest)
            else:
                variant = Variant(kind, group, group if kind == "equivariant" else largest)
            suffix = f"/{variant.group.name}" if variant.group and len(self.groups) > 1 else ""
            yield Candidate(name + suffix, self.family, variant, self.recipe, code)

    def resolved(self) -> dict[str, Any]:
        unsaid = set() if self.family.has_variants else {"family"}
        return self.family.model_dump(mode="json", exclude=unsaid) | {
            **({"variant": self.variant} if self.family.has_variants else {}),
            "group": list(map(written, self.groups)),
            "training": self.recipe.model_dump(mode="json"),
        }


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
    models: Mapping[str, ModelEntry]
    """Those that the user has named, beside the variants."""

    @property
    def candidates(self) -> list[Candidate]:
        usual = {
            str(v): ModelEntry(self.family, v, self.groups, self.recipe) for v in self.variants
        }
        entries = {**usual, **self.models}
        found = (each for name, entry in entries.items() for each in entry.candidates(name))
        return list({each.name: each for each in found}.values())

    def resolved(self) -> dict[str, Any]:
        """Itself as a spec's plain values, with every default filled in."""
        models = {name: entry.resolved() for name, entry in self.models.items()}
        return {
            "name": self.name,
            "dataset": self.dataset.model_dump(mode="json"),
            "group": list(map(written, self.groups)),
            "model": self.family.model_dump(mode="json"),
            **({"variants": list(self.variants)} if self.variants else {}),
            **({"models": models} if models else {}),
            "training": self.recipe.model_dump(mode="json"),
            "seeds": list(self.seeds),
            "draws": self.draws,
            "criteria": [{name: c.model_dump(mode="json")} for name, c in self.criteria.items()],
        }
