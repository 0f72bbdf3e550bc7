"""The `training` section of a spec."""

from typing import Annotated, Literal

from pydantic import Field

from symsel.options import Count, Number, Options

VERSION = 1
"""Raised whenever the same recipe would train another model, so that runs are redone."""


class Recipe(Options):
    """How every variant is trained."""

    epochs: Count = 30
    batch_size: Count = 32
    optimiser: Literal["muon", "adamw"] = "muon"
    learning_rate: Annotated[Number, Field(gt=0)] = 0.02
    weight_decay: Annotated[Number, Field(ge=0)] = 0.03
    warmup: Annotated[Number, Field(ge=0, lt=1)] = 0.05
    """The share of the steps over which the rate rises; it then falls linearly to zero."""
    loss: Literal["huber", "l1", "l2"] = "huber"
