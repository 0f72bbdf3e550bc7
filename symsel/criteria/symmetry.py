"""How far a trained model is from respecting the group, and what that costs."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, Outcome, Score, Split
from symsel.core.options import Count
from symsel.core.splits import SplitName
from symsel.symmetry.axes import Axis
from symsel.symmetry.groups import Group
from symsel.symmetry.options import AxisOption, GroupOption

Array = NDArray[np.float64]
ROUNDING = 1e-4
"""Networks run in float32, whose rounding must not name a winner among exact ones."""


class Symmetry(Criterion):
    """The equivariance error under one group for all models, and the error on transformed data."""

    needs = ("structures", "model")
    any_target = True

    moves: Annotated[Count, Field(le=256)] = 2
    """Random elements of the group for each structure."""
    group: GroupOption | None = None
    """By default the spec's largest."""
    axis: AxisOption | None = None
    """By default the spec's."""

    def with_group(self, group: Group, axis: Axis) -> Self:
        return self.model_copy(update={"group": self.group or group, "axis": self.axis or axis})

    def score(self, outcome: Outcome) -> Iterator[Score]:
        group = self.group.about(self.axis or "z") if self.group else outcome.group
        group = group.in_plane() if outcome.structures("train").planar else group
        model, target, rng = outcome.model(), outcome.target, np.random.default_rng(0)
        for name, split in outcome.held_out.items():
            structures, answers = outcome.structures(name), []
            for _ in range(self.moves):
                matrices = group.sample(len(structures), rng)
                outputs = model.predict(structures.transformed(matrices))
                # Taken back to the stored frame, where the outputs and the labels are.
                outputs = structures.transformed_values(target, outputs, matrices.mT)
                answers.append(outputs if split.point_index is None else outputs[split.point_index])
            yield _equivariance_error(np.array(answers), split, name)
            yield _transformed_error(np.array(answers), outcome, name)


def _equivariance_error(answers: Array, split: Split, name: SplitName) -> Score:
    learnt, changes = split.outputs - split.offset, answers - split.outputs
    if split.has_classes:  # Adding one number to every logit changes nothing.
        learnt, changes = (a - a.mean(axis=-1, keepdims=True) for a in (learnt, changes))
    squares = np.mean(changes**2, axis=(0, 2)) / (learnt.var(axis=0).mean() or 1)
    # A model that has learnt nothing gives only rounding, which is no measure of its changes.
    scale = 1 if split.has_classes else np.nanstd(split.targets - split.offset)
    squares *= np.sqrt(squares.mean()) > ROUNDING and np.abs(changes).max() > ROUNDING / 100 * scale
    return Score.root_mean(
        "symmetry_error",
        squares,
        split.group_index,
        better="lower",
        split=name,
        minor=name == "val",
    )


def _transformed_error(answers: Array, outcome: Outcome, name: SplitName) -> Score:
    split, mean = outcome.splits[name], partial(Score.mean, split=name, minor=name == "val")
    if split.has_classes:
        right = (answers.argmax(axis=2) == split.targets).mean(axis=0)
        return mean("transformed_accuracy", right, better="higher")
    errors, mean = answers - split.targets, partial(mean, better="lower", unit=outcome.unit)
    if outcome.target.is_invariant:
        return mean("transformed_mae", np.abs(errors).mean(axis=(0, 2)))
    return mean("transformed_mean_distance", np.linalg.norm(errors, axis=2).mean(axis=0))
