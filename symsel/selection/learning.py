"""Whether a model has learnt anything from its inputs."""

import math
from collections.abc import Sequence

import numpy as np

from symsel.core.constants import best_constant
from symsel.core.outcome import Outcome
from symsel.criteria.error import Error
from symsel.selection.columns import Column
from symsel.selection.estimates import Estimate, critical_t

LEVEL_FOR_EACH = 0.04
MODELS_AT_THAT_LEVEL = 4
"""The rivals saw the validation labels, which handicaps the models so much that four of them at
this level are wrongly recommended less than 5% of the time. More models share the same total."""


def constant_rivals(outcome: Outcome, score: str, *, with_offset: bool) -> list[Estimate]:
    """The validation errors of the constant that suits the validation labels themselves best.

    No model that only learnt a constant can beat that one, however poor the trivial predictor's
    is. There is one rival without the offset, and one with it.
    """
    val, rivals = outcome.val, []
    width = val.outputs.shape[1]
    for offset in (0 * val.offset, val.offset)[: 1 + (with_offset and bool(val.offset.any()))]:
        if val.has_classes:
            constant = np.bincount(val.targets, minlength=width).astype(np.float64)
        elif outcome.target.is_invariant:
            # One of the labels: a point midway between two values would make all errors alike,
            # and a lucky guess at a few examples would then seem to have no variance.
            constant = np.quantile(val.targets - offset, 0.5, axis=0, method="lower")
        else:
            constant = best_constant(val.targets - offset, "distance", np.eye(width))
        split = val.changed(outputs=offset + constant, features=None)
        scores = Error().score(Outcome(None, split, None, target=outcome.target))
        found = next(each for each in scores if each.name == score)
        rivals.append(Estimate.over_seeds([found.by_groups(val.group_index)]))
    return rivals


def learners(errors: Column, rivals: Sequence[Estimate]) -> list[str]:
    """The models whose validation error is clearly better than every rival's.

    This is a question about the networks that were trained, so only the examples are a sample.
    """

    level = LEVEL_FOR_EACH * MODELS_AT_THAT_LEVEL / max(len(errors.ranking), MODELS_AT_THAT_LEVEL)

    def beats(model: str, rival: Estimate) -> bool:
        estimate = errors.cells[model].estimate
        gap = estimate.gap(rival)
        critical = critical_t(gap.examples.freedom, level)
        ahead = (gap.value > 0) == (errors.better == "higher")
        return ahead and not estimate.within(critical * math.sqrt(gap.examples.value), rival)

    return [model for model in errors.ranking if all(beats(model, rival) for rival in rivals)]
