"""Find out which symmetry your model should have."""

from symsel.criteria.interface import Criterion, CriterionError, Curve, Score, bootstrap
from symsel.outcome import Head, Outcome, Split

__version__ = "0.1.0"

__all__ = [
    "Criterion",
    "CriterionError",
    "Curve",
    "Head",
    "Outcome",
    "Score",
    "Split",
    "bootstrap",
]
