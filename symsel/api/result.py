"""A comparison, as the Python API hands it back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from symsel.core.errors import InputError, suggest
from symsel.core.outcome import Outcome
from symsel.report.formats import Format, Picture
from symsel.report.machine_readable import CSV_FIELDS, flat_rows
from symsel.selection.comparison import Comparison
from symsel.store import MISSING_OR_DAMAGED, Study
from symsel.store.records import RunEntry

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Prints as the table, and shows as HTML in a notebook."""

    _comparison: Comparison
    folder: Path | None
    """The study, unless nothing was stored."""
    failures: int = 0
    """How many trainings and scorings failed in the command that gave it."""
    _load: Callable[[RunEntry, str | None], Outcome] | None = None
    """An outcome on a test set, where more is at hand than the study holds."""

    @property
    def recommended(self) -> dict[str, str | None]:
        """The model for each target, or None where the recommendation is withheld."""
        return {block.target.name: block.recommendation.model for block in self._comparison.blocks}

    def report(
        self, format: str = "table", *, everything: bool = False, colour: bool = False
    ) -> str:
        """As `symsel report --format` prints it."""
        if format not in list(Format):
            raise InputError(f"unknown format '{format}'; {suggest(format, Format)}")
        return Format(format).render(self._comparison, everything=everything, colour=colour)

    def to_dataframe(self) -> "DataFrame":
        """A row for each score of each model, with the columns of the CSV report."""
        from pandas import DataFrame

        return DataFrame(flat_rows(self._comparison), columns=list(CSV_FIELDS))

    def outcome(
        self,
        model: str,
        target: str | None = None,
        seed: int | None = None,
        test_set: str | None = None,
    ) -> Outcome:
        """One model's predictions, as a criterion gets them. Of several test sets, name one."""
        manifest = self._comparison.manifest
        run = manifest.run(target, model, seed)
        if self._load:
            return self._load(run, test_set)
        assert self.folder is not None
        try:
            return Study(self.folder).outcome(manifest, run, test_set)
        except MISSING_OR_DAMAGED as error:
            raise InputError(f"{self.folder} holds no predictions of {model}") from error

    def save_figures(
        self,
        folder: str | Path | None = None,
        format: str = "png",
        *,
        everything: bool = False,
        force: bool = False,
    ) -> list[Path]:
        """As `symsel figures` draws them, by default into the study."""
        from symsel.report.figures import save_figures

        if format not in list(Picture):
            raise InputError(f"unknown format '{format}'; {suggest(format, Picture)}")
        where = Path(folder) if folder else Study(self.folder or Path()).figures
        return save_figures(self._comparison, where, format, everything=everything, force=force)

    def __repr__(self) -> str:
        return self.report().rstrip()

    def _repr_html_(self) -> str:
        from symsel.report.page import render_fragment

        return render_fragment(self._comparison)
