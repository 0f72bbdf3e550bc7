"""How far a trained model is from respecting the group, and what that costs."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from symsel import Criterion, Outcome, Score
from symsel.core.options import Count

Array = NDArray[np.float64]
ROUNDING = 1e-4
"""Networks run in float32, whose rounding must not name a winner among exact ones."""


class Symmetry(Criterion):
    """How far outputs move under the group, and the error on transformed data."""

    needs = ("structures", "model")

    moves: Annotated[Count, Field(le=256)] = 2
    """Random elements of the group for each structure."""

    def score(self, outcome: Outcome) -> Iterator[Score]:
        model, rng = outcome.model(), np.random.default_rng(0)
        regression = outcome.task == "regression"
        for name, split in outcome.held_out.items():
            structures = outcome.structures(name)
            turns = (outcome.group.sample(len(split), rng) for _ in range(self.moves))
            moved = np.array([model.predict(structures.transformed(each)) for each in turns])
            learnt, changes = split.outputs - split.offset, moved - split.outputs
            if not regression:  # Adding one number to every logit changes nothing.
                learnt, changes = (a - a.mean(axis=-1, keepdims=True) for a in (learnt, changes))
            squares = np.mean(changes**2, axis=(0, 2)) / (learnt.var(axis=0).mean() or 1)
            squares *= _root_mean(squares) > ROUNDING
            yield Score.resampled(
                "symmetry_error",
                _root_mean,
                squares,
                better="lower",
                split=name,
                minor=name == "val",
            )
            mean = partial(Score.mean, split=name, minor=name == "val")
            if regression:
                errors = np.abs(moved - split.targets).mean(axis=(0, 2))
                yield mean("transformed_mae", errors, better="lower", unit=outcome.unit)
            else:
                right = (moved.argmax(axis=2) == split.targets).mean(axis=0)
                yield mean("transformed_accuracy", right, better="higher")


def _root_mean(squares: Array) -> float:
    return float(np.sqrt(squares.mean()))
