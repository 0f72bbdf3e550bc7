"""The two things that a worker does for a run: train it, and score it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from symsel.criteria.interface import Criterion, CriterionError, Score
from symsel.data.problem import Problem
from symsel.data.splits import SplitName
from symsel.data.structures import Structures
from symsel.groups import Group
from symsel.records import TrainingRecord
from symsel.runner.machine import library_versions
from symsel.spec.plan import Run
from symsel.store import REFERENCE, RunFolder

if TYPE_CHECKING:
    from symsel.training.model import Model

Progress = Callable[[float], None]


@dataclass(frozen=True)
class StoredRun:
    """A run with its data and its folder; also the `Origin` of its outcome."""

    run: Run
    problem: Problem
    folder: RunFolder

    @property
    def group(self) -> Group:
        return self.run.variant.group or self.run.variant.matched_to

    @property
    def structures(self) -> Mapping[SplitName, Structures]:
        return self.problem.structures

    def fresh_model(self, seed: int) -> "Model":
        from symsel.training.model import Model

        return Model.fresh(self.run, self.problem, seed=seed)

    def model(self) -> "Model":
        from safetensors.torch import load_file

        model = self.fresh_model(self.run.seed)
        model.network.load_state_dict(load_file(self.folder.weights))
        return model

    def train(self, device: str, progress: Progress) -> None:
        import torch
        from safetensors.torch import save

        from symsel.training.loop import train

        # A criterion that ran in this process may have changed these.
        torch.set_grad_enabled(True)
        torch.set_default_dtype(torch.float32)
        # Imports and neighbour tables serve all of a worker's runs, so none is charged for them.
        rehearsal = self.fresh_model(self.run.seed)
        torch.optim.AdamW(rehearsal.network.to(device).parameters())
        for structures in self.structures.values():
            rehearsal.batcher(structures)
        started = time.perf_counter()
        model, history = train(self.run, self.problem, device=device, on_step=progress)
        record = TrainingRecord(
            target=self.run.target,
            model=self.run.model,
            seed=self.run.seed,
            seconds=time.perf_counter() - started,
            device=device,
            threads=torch.get_num_threads(),
            versions=library_versions(),
            train_loss=history.train_loss,
            val_error=history.val_error,
        )
        weights = save(model.network.state_dict(), metadata=record.versions)
        self.folder.save_training(record, model.outcome(self.problem), weights)

    def score(self, key: str, criterion: Criterion) -> None:
        outcome = replace(self.folder.outcome(), origin=self)
        scores = criterion.score(outcome.trivial() if key == REFERENCE else outcome)
        self.folder.save_scores(key, _checked(list(scores or ())))


def _checked(scores: list[Score]) -> list[Score]:
    if not scores:
        raise CriterionError("it gave no score; score() must yield one or more Score objects")
    seen = set()
    for score in scores:
        if not isinstance(score, Score):
            raise CriterionError(f"it gave a {type(score).__name__}, not a Score")
        if (score.name, score.split) in seen:
            raise CriterionError(f"it gave '{score.name}' twice for {score.split}")
        seen.add((score.name, score.split))
    return scores
