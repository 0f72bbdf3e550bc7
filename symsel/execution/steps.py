"""The two things that a worker does for a run: train it, and score it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from symsel.core.outcome import Outcome, Part
from symsel.core.splits import split_of_test_set
from symsel.core.structures import Structures
from symsel.criteria.interface import Criterion
from symsel.criteria.scoring import apply
from symsel.data.domain import Domain
from symsel.data.problem import Problem
from symsel.execution.machine import library_versions
from symsel.execution.work import Context
from symsel.models.family import Family, Variant
from symsel.models.irreps.family import IrrepsFamily
from symsel.store import RunFolder
from symsel.store.records import Design, TrainingRecord
from symsel.symmetry.groups import Group, largest_group
from symsel.training.trial import Trial

if TYPE_CHECKING:
    from symsel.training.loop import Checkpoints
    from symsel.training.model import Model


@dataclass(frozen=True)
class PlannedRun:
    """A run with its data and its folder; also the `Origin` of its outcome."""

    run: Trial
    problems: Mapping[str, Problem]
    folder: RunFolder

    @property
    def problem(self) -> Problem:
        return self.problems[self.run.target].first(self.run.train_size)

    @property
    def group(self) -> Group:
        return self.run.variant.group or self.run.variant.matched_to

    @property
    def augmented(self) -> bool:
        return self.run.augmented

    @property
    def seed(self) -> int:
        return self.run.seed

    @property
    def structures(self) -> Mapping[str, Structures]:
        return self.problem.structures

    @property
    def anchor_family(self) -> Family:
        """Whose invariant variant stands beside it. A user's module has none of its own."""
        return self.run.family if self.run.family.has_variants else IrrepsFamily(family="irreps")

    def fresh_model(self, seed: int, *, invariant: bool = False) -> "Model":
        from symsel.training.model import Model

        run = self.run
        if invariant:
            family = self.anchor_family
            largest = largest_group(map(Group.named, family.groups))
            group = largest.about(self.group.axis or "z")
            variant = Variant("invariant", group.with_reflections, group)
            run = replace(run, candidate=replace(run.candidate, family=family, variant=variant))
        return Model.fresh(run, self.problem, seed=seed)


@dataclass(frozen=True)
class StoredRun(PlannedRun):
    test_set: str
    test: str
    """The name and the digest of the test set that criteria see."""

    @property
    def structures(self) -> Mapping[str, Structures]:
        splits = self.problem.structures
        return {**splits, "test": splits[split_of_test_set(self.test_set)]}

    def shared(self, name: str, work: Callable[[], Part], between_models: bool) -> Part:
        return work()

    def model(self) -> "Model":
        return self.fresh_model(self.run.seed).with_weights(self.folder.weights)

    def train(self, context: Context, checkpoints: "Checkpoints", until: int | None) -> None:
        import torch
        from safetensors.torch import save

        from symsel.training.loop import train
        from symsel.training.processor import keep_freed_memory

        _reset_torch()
        keep_freed_memory()
        model, history = train(
            self.run,
            self.problem,
            device=context.device,
            on_step=context.progress,
            checkpoints=checkpoints,
            until=until,
        )
        if until is not None:
            return
        record = TrainingRecord(
            target=self.run.target,
            model=self.run.model,
            seed=self.run.seed,
            design=self._design(model),
            seconds=history.seconds,
            cpu_seconds=history.cpu_seconds,
            device=context.device,
            threads=torch.get_num_threads(),
            versions=library_versions(),
            train_loss=history.train_loss,
            val_error=history.val_error,
            test=self.test,
        )
        # Copies, since a module's weights may be tied or be views.
        state = {
            name: value.contiguous().clone() for name, value in model.network.state_dict().items()
        }
        weights = save(state, metadata=record.versions)
        outcome = model.outcome(self.problem, split_of_test_set(self.test_set))
        self.folder.save_training(record, outcome, weights)

    def outcome(self, device: str = "cpu") -> Outcome:
        """Predicts on its test set, if that has not been done."""
        if not self.folder.has_predictions(self.test):
            _reset_torch()
            (model := self.model()).network.to(device)
            split = model.split(self.problem, split_of_test_set(self.test_set))
            self.folder.save_predictions(self.test, split)
        return self.folder.outcome(self.test).changed(origin=self, parameters=self.run.parameters)

    def _design(self, model: "Model") -> Design:
        return Design(
            family=self.run.family.model_dump(mode="json"),
            family_version=self.run.family.version,
            family_code=self.run.candidate.code,
            variant=self.run.variant,
            shape=self.problem.shape,
            scaling=model.scaling,
            batch_size=model.batch_size,
            domain=Domain.of(self.problem),
        )


def save_scores(folder: RunFolder, key: str, criterion: Criterion, outcome: Outcome) -> None:
    start = time.process_time()
    scores = apply(criterion, outcome)
    folder.save_scores(key, scores, cpu_seconds=time.process_time() - start)


def _reset_torch() -> None:
    """A criterion that ran in this process may have changed these."""
    import torch

    torch.set_grad_enabled(True)
    torch.set_default_dtype(torch.float32)
