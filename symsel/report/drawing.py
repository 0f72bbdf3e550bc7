"""Charts as pictures, through matplotlib's object interface, which needs no screen."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator

from symsel.core.prose import printable
from symsel.criteria.interface import Curve
from symsel.report.charts import Panel

# Okabe and Ito's colours, which colour-blind readers tell apart. Markers repeat what they say.
VARIANT_STYLES = {
    "invariant": ("#E69F00", "s"),
    "equivariant": ("#0072B2", "o"),
    "augment": ("#009E73", "^"),
    "plain": ("#CC79A7", "D"),
}
GROUP_STYLES = {"SO3": ("--", "none"), "O2": ("-.", "left"), "SO2": (":", "bottom")}
OTHER_COLOURS = ("#D55E00", "#000000", "#56B4E9", "#999999", "#882255")
OTHER_MARKERS = ("v", "P", "X", "<", ">", "h", "p")
PANEL_INCHES = (3.4, 2.8)
MOST_PANELS_IN_A_ROW = 3
MARKERS_ON_A_LINE = 8
SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "pdf.fonttype": 42,  # Journals refuse matplotlib's default, Type 3.
    "svg.hashsalt": "symsel",
    "text.usetex": False,
}


def draw(panels: Sequence[Panel], form: str, *, title: str = "") -> bytes:
    """The panels in a grid, as `png`, `svg` or `pdf`."""
    rows = math.ceil(len(panels) / MOST_PANELS_IN_A_ROW)
    across = math.ceil(len(panels) / rows)
    size = across * PANEL_INCHES[0], rows * PANEL_INCHES[1] + 0.45 + 0.3 * bool(title)
    with rc_context(SETTINGS):
        figure = Figure(size, layout="constrained")
        for place, panel in enumerate(panels, start=1):
            _panel(figure.add_subplot(rows, across, place), panel)
        if title:
            figure.suptitle(printable(title), parse_math=False, fontsize=10, fontweight="bold")
        if not panels[0].ranked:
            _legend(figure, panels, columns=2 * across)
        picture = io.BytesIO()
        # With no date in it, the same figure is the same file.
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(form)
        box = "tight" if title else None
        figure.savefig(picture, format=form, dpi=150, bbox_inches=box, metadata=undated)
    return picture.getvalue()


def style(model: str, models: Sequence[str] = ()) -> dict[str, Any]:
    """A variant looks the same in every study, and any other model in every figure of its own."""
    variant, _, group = model.partition("/")
    if variant in VARIANT_STYLES:
        colour, marker = VARIANT_STYLES[variant]
        line, fill = GROUP_STYLES.get(group, ("-", "full"))
        return {"color": colour, "marker": marker, "linestyle": line, "fillstyle": fill}
    place = [name for name in models if name.partition("/")[0] not in VARIANT_STYLES].index(model)
    colour, marker = (choices[place % len(choices)] for choices in (OTHER_COLOURS, OTHER_MARKERS))
    return {"color": colour, "marker": marker, "linestyle": "-", "fillstyle": "full"}


def _panel(axes: Axes, panel: Panel) -> None:
    axes.set_title(printable(panel.title), parse_math=False)
    axes.set_xlabel(printable(panel.x_label), parse_math=False)
    axes.set_ylabel(printable(panel.y_label), parse_math=False)
    axes.xaxis.set_major_locator(
        MaxNLocator(5, integer=panel.x_label == "epoch", steps=[1, 2, 5, 10])
    )
    for point in panel.points:
        axes.errorbar(
            point.x,
            point.y,
            point.y_error,
            point.x_error,
            elinewidth=1,
            markersize=7,
            **style(point.model, panel.models),
        )
    for model, curve in panel.lines:
        _line(axes, style(model, panel.models), curve)
    if panel.ranked:
        names = [printable(point.model) for point in panel.points]
        axes.set_yticks([point.y for point in panel.points], names, parse_math=False)
        axes.set_ylim(len(names) - 0.5, -0.5)
    if axes.get_xscale() == "log" and panel.x_label.endswith("examples"):
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    if any(curve.diagonal for _, curve in panel.lines):
        axes.axline((0, 0), (1, 1), color="#777777", linewidth=0.8, linestyle=":", zorder=1)


def _line(axes: Axes, look: dict[str, Any], curve: Curve) -> None:
    x, y = np.asarray(curve.x), np.asarray(curve.y)
    axes.plot(
        x, y, markevery=max(len(x) // MARKERS_ON_A_LINE, 1), markersize=4, linewidth=1.3, **look
    )
    if curve.log_x:
        axes.set_xscale("log")
    if curve.starred is not None and len(x):
        nearest = np.abs(x - curve.starred).argmin()
        axes.plot(
            x[nearest],
            y[nearest],
            "*",
            color=look["color"],
            markersize=14,
            mec="black",
            mew=0.6,
            zorder=3,
        )


def _legend(figure: Figure, panels: Sequence[Panel], *, columns: int) -> None:
    drawn = [point.model for panel in panels for point in panel.points]
    drawn += [model for panel in panels for model, _ in panel.lines]
    models = list(dict.fromkeys(drawn))
    handles = [Line2D([], [], **style(model, panels[0].models)) for model in models]
    names = list(map(printable, models))
    legend = figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
