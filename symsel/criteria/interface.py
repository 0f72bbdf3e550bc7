"""What a criterion is, and what it yields."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from symsel.core.errors import StepError
from symsel.core.options import Options
from symsel.core.outcome import Need, Outcome
from symsel.core.splits import SPLITS, SplitName
from symsel.symmetry.axes import Axis
from symsel.symmetry.groups import Group

Better = Literal["lower", "higher"] | None
Groups = NDArray[Any] | None
RESAMPLES = 400


class CriterionError(StepError):
    """A criterion cannot score this outcome, for the reason given."""


class NotApplicable(CriterionError):
    """A criterion has no meaning for this kind of target. That is a result, and no failure.

    >>> print(NotApplicable("classes have no residuals"))
    classes have no residuals
    """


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
    test_set: str = ""
    """Which of several named test sets it is on. symsel fills this in."""
    terms: NDArray[np.float64] | None = field(default=None, repr=False)
    """One number per example, whose mean is the value. Ties come from paired differences."""
    replicates: NDArray[np.float64] | None = field(default=None, repr=False)
    """The value under each resample of `bootstrap`, for a score that is no mean."""
    curve: Curve | None = field(default=None, repr=False)
    resample: Callable[[Groups], NDArray[np.float64]] | None = field(default=None, repr=False)
    """Gives `replicates` again, by groups. `resampled` sets it, and it is not stored."""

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
        again = partial(bootstrap, statistic, rows)
        return cls(name, statistic(rows), replicates=again(), resample=again, **details)

    @classmethod
    def from_sums(
        cls,
        name: str,
        statistic: Callable[[NDArray[np.float64]], Any],
        table: Any,
        groups: Groups,
        **details: Any,
    ) -> "Score":
        """A statistic of the column sums of a dense or sparse table with a row for each example.

        Each group is summed once, so resampling takes no longer for groups of many examples.

        >>> table = [[9.0, 1.0], [41.0, 1.0]]
        >>> def root_mean(sums): return (sums[0] / sums[1]) ** 0.5
        >>> Score.from_sums("rmse", root_mean, table, None, better="lower", split="val").value
        5.0
        """
        from scipy.sparse import csr_array

        table = csr_array(table, dtype=np.float64)
        index = group_numbers(count := table.shape[0], groups)
        sums = table.T @ csr_array((np.ones(count), (np.arange(count), index)))
        replicates = np.array([statistic(sums @ counts) for counts in resample_counts(index)])
        return cls(name, statistic(sums.sum(axis=1)), replicates=replicates, **details)

    @classmethod
    def root_mean(
        cls, name: str, squares: NDArray[np.float64], groups: Groups, **details: Any
    ) -> "Score":
        """The root of the mean of one square for each example."""
        table = np.column_stack([squares, np.ones(len(squares))])
        return cls.from_sums(
            name, lambda sums: np.sqrt(sums[0] / sums[1]), table, groups, **details
        )

    def by_groups(self, groups: Groups) -> "Score":
        """With the uncertainty of examples that are independent only between groups."""
        if groups is None:
            return self
        if self.terms is not None and len(self.terms) == len(groups):
            # One term a group, with the same mean and the cluster-robust variance.
            numbers, mean = np.unique(groups, return_inverse=True)[1], self.terms.mean()
            with np.errstate(invalid="ignore"):
                sums = np.bincount(numbers, self.terms - mean)
            return replace(self, terms=mean + sums * len(sums) / len(groups))
        return replace(self, replicates=self.resample(groups)) if self.resample else self


class Criterion(Options):
    """The base of criteria, which register under the entry point group `symsel.criteria`.

    Options are typed fields, filled from the spec.
    """

    needs: ClassVar[tuple[Need, ...]] = ()
    """What it reads beyond held-out targets and outputs. Without that, it is left out."""
    needs_training: ClassVar[bool] = True
    """False if training labels, structures and fresh models will do. `screen` can then use it."""
    any_target: ClassVar[bool] = False
    """True if it handles targets with several components, and targets for each point."""

    def with_group(self, group: Group, axis: Axis) -> Self:
        """Itself, with any options filled in that follow the spec's largest group and its axis."""
        return self

    @abstractmethod
    def score(self, outcome: Outcome) -> Iterable[Score]: ...


def bootstrap(
    statistic: Callable[[NDArray[Any]], Any], examples: ArrayLike, groups: Groups = None
) -> NDArray[np.float64]:
    """`statistic` on resamples of the rows of `examples`, for `Score.replicates`.

    The resamples depend on the number of rows and their groups alone, so two models' are paired.
    """
    rows = np.asarray(examples)
    index, everyone = group_numbers(len(rows), groups), np.arange(len(rows))
    chosen = (everyone.repeat(counts[index]) for counts in resample_counts(index))
    return np.array([statistic(rows[resample]) for resample in chosen], dtype=np.float64)


def group_numbers(count: int, groups: Groups) -> NDArray[np.int64]:
    """Each example's group, numbered from 0. Without groups, each example is its own."""
    if groups is None or len(groups) != count:
        return np.arange(count)
    return np.unique(groups, return_inverse=True)[1]


def resample_counts(index: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """How often each group is drawn in each resample, given the `group_numbers`."""
    rng, count = np.random.default_rng(len(index)), int(index.max()) + 1
    for _ in range(RESAMPLES):
        yield np.bincount(rng.integers(count, size=count), minlength=count)
