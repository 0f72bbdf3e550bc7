import csv
import io
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

from symsel import Curve, Score
from symsel.core.prose import shared_format
from symsel.report.charts import charts
from symsel.report.drawing import style
from symsel.report.formats import Format
from symsel.selection.comparison import compare_study
from symsel.store import Study

AWKWARD = "=a|<b>_x_ *y* `z` &amp;"
CURVE = Curve([1, 2], [3, 4], x_label="$\\oops$", y_label="<i>")


@pytest.fixture
def study(done):
    """The tiny study, with one criterion's scores replaced by many awkward ones."""
    study = Study(done.study)
    manifest = study.manifest()
    for place, run in enumerate(manifest.runs):
        scores = [
            Score(AWKWARD, place, better="higher", split="val", note="\x1b[2J"),
            Score("level", 1.0, better="lower", split="val"),
            Score("[50% $x^{$]", place, better="lower", split="val", curve=CURVE),
            *(Score(f"extra_{n}", -1e7 * n, better=None, split="test") for n in range(12)),
        ]
        [scoring] = manifest.scorings(run.target, manifest.score_keys["conformal"])
        study.run(run.id).save_scores(scoring.key, scores)
    return study


@pytest.mark.parametrize("everything", [False, True])
def test_the_terminal_table_fits_100_columns_and_loses_none(study, everything):
    text = Format.TABLE.render(compare_study(study), everything=everything)
    assert max(map(len, text.splitlines())) <= 100
    assert all(f"extra_{n}" in text for n in range(12))
    assert ("rmse" in text) == everything
    assert re.search(r"^invariant .*\*1\.00", text, re.MULTILINE)
    assert re.search(r"^equivariant .*~1\.00", text, re.MULTILINE)
    assert "\x1b" not in text


def test_colour_changes_nothing_but_colour(study):
    plain, coloured = (Format.TABLE.render(compare_study(study), colour=c) for c in (False, True))
    assert coloured != plain
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == plain


def test_names_stay_text_in_markdown(study):
    html = (
        MarkdownIt("commonmark")
        .enable("table")
        .render(Format.MARKDOWN.render(compare_study(study)))
    )
    assert "val =a|&lt;b&gt;_x_ *y* `z` &amp;amp;↑</th>" in html
    assert "<strong>1.00</strong>" in html


def test_csv_holds_the_json_scores_and_no_formula(study):
    comparison = compare_study(study)
    rows = list(csv.DictReader(io.StringIO(Format.CSV.render(comparison))))
    scores = json.loads(Format.JSON.render(comparison))["scores"]
    assert [float(row["value"]) for row in rows] == [score["value"] for score in scores]
    assert f"'{AWKWARD}" in {row["score"] for row in rows}
    assert AWKWARD in {score["score"] for score in scores}


def test_a_score_is_stored_whole(tmp_path):
    curve = Curve([1, 10], [3.0, 4.0], x_label="x", y_label="y", log_x=True)
    folder = Study(tmp_path).run("a")
    folder.save_scores(
        "k",
        [
            Score.mean("m", [1, 2], better="lower", split="val", unit="Å", curve=curve),
            Score("r", np.inf, better=None, split="test", note="n", replicates=[5, 6, 7]),
        ],
    )
    mean, other = folder.scores("k")
    assert (mean.value, mean.unit, mean.terms.tolist(), mean.replicates) == (1.5, "Å", [1, 2], None)
    assert (mean.curve.x.tolist(), mean.curve.y.tolist(), mean.curve.log_x) == (
        [1, 10],
        [3, 4],
        True,
    )
    assert (other.value, other.note, other.replicates.tolist()) == (np.inf, "n", [5, 6, 7])


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.1234, 1.5], ["0.123", "1.500"]),
        ([-101084.2, -99.0], ["-101,084", "-99"]),
        ([2e-9, 3e-8], ["2.00e-09", "3.00e-08"]),
    ],
)
def test_a_column_shares_its_digits(values, texts):
    assert [format(value, shared_format(values)) for value in values] == texts


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_is_self_contained_leads_with_advice_and_keeps_names_as_text(study):
    comparison = compare_study(study)
    page = Page(Format.HTML.render(comparison))
    assert f"{AWKWARD}↑" in page.texts
    assert not page.tags & {"b", "i", "script"}
    assert all(address.startswith("data:") for address in page.addresses)
    assert len(page.addresses) == 1 + sum(len(chart.panels) for chart in charts(comparison))
    order = [page.texts.index(heading) for heading in ("Recommendation", "Scores", "Figures")]
    assert order == sorted(order)


def test_a_plugins_score_and_curve_are_charted_under_safe_names(study):
    by_name = {chart.name: chart for chart in charts(compare_study(study))}
    assert set(by_name) == {
        "errors",
        "scores-against-error",
        "curve-test-nll",
        "curve-val-50-x",
        "learning-curves",
    }
    [panel] = (p for p in by_name["scores-against-error"].panels if AWKWARD in p.y_label)
    assert [(point.model, point.y) for point in panel.points] == [
        ("invariant", 0),
        ("equivariant", 1),
    ]


def test_no_two_models_look_alike():
    names = ["invariant", "equivariant/O3", "equivariant/SO3", "augment/O3", "augment/SO3", "plain"]
    assert len({(style(name)["marker"], style(name)["fillstyle"]) for name in names}) == len(names)


def test_names_stay_text_in_latex(study):
    text = Format.LATEX.render(compare_study(study))
    assert r"=a\textbar{}\textless{}b\textgreater{}\_x\_ {*}y{*}" in text
    assert r"{[}50\% \$x\textasciicircum{}\{\$]" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_within_the_page(study, tmp_path):
    tables = Format.LATEX.render(compare_study(study))
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    source = preamble + tables + r"\end{document}"
    (tmp_path / "report.tex").write_text(source, encoding="utf-8")
    result = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "report"], cwd=tmp_path, capture_output=True
    )
    assert result.returncode == 0, result.stdout
    assert b"Overfull" not in result.stdout


@pytest.mark.parametrize("form", Format)
def test_every_format_says_how_each_score_agrees_with_test_error(study, form):
    assert re.search("rank.agreement", form.render(compare_study(study)))
