"""Expanding a spec into runs, each with an identity that says when it must be redone."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import product
from typing import Any

from symsel.core.digests import code_digest
from symsel.criteria.interface import Criterion
from symsel.data.problem import Problem
from symsel.data.summary import TaskSummary
from symsel.models.family import Variant
from symsel.spec.schema import Spec
from symsel.symmetry.groups import largest_group
from symsel.training import recipe as recipes
from symsel.training.trial import Candidate, Trial


@dataclass(frozen=True)
class Plan:
    spec: Spec
    runs: list[Trial]
    score_keys: Mapping[str, str]
    """For each criterion, what its scores are kept by."""
    notes: Sequence[str] = ()
    """Why some of the spec's runs are not among these."""

    @property
    def problems(self) -> Mapping[str, Problem]:
        """Only this reads the data."""
        return self.spec.dataset.problems()

    @property
    def tasks(self) -> Mapping[str, TaskSummary]:
        return self.spec.dataset.summary.tasks

    def cost(self, run: Trial) -> float:
        shape = self.tasks[run.target].shape
        return run.recipe.epochs * run.train_size * run.family.cost(run.variant, shape)

    def label(self, run: Trial) -> str:
        seed = f", seed {run.seed}" if len(self.spec.seeds) > 1 else ""
        size = (
            f", {run.train_size:,} examples"
            if self.spec.dataset.summary.smaller[run.target]
            else ""
        )
        return f"{run.target} {run.model}{size}{seed}"


def expand(spec: Spec) -> Plan:
    runs, summary, count_parameters = [], spec.dataset.summary, cache(spec.family.count_parameters)
    for target, whole in summary.tasks.items():
        for outline, (model, variant), seed in product(
            [*summary.smaller[target], whole], _models(spec).items(), spec.seeds
        ):
            identity = _identity(spec, outline, variant, seed)
            sizes = count_parameters(variant, outline.shape), outline.sizes["train"]
            candidate = Candidate(model, spec.family, variant, spec.recipe)
            runs.append(Trial(identity, target, candidate, seed, *sizes))
    keys = {name: score_key(name, criterion) for name, criterion in spec.criteria.items()}
    return Plan(spec, runs, keys)


def _models(spec: Spec) -> dict[str, Variant]:
    """The distinct models by name. Scalar variants take the size of the largest group's model."""
    groups = spec.groups
    largest = largest_group(groups)
    models = {}
    for name in spec.variants:
        for group in groups:
            if name == "plain":
                variant = Variant(name, None, largest)
            elif name == "invariant" or (name == "equivariant" and _blind_to_handedness(spec)):
                variant = Variant(name, group.with_reflections, largest)
            else:
                variant = Variant(name, group, group if name == "equivariant" else largest)
            suffix = f"/{variant.group.name}" if variant.group and len(groups) > 1 else ""
            models[name + suffix] = variant
    return models


def _blind_to_handedness(spec: Spec) -> bool:
    return not (spec.family.sees_handedness or "equivariant" in spec.recipe.augmented)


def _identity(spec: Spec, outline: TaskSummary, variant: Variant, seed: int) -> str:
    return _digest(
        data=[outline.digest, outline.test_digests],
        target=asdict(replace(outline.target, description="")),
        variant=asdict(variant),
        family=[spec.family.version, spec.family.model_dump(mode="json")],
        training=[recipes.VERSION, spec.recipe.model_dump(mode="json")],
        seed=seed,
    )


def score_key(name: str, criterion: Criterion) -> str:
    kind = f"{type(criterion).__module__}.{type(criterion).__qualname__}"
    options = criterion.model_dump(mode="json")
    return _digest(name=name, kind=kind, options=options, code=code_digest(type(criterion)))


def _digest(**parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
