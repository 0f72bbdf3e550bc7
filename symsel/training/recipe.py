"""The `training` section of a spec."""

import math
from typing import Annotated, Literal

from pydantic import Field, field_validator

from symsel.core.options import Count, Names, Number, Options, Positive

VERSION = 2
"""Raised whenever the same recipe would train another model, so that runs are redone."""
USUAL_EPOCHS = 30
DECAY_SHARE = 0.2


class Recipe(Options):
    """How every variant is trained."""

    epochs: Count = USUAL_EPOCHS
    batch_size: Count = 32
    optimiser: Literal["muon", "adamw", "adam"] = "muon"
    learning_rate: Positive = 0.02
    weight_decay: Annotated[Number, Field(ge=0)] = 0.03
    schedule: Literal["linear", "cosine", "wsd"] = "linear"
    """`wsd` is warm-up, stable, decay: before the decay, the rate does not depend on `epochs`."""
    warmup: Annotated[Number, Field(ge=0, lt=1)] = 0.05
    """The share of the training over which the rate rises; with `wsd`, of the usual 30 epochs."""
    clip: Positive | None = None
    """The largest norm of the gradient."""
    loss: Literal["huber", "l1", "l2"] = "huber"
    """For regression; classes always use cross-entropy."""
    baseline: Literal["per-element", "mean"] = "per-element"
    augmented: Names[Literal["invariant", "equivariant", "augment"]] = Field(default=["augment"])
    """The variants whose training structures are transformed by the group."""
    augment_per: Literal["structure", "batch"] = "structure"
    shift: Annotated[Number, Field(ge=0)] = 0.0
    """Training structures are shifted by up to this much along each axis."""

    @property
    def stable_epochs(self) -> int:
        """How many of its first epochs are those of any longer training too."""
        return self.epochs - math.ceil(DECAY_SHARE * self.epochs) if self.schedule == "wsd" else 0

    @field_validator("augmented")
    @classmethod
    def _always_augment(cls, names: list[str]) -> list[str]:
        return sorted({"augment", *names})
