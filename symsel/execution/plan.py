"""Expanding a spec into trials, each with an identity that says when it must be redone."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from typing import Any, Literal

from symsel.core.digests import code_digest
from symsel.core.prose import listing, plural, printable, split_sizes
from symsel.criteria.interface import Criterion
from symsel.data.problem import Problem
from symsel.data.summary import TaskSummary
from symsel.execution.machine import library_versions
from symsel.execution.specification import Spec
from symsel.store.records import Manifest, RunEntry
from symsel.training import recipe as recipes
from symsel.training.trial import Candidate, Trial

NOTABLY_LARGER = 1.5


@dataclass(frozen=True)
class Plan:
    spec: Spec
    runs: list[Trial]
    notes: Sequence[str] = ()
    """Why some of the spec's trials are not among these."""

    @property
    def problems(self) -> Mapping[str, Problem]:
        """Only this reads the data."""
        return self.spec.dataset.problems()

    @property
    def tasks(self) -> Mapping[str, TaskSummary]:
        return self.spec.dataset.summary.tasks

    @cached_property
    def score_keys(self) -> dict[str, str]:
        return {name: score_key(name, each) for name, each in self.spec.criteria.items()}

    def cost(self, trial: Trial) -> float:
        shape = self.tasks[trial.target].shape
        return trial.recipe.epochs * trial.train_size * trial.family.cost(trial.variant, shape)

    def label(self, trial: Trial) -> str:
        several_sizes = self.spec.dataset.summary.smaller[trial.target]
        size = f", {trial.train_size:,} examples" if several_sizes else ""
        seed = f", seed {trial.seed}" if len(self.spec.seeds) > 1 else ""
        return f"{trial.target} {trial.model}{size}{seed}"

    def lineage(self, trial: Trial) -> str:
        """What it shares with every trial that differs from it only in its number of epochs."""
        sizes = [*self.spec.dataset.summary.smaller[trial.target], self.tasks[trial.target]]
        task = next(task for task in sizes if task.sizes["train"] == trial.train_size)
        recipe = trial.recipe.model_copy(update={"epochs": 0})
        return _identity(task, replace(trial.candidate, recipe=recipe), trial.seed)

    def briefing(self) -> list[str]:
        """What the defaults came to on this data, and whatever else should be known first."""
        data = self.spec.dataset.summary
        networks = {trial.model: trial.family.describe(data.first.shape) for trial in self.runs}
        alike = len(set(networks.values())) == 1
        lines = [
            f"Neighbours{'' if alike else f' in {model}'}: {network}"
            for model, network in list(networks.items())[: 1 if alike else None]
            if network
        ]
        return lines + [f"Note: {printable(note)}" for note in data.notes]

    def manifest(self, command: Literal["run", "screen"] = "run", work: str = "") -> Manifest:
        """`work` says what is done with each model, if not the usual training."""
        spec, runs = self.spec, self.runs
        families = listing(
            list(
                dict.fromkeys(getattr(trial.family, "name", trial.family.family) for trial in runs)
            )
        )
        named = [group for entry in spec.models.values() for group in entry.groups]
        groups = list(dict.fromkeys(g.name for g in [*spec.groups * bool(spec.variants), *named]))
        lengths = sorted({trial.recipe.epochs for trial in runs})
        epochs = f"{lengths[0]:,} to " * (len(lengths) > 1) + plural(lengths[-1], "epoch")
        sizes = split_sizes(spec.dataset.summary.first.sizes)
        work = work or f"{sizes}, {epochs}, {plural(len(spec.seeds), 'seed')}"
        return Manifest(
            command=command,
            name=spec.name,
            summary=f"{families} under {listing(groups)}, {work}",
            notes=[*spec.dataset.summary.notes, *self.notes, *self._unequal_sizes()],
            started=datetime.now(UTC),
            spec=spec.resolved(),
            versions=library_versions(),
            targets=[task.target for task in self.tasks.values()],
            trivial_predictors={name: self._trivial(task) for name, task in self.tasks.items()},
            test_sets={
                target: {name: digest[:16] for name, digest in task.test_digests.items()}
                for target, task in self.tasks.items()
                if command == "run"
            },
            score_keys=self.score_keys,
            runs=[RunEntry.model_validate(trial, from_attributes=True) for trial in runs],
        )

    def _unequal_sizes(self) -> list[str]:
        sizes = [
            trial.parameters
            for trial in self.runs
            if trial.parameters and trial.target == self.runs[0].target
        ]
        if not sizes or max(sizes) <= NOTABLY_LARGER * min(sizes):
            return []
        return [
            f"The models have from {min(sizes):,} to {max(sizes):,} parameters, so a gap between "
            "them may be due to size."
        ]

    def _trivial(self, task: TaskSummary) -> str:
        if task.target.classes:
            return "commonest class"
        by_element = self.runs[0].recipe.baseline == "per-element" and not task.shape.is_cloud
        return "per-element fit" if by_element else "training median"


def expand(spec: Spec, candidates: Sequence[Candidate] = ()) -> Plan:
    """Every target, training size and seed, for the spec's candidates or for these."""
    trials, summary = [], spec.dataset.summary
    for target, whole in summary.tasks.items():
        for task, each in product([*summary.smaller[target], whole], candidates or spec.candidates):
            sizes = (
                each.family.count_parameters(each.variant, task.shape) or None,
                task.sizes["train"],
            )
            for seed in spec.seeds:
                trials.append(Trial(_identity(task, each, seed), target, each, seed, *sizes))
    return Plan(spec, trials)


def _identity(task: TaskSummary, candidate: Candidate, seed: int) -> str:
    """No test data enters it, so that another test set trains nothing."""
    family = candidate.family
    return _digest(
        # A test set with an element or a cell that training lacks does need another network.
        data=[task.digest, task.shape.elements, task.shape.periodic],
        target=asdict(replace(task.target, description="")),
        variant=asdict(candidate.variant),
        family=[family.version, candidate.code, family.identity()],
        training=[recipes.VERSION, candidate.recipe.model_dump(mode="json")],
        seed=seed,
    )


def score_key(name: str, criterion: Criterion) -> str:
    kind = f"{type(criterion).__module__}.{type(criterion).__qualname__}"
    options = criterion.model_dump(mode="json")
    return _digest(name=name, kind=kind, options=options, code=code_digest(type(criterion)))


def _digest(**parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
