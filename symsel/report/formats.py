"""The report formats by name."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from symsel.selection.comparison import Comparison


class Picture(StrEnum):
    PNG = "png"
    SVG = "svg"
    PDF = "pdf"


class Format(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"
    JSON = "json"
    HTML = "html"

    @classmethod
    def of_file(cls, file: Path | None) -> "Format":
        by_suffix = {
            ".md": cls.MARKDOWN,
            ".tex": cls.LATEX,
            ".html": cls.HTML,
            ".csv": cls.CSV,
            ".json": cls.JSON,
        }
        return by_suffix.get(file.suffix.lower(), cls.TABLE) if file else cls.TABLE

    def render(
        self, comparison: "Comparison", *, everything: bool = False, colour: bool = False
    ) -> str:
        # Imported late, since `symsel --help` needs the names alone.
        from symsel.report import latex, machine_readable, markdown, terminal

        match self:
            case Format.TABLE:
                return terminal.render(comparison, everything=everything, colour=colour)
            case Format.MARKDOWN:
                return markdown.render(comparison, everything=everything)
            case Format.LATEX:
                return latex.render(comparison, everything=everything)
            case Format.HTML:
                from symsel.report import page

                return page.render(comparison, everything=everything)
            case Format.CSV:
                return machine_readable.render_csv(comparison)
            case Format.JSON:
                return machine_readable.render_json(comparison)
