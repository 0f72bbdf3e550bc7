"""The comparison as one self-contained HTML page."""

import base64
from importlib.resources import files

import yaml
from jinja2 import Environment, StrictUndefined

from symsel.comparison.study import Comparison
from symsel.report import wording
from symsel.report.charts import Panel, charts
from symsel.report.document import sections
from symsel.report.drawing import draw


def render(comparison: Comparison, *, everything: bool = False) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    manifest = comparison.manifest
    return template.render(
        name=manifest.name,
        heading=wording.heading(comparison).removeprefix(f"{manifest.name}: "),
        blocks=[(block.recommendation, wording.sentence(block)) for block in comparison.blocks],
        legend=wording.legend(comparison, preferred="Bold", tied="≈"),
        sections=sections(comparison, everything=everything),
        charts=charts(comparison, everything=everything),
        spec=yaml.safe_dump(
            manifest.spec, sort_keys=False, allow_unicode=True, default_flow_style=None
        ),
        versions=", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
        picture=_picture,
    )


def _picture(panel: Panel) -> str:
    """One picture a panel, so that they flow to fit the window."""
    return "data:image/svg+xml;base64," + base64.b64encode(draw([panel], "svg")).decode()
