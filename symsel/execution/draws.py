"""An untrained model, as a screen hands it to criteria."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from symsel.core.outcome import Lacking, Outcome, Part
from symsel.execution.steps import PlannedRun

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
        key = (
            name,
            self.structures["train"],
            self.problem.shape,
            self.anchor_family.model_dump_json(),
        )
        if key not in finished:
            finished[key] = work()
        return finished[key]

    def model(self) -> "Model":
        raise Lacking("model")

    def outcome(self) -> Outcome:
        """The training split alone, with the trivial predictor's outputs."""
        problem, structures, target = self.problem, self.structures["train"], self.problem.target
        offset = np.zeros((len(problem.labels["train"]), problem.shape.outputs))
        if scaling := problem.scaling(per_element=self.run.recipe.baseline == "per-element"):
            offset += scaling.baseline(structures)
        train = problem.split("train", offset, offset)
        untrained = Outcome(train, None, None, None, target).trivial(squared=True)
        return untrained.changed(origin=self, parameters=self.run.parameters)
