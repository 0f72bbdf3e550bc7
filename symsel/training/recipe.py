"""The `training` section of a spec."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from symsel.core.options import Count, Names, Number, Options, Positive

VERSION = 2
"""Raised whenever the same recipe would train another model, so that runs are redone."""


class Recipe(Options):
    """How every variant is trained."""

    epochs: Count = 30
    batch_size: Count = 32
    optimiser: Literal["muon", "adamw", "adam"] = "muon"
    learning_rate: Positive = 0.02
    weight_decay: Annotated[Number, Field(ge=0)] = 0.03
    schedule: Literal["linear", "cosine"] = "linear"
    warmup: Annotated[Number, Field(ge=0, lt=1)] = 0.05
    """The share of the training over which the rate rises."""
    clip: Positive | None = None
    """The largest norm of the gradient."""
    loss: Literal["huber", "l1", "l2"] = "huber"
    """For regression; classes always use cross-entropy."""
    baseline: Literal["per-element", "mean"] = "per-element"
    augmented: Names[Literal["invariant", "equivariant", "augment"]] = Field(default=["augment"])
    """The variants whose training structures are moved by the group."""
    augment_per: Literal["structure", "batch"] = "structure"
    shift: Annotated[Number, Field(ge=0)] = 0.0
    """Training structures are shifted by up to this much along each axis."""

    @field_validator("augmented")
    @classmethod
    def _always_augment(cls, names: list[str]) -> list[str]:
        return sorted({"augment", *names})
