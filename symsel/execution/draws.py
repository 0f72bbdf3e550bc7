"""What a worker does for a screen: score one untrained model on every target."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from symsel.core.outcome import Lacking, Outcome, Part, Split
from symsel.data.problem import Problem
from symsel.execution.backlog import Step
from symsel.execution.steps import PlannedRun, Progress
from symsel.execution.worker import explain

if TYPE_CHECKING:
    from symsel.training.model import Model


@dataclass(frozen=True)
class Draw(PlannedRun):
    own_work: dict[Any, Any] = field(default_factory=dict)
    """Of one criterion, for one model and seed."""
    common_work: dict[Any, Any] = field(default_factory=dict)
    """Of one criterion, for every model at one seed."""

    def shared(self, name: str, work: Callable[[], Part], between_models: bool) -> Part:
        finished = self.common_work if between_models else self.own_work
        key = name, self.structures["train"], self.problem.shape
        if key not in finished:
            finished[key] = work()
        return finished[key]

    def model(self) -> "Model":
        raise Lacking("model")

    def outcome(self) -> Outcome:
        """The training split alone, with the trivial predictor's outputs."""
        problem, structures, target = self.problem, self.structures["train"], self.problem.target
        offset = np.zeros((len(structures), problem.shape.outputs))
        if scaling := problem.scaling(per_element=self.run.recipe.baseline == "per-element"):
            offset += scaling.baseline(structures)[:, None]
        train = Split(
            ids=structures.ids,
            targets=problem.labels["train"],
            outputs=offset,
            offset=offset,
            groups=problem.groups.get("train"),
        )
        untrained = Outcome(train, None, None, None, target).trivial(squared=True)
        return untrained.changed(origin=self, parameters=self.run.parameters)


def score_draws(steps: Sequence[Step], problems: Mapping[str, Problem], _: Progress) -> None:
    """`steps` have one model, seed and criterion. A failure on one target spares the others."""
    from symsel.training.processor import keep_freed_memory

    keep_freed_memory()
    own_work: dict[Any, Any] = {}
    for step in steps:
        assert step.criterion is not None
        draw = Draw(
            step.run, problems, step.folder, own_work, _common_work(step.key, step.run.seed)
        )
        try:
            if step is steps[0]:
                draw.fresh_model(0)  # Its imports then count towards no score's time.
            draw.save_scores(step.key, step.criterion, draw.outcome())
        except (Exception, SystemExit) as error:
            if (failure := explain(error)).no_room:
                raise
            step.folder.save_failure(step.key, failure.reason, failure.details)


@lru_cache(maxsize=1)
def _common_work(key: str, seed: int) -> dict[Any, Any]:
    """A worker meets all of one draw's models in a row, so it need keep only the latest."""
    return {}
