"""What a criterion is, and what it yields."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symsel.data.splits import SPLITS, SplitName
from symsel.options import Options
from symsel.outcome import Outcome

Better = Literal["lower", "higher"] | None
RESAMPLES = 400


class CriterionError(Exception):
    """A criterion cannot score this outcome, for the reason given."""


@dataclass(frozen=True, eq=False)
class Curve:
    """A line that explains a score, such as the search that found it."""

    x: ArrayLike
    y: ArrayLike
    _: KW_ONLY
    x_label: str
    y_label: str
    log_x: bool = False
    diagonal: bool = False
    """Whether y = x is the ideal, as in a reliability diagram."""
    starred: float | None = None
    """The x of a point to mark."""

    def __post_init__(self) -> None:
        if np.ndim(self.x) != 1 or np.shape(self.x) != np.shape(self.y):
            raise ValueError("a curve's x and y must be flat and of one length")
        if self.starred is not None:
            object.__setattr__(self, "starred", float(self.starred))


@dataclass(frozen=True, eq=False)
class Score:
    """One number about one model on one split."""

    name: str
    value: float
    _: KW_ONLY
    better: Better
    """`None` marks a diagnostic, which prefers no model."""
    split: SplitName
    unit: str = ""
    minor: bool = False
    """Kept out of the default table."""
    note: str = ""
    terms: NDArray[np.float64] | None = field(default=None, repr=False)
    """One number per example, whose mean is the value. Ties come from paired differences."""
    replicates: NDArray[np.float64] | None = field(default=None, repr=False)
    """The value under each resample of `bootstrap`, for a score that is no mean."""
    curve: Curve | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError(f"a score's name must be text, not {self.name!r}")
        if not (isinstance(self.unit, str) and isinstance(self.note, str)):
            raise ValueError(f"score '{self.name}': its unit and note must be text")
        if self.better not in ("lower", "higher", None):
            raise ValueError(f"score '{self.name}': better must be 'lower', 'higher' or None")
        if self.split not in SPLITS:
            raise ValueError(f"score '{self.name}': split must be 'train', 'val' or 'test'")
        object.__setattr__(self, "value", float(self.value))
        object.__setattr__(self, "minor", bool(self.minor))
        for name in ("terms", "replicates"):
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(values, dtype=np.float64).ravel())

    @classmethod
    def mean(cls, name: str, terms: ArrayLike, **details: Any) -> "Score":
        """The mean of one number per example, with all that is needed to mark ties."""
        values = np.asarray(terms, dtype=np.float64)
        return cls(name, float(values.mean()), terms=values, **details)

    @classmethod
    def resampled(
        cls,
        name: str,
        statistic: Callable[[NDArray[Any]], Any],
        examples: ArrayLike,
        **details: Any,
    ) -> "Score":
        """Any other statistic of the examples, with the bootstrap that marks its ties."""
        rows = np.asarray(examples)
        return cls(name, statistic(rows), replicates=bootstrap(statistic, rows), **details)


class Criterion(Options):
    """The base of criteria, which register under the entry point group `symsel.criteria`.

    Options are typed fields, filled from the spec.
    """

    @abstractmethod
    def score(self, outcome: Outcome) -> Iterable[Score]: ...


def bootstrap(statistic: Callable[[NDArray[Any]], Any], examples: ArrayLike) -> NDArray[np.float64]:
    """`statistic` on resamples of the rows of `examples`, for `Score.replicates`.

    The resamples depend on the number of rows alone, so those of two models are paired.
    """
    rows = np.asarray(examples)
    rng = np.random.default_rng(len(rows))
    resamples = (rows[rng.integers(len(rows), size=len(rows))] for _ in range(RESAMPLES))
    return np.array([statistic(resample) for resample in resamples], dtype=np.float64)
