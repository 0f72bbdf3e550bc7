"""A comparison's figures as files."""

from pathlib import Path

from symsel.comparison.study import Comparison
from symsel.errors import InputError
from symsel.report.charts import charts
from symsel.report.drawing import draw


def save_figures(
    comparison: Comparison, folder: Path, form: str, *, everything: bool = False
) -> list[Path]:
    found = charts(comparison, everything=everything)
    if not found:
        raise InputError("no run has finished, so there is nothing to draw")
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{chart.name}.{form}" for chart in found]
    for chart, file in zip(found, files, strict=True):
        file.write_bytes(draw(chart.panels, form, title=chart.title))
    return files
