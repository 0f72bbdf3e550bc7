"""The commands that only read a study. They import no plugin, and read no data."""

import os
from pathlib import Path

from symsel.api.result import Result
from symsel.execution.status import RunStatus, statuses
from symsel.selection.comparison import compare_study
from symsel.store import Study

Location = str | os.PathLike[str]


def open_study(folder: Location | None = None, *, by: str | None = None) -> Result:
    """The comparison of a stored study, by default the latest under `runs/`.

    >>> print(symsel.open_study("runs/quick").report("markdown"))  # doctest: +SKIP
    """
    study = Study.to_show(None if folder is None else Path(folder))
    return Result(compare_study(study, by=by), study.folder)


def status(folder: Location | None = None) -> list[RunStatus]:
    """Whether each run is queued, running, done or failed, with the reason and its log.

    >>> [run.state for run in symsel.status("runs/quick")]  # doctest: +SKIP
    ['done', 'done', 'running', 'queued']
    """
    return list(statuses(Study.to_show(None if folder is None else Path(folder))))
