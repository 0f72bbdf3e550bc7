"""A comparison's figures as files."""

from pathlib import Path

from symsel.core.errors import InputError
from symsel.report.charts import charts
from symsel.report.drawing import draw
from symsel.report.exports import export
from symsel.selection.comparison import Comparison


def save_figures(
    comparison: Comparison,
    folder: Path,
    form: str,
    *,
    everything: bool = False,
    force: bool = False,
) -> list[Path]:
    found = charts(comparison, everything=everything)
    if not found:
        raise InputError("there is nothing to draw, since no run has finished and been scored")
    pictures = {folder / f"{c.name}.{form}": draw(c.panels, form, title=c.title) for c in found}
    export(pictures, force=force)
    return list(pictures)
