"""The two things that a worker does for a run: train it, and score it."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from symsel.core.outcome import Outcome, Part
from symsel.core.structures import Structures
from symsel.criteria.interface import Criterion
from symsel.criteria.scoring import apply
from symsel.data.problem import Problem
from symsel.execution.machine import library_versions
from symsel.models.family import Variant
from symsel.store import RunFolder
from symsel.store.records import Design, TrainingRecord
from symsel.symmetry.groups import GROUPS, Group
from symsel.training.trial import Trial

if TYPE_CHECKING:
    from symsel.training.model import Model

Progress = Callable[[float], None]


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

    def fresh_model(self, seed: int, *, invariant: bool = False) -> "Model":
        from symsel.training.model import Model

        run = self.run
        if invariant:
            largest = next(group for name, group in GROUPS.items() if name in run.family.groups)
            group = largest.about(self.group.axis or "z")
            variant = Variant("invariant", group.with_reflections, group)
            run = replace(run, candidate=replace(run.candidate, variant=variant))
        return Model.fresh(run, self.problem, seed=seed)

    def save_scores(self, key: str, criterion: Criterion, outcome: Outcome) -> None:
        start = time.process_time()
        scores = apply(criterion, outcome)
        self.folder.save_scores(key, scores, cpu_seconds=time.process_time() - start)


class StoredRun(PlannedRun):
    def shared(self, name: str, work: Callable[[], Part], between_models: bool) -> Part:
        return work()

    def model(self) -> "Model":
        return self.fresh_model(self.run.seed).with_weights(self.folder.weights)

    def train(self, device: str, progress: Progress, checkpoint_every: float) -> None:
        import torch
        from safetensors.torch import save

        from symsel.training.loop import Checkpoints, train
        from symsel.training.processor import keep_freed_memory

        def keep(arrays: Mapping[str, Any]) -> None:
            # There may be room again by the time that the training ends.
            with suppress(OSError):
                self.folder.save_checkpoint(arrays)

        # A criterion that ran in this process may have changed these.
        torch.set_grad_enabled(True)
        torch.set_default_dtype(torch.float32)
        keep_freed_memory()
        checkpoints = Checkpoints(self.folder.checkpoint(), keep, checkpoint_every)
        model, history = train(
            self.run, self.problem, device=device, on_step=progress, checkpoints=checkpoints
        )
        record = TrainingRecord(
            target=self.run.target,
            model=self.run.model,
            seed=self.run.seed,
            design=self._design(model),
            seconds=history.seconds,
            cpu_seconds=history.cpu_seconds,
            device=device,
            threads=torch.get_num_threads(),
            versions=library_versions(),
            train_loss=history.train_loss,
            val_error=history.val_error,
        )
        weights = save(model.network.state_dict(), metadata=record.versions)
        self.folder.save_training(record, model.outcome(self.problem), weights)

    def score(self, key: str, criterion: Criterion) -> None:
        self.save_scores(key, criterion, self.outcome())

    def outcome(self) -> Outcome:
        return self.folder.outcome().changed(origin=self, parameters=self.run.parameters)

    def _design(self, model: "Model") -> Design:
        train = self.structures["train"]
        return Design(
            family=self.run.family.model_dump(mode="json"),
            family_version=self.run.family.version,
            variant=self.run.variant,
            shape=self.problem.shape,
            scaling=model.scaling,
            batch_size=model.batch_size,
            trained_elements=tuple(sorted(train.present)),
            unit_radius=train.is_cloud and bool(np.allclose(train.radii(), 1, atol=1e-3)),
        )
