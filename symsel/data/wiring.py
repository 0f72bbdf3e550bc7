"""The graphs that a network asks of its batches."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Radius:
    """For atoms: every pair within `cutoff`, periodic images included."""

    cutoff: float
    all_pairs_will_do: bool = False
    """Whether batches of small molecules may come with no list of pairs."""


@dataclass(frozen=True)
class Search:
    """For each of the first `queries` points, its nearest of the first `among`, even itself."""

    queries: int
    among: int
    neighbours: int


@dataclass(frozen=True)
class NearestNeighbours:
    """For clouds: searches for nearest neighbours among ever fewer points."""

    points: int
    searches: tuple[Search, ...]

    @property
    def sampled(self) -> int:
        """How many points farthest-point sampling must put first."""
        levels = (size for search in self.searches for size in (search.queries, search.among))
        return max((size for size in levels if size < self.points), default=0)
