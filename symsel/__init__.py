"""Find out which symmetry your model should have."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from symsel.api import compare, read, run, screen
    from symsel.criteria.interface import Criterion, CriterionError, Curve, Score, bootstrap
    from symsel.data.contents import Contents
    from symsel.data.dataset import Dataset
    from symsel.data.problem import DataShape, Target
    from symsel.data.structures import Structures
    from symsel.errors import InputError
    from symsel.models.family import Family, Variant
    from symsel.outcome import Head, Outcome, Split
    from symsel.outside.capturing import capture
    from symsel.predictor import load_model
    from symsel.result import Result

__version__ = "0.1.0"

__all__ = [
    "Contents",
    "Criterion",
    "CriterionError",
    "Curve",
    "DataShape",
    "Dataset",
    "Family",
    "Head",
    "InputError",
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
    "load_model",
    "read",
    "run",
    "screen",
]

# Each name is imported on first use, so that commands start at once and most never load torch.
_MODULES = {
    "api": "compare read run screen",
    "criteria.interface": "Criterion CriterionError Curve Score bootstrap",
    "data.contents": "Contents",
    "data.dataset": "Dataset",
    "data.problem": "DataShape Target",
    "data.structures": "Structures",
    "errors": "InputError",
    "models.family": "Family Variant",
    "outcome": "Head Outcome Split",
    "outside.capturing": "capture",
    "predictor": "load_model",
    "result": "Result",
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names.split():
            return getattr(import_module(f"symsel.{module}"), name)
    raise AttributeError(f"module 'symsel' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted(__all__)
