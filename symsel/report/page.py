"""The comparison as one self-contained HTML page, or as a notebook's output."""

import base64
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from symsel.report import wording
from symsel.report.charts import Panel, charts
from symsel.report.document import sections
from symsel.selection.comparison import Comparison


def render(comparison: Comparison, *, everything: bool = False) -> str:
    manifest = comparison.manifest
    return _fill(
        "page.html",
        comparison,
        everything,
        charts=charts(comparison, everything=everything),
        spec=yaml.safe_dump(
            manifest.spec, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        versions=", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
        picture=_picture,
    )


def render_fragment(comparison: Comparison) -> str:
    return _fill("notebook.html", comparison, everything=False)


def _fill(template: str, comparison: Comparison, everything: bool, **more: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(
        name=comparison.manifest.name,
        heading=comparison.manifest.summary,
        blocks=[(block.recommendation, wording.sentence(block)) for block in comparison.blocks],
        legend=wording.legend(comparison, preferred="Bold", tied="≈"),
        sections=sections(comparison, everything=everything),
        **more,
    )


def _picture(panel: Panel) -> str:
    """One picture a panel, so that they flow to fit the window."""
    from symsel.report.drawing import draw  # matplotlib is slow to import.

    return "data:image/svg+xml;base64," + base64.b64encode(draw([panel], "svg")).decode()
