"""A comparison, as the Python API hands it back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from symsel.core.errors import InputError, suggest
from symsel.core.outcome import Outcome
from symsel.report.formats import Format
from symsel.report.machine_readable import CSV_FIELDS, flat_rows
from symsel.selection.comparison import Comparison
from symsel.store.records import RunEntry

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Prints as the table, and shows as HTML in a notebook."""

    _comparison: Comparison
    folder: Path | None
    """The study, unless nothing was stored."""
    _load: Callable[[RunEntry], Outcome]

    @property
    def recommended(self) -> dict[str, str | None]:
        """The model for each target, or None where the recommendation is withheld."""
        return {block.target.name: block.recommendation.model for block in self._comparison.blocks}

    def report(self, format: str = "table", *, everything: bool = False) -> str:
        """As `symsel report --format` prints it."""
        if format not in list(Format):
            raise InputError(f"unknown format '{format}'; {suggest(format, Format)}")
        return Format(format).render(self._comparison, everything=everything)

    def to_dataframe(self) -> "DataFrame":
        """A row for each score of each model, with the columns of the CSV report."""
        from pandas import DataFrame

        return DataFrame(flat_rows(self._comparison), columns=list(CSV_FIELDS))

    def outcome(self, model: str, *, target: str | None = None, seed: int | None = None) -> Outcome:
        """One model's predictions, as a criterion gets them."""
        return self._load(self._comparison.manifest.run(target, model, seed))

    def __repr__(self) -> str:
        return self.report().rstrip()

    def _repr_html_(self) -> str:
        from symsel.report.page import render_fragment

        return render_fragment(self._comparison)
