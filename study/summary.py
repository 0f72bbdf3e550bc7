"""The study's tables, from its CSV files."""

from collections.abc import Iterator
from pathlib import Path

import pandas
from scipy.stats import binomtest
from tabulate import tabulate

HEADINGS = ["chosen by", "best", "best or tied", "pairs", "clear pairs", "mean regret", "cost"]


def summarise(folder: Path) -> Iterator[str]:
    for part, audits in pandas.read_csv(folder / "audits.csv").groupby("set"):
        rows = [_row(method, each) for method, each in audits.groupby("method", sort=False)]
        yield f"{part}: {audits.task.nunique()} tasks"
        yield tabulate(rows, HEADINGS, "github", disable_numparse=True)
        screens = audits[audits.method == "screen"]
        two, three = ((screens.place_of_best <= count).sum() for count in (2, 3))
        yield (
            f"The best model is among a screen's first two in {two}, its first three in {three}, "
            f"and those that it cannot tell apart in {screens.best_kept.sum()}."
        )
    namings = pandas.read_csv(folder / "namings.csv")
    right = (namings.group == namings.named).groupby([namings.generator, namings.group], sort=False)
    yield f"Seeds, of {namings.seed.nunique()}, in which a screen names the true group"
    yield tabulate(right.sum().unstack(sort=False), "keys", "github")


def _row(method: str, audits: pandas.DataFrame) -> list[str]:
    def share(name: str) -> str:
        total = audits[name].sum()
        return f"{audits[f'{name}_right'].sum() / total:.0%}" if total else ""

    return [
        method,
        _with_interval(audits.picked == audits.best),
        _with_interval(audits.tied),
        share("pairs"),
        share("clear_pairs"),
        f"{audits.regret.mean():.1%}",
        f"{audits.cost.mean():.2f}"
        + (f" ({audits.cost_alone.mean():.2f} alone)" if audits.cost_alone.any() else ""),
    ]


def _with_interval(hits: pandas.Series) -> str:
    interval = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.sum()}/{len(hits)} ({100 * interval.low:.0f}–{interval.high:.0%})"
