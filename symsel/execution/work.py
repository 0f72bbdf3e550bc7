"""What the executor carries out. It knows nothing of what a step does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from symsel.data.problem import Problem
from symsel.store import TRAINING, RunFolder


def _ignore(share_done: float) -> None:
    return


@dataclass(frozen=True)
class Context:
    """What a worker gives to a step."""

    problems: Mapping[str, Problem]
    device: str = "cpu"
    checkpoint_every: float = 60
    progress: Callable[[float], None] = _ignore


@dataclass(frozen=True)
class Step:
    """A training, or one criterion's scoring. It writes its own result into its folder."""

    folder: RunFolder
    label: str
    """How messages name its run."""
    name: str
    key: str
    """What its result, or its failure, is kept by."""
    action: Callable[[Context], None]
    epochs: int = 0
    remark: str = ""
    """Said as it starts."""

    @property
    def trains(self) -> bool:
        return self.key == TRAINING


@dataclass(frozen=True, eq=False)
class Work(ABC):
    """Steps that one worker does in order, while its command holds the locks of their folders."""

    label: str
    folders: Sequence[RunFolder]
    cost: float
    """Roughly how long it takes, beside the rest."""

    @abstractmethod
    def steps(self) -> list[Step]:
        """Those that are missing just now."""

    def result(self) -> str:
        """A few words for the log, once it has trained."""
        return ""


Backlog = Mapping[Work, list[Step]]


def backlog(works: Sequence[Work]) -> Backlog:
    """Those that are unfinished, each with its missing steps."""
    return {work: steps for work in works if (steps := work.steps())}
