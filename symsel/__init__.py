"""Find out which symmetry your model should have."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symsel.api.commands import compare, dry_run, read, run, screen
    from symsel.api.predicting import predict
    from symsel.api.predictor import load_model
    from symsel.api.result import Result
    from symsel.api.stored import open_study, status
    from symsel.core.errors import InputError
    from symsel.core.fields import Field, Target
    from symsel.core.outcome import Head, Outcome, Split
    from symsel.core.structures import Structures
    from symsel.criteria.interface import (
        Criterion,
        CriterionError,
        Curve,
        NotApplicable,
        Score,
        bootstrap,
    )
    from symsel.data.contents import Contents
    from symsel.data.dataset import Dataset
    from symsel.data.problem import DataShape
    from symsel.models.capturing import capture
    from symsel.models.family import Family, Variant

__version__ = "0.1.0"

__all__ = [
    "Contents",
    "Criterion",
    "CriterionError",
    "Curve",
    "DataShape",
    "Dataset",
    "Family",
    "Field",
    "Head",
    "InputError",
    "NotApplicable",
    "Outcome",
    "Result",
    "Score",
    "Split",
    "Structures",
    "Target",
    "Variant",
    "bootstrap",
    "capture",
    "compare",
    "dry_run",
    "load_model",
    "open_study",
    "predict",
    "read",
    "run",
    "screen",
    "status",
]

# Each name is imported on first use, so that commands start at once and most never load torch.
_MODULES = {
    "api.commands": "compare dry_run read run screen",
    "api.stored": "open_study status",
    "criteria.interface": "Criterion CriterionError Curve NotApplicable Score bootstrap",
    "data.contents": "Contents",
    "data.dataset": "Dataset",
    "data.problem": "DataShape",
    "core.fields": "Field Target",
    "core.structures": "Structures",
    "core.errors": "InputError",
    "models.family": "Family Variant",
    "core.outcome": "Head Outcome Split",
    "models.capturing": "capture",
    "api.predictor": "load_model",
    "api.predicting": "predict",
    "api.result": "Result",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"symsel.{module}"), name)
    raise AttributeError(f"module 'symsel' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted(__all__)
