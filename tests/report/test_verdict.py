"""What a report says of ties, cost, named test sets and vectors, from studies written by hand."""

import csv
import io
import json
from datetime import UTC, datetime

import numpy as np
import pytest

from symsel import Field, Outcome, Split
from symsel.criteria.error import Error
from symsel.criteria.scoring import apply
from symsel.criteria.trivial import TrivialError
from symsel.report.charts import charts
from symsel.report.figures import save_figures
from symsel.report.formats import Format
from symsel.selection.comparison import compare_study
from symsel.store import REFERENCE, Study
from symsel.store.records import Manifest, RunEntry, Scoring

KEY = "0" * 16
LABELS = np.random.default_rng(0).normal(size=(200, 3))
WOBBLE = np.resize([0.01, -0.01], (200, 1))


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Each model has its errors and its seconds. A test set has a power of the errors."""

    def compare(models, labels=LABELS[:, :1], target=None, test_sets=None):
        study, target, runs = Study(tmp_path_factory.mktemp("study")), target or Field("y"), []
        digests = {name: f"{place:016}" for place, name in enumerate(test_sets or ())}
        for place, (model, (errors, seconds)) in enumerate(models.items()):
            identity, errors = f"{place:016}", errors + 0 * labels
            run = {"id": identity, "target": "y", "model": model, "seed": 0, "parameters": None}
            runs.append(RunEntry(**run, seconds=seconds))
            split = Split(ids=np.arange(len(labels)), targets=labels, outputs=labels + errors)
            outcome = Outcome(None, split, split, target=target)
            study.run(identity).save_outcome(outcome)
            for name, power in (test_sets or {"": 1}).items():
                tested = outcome.changed(test=split.changed(outputs=labels + errors**power))
                for key, criterion in ((KEY, Error()), (REFERENCE, TrivialError())):
                    scoring = Scoring("", key, name, digests.get(name, ""))
                    study.run(identity).save_scores(scoring.key, apply(criterion, tested))
        empty = {"name": "n", "summary": "", "notes": [], "spec": {}, "versions": {}}
        manifest = Manifest(
            command="compare",
            started=datetime.now(UTC),
            targets=[target],
            trivial_predictors={"y": "median"},
            score_keys={"error": KEY},
            runs=runs,
            test_sets={"y": digests} if digests else {},
            **empty,
        )
        return compare_study(study, manifest)

    return compare


def report(comparison):
    return json.loads(Format.JSON.render(comparison))


def advice(comparison):
    [found] = report(comparison)["recommended"]
    return found["model"], found["note"].partition(" (provisional")[0]


def test_when_all_tie_the_cheapest_is_named(compared):
    assert advice(compared({"slow": (0.1, 9), "quick": (0.1002 + WOBBLE, 2)})) == (
        "quick",
        "The models tie for y: validation mae (0.100) cannot tell them apart. "
        "The cheapest is quick, at 2.0 s against 9.0 s for slow",
    )


def test_a_tie_of_unknown_costs_keeps_the_leader(compared):
    model, said = advice(compared({"a": (0.1002 + WOBBLE, 1), "b": (0.1, None)}))
    assert (model, said.rpartition(". ")[2]) == ("b", "Which is cheapest is not known, and b leads")


def test_a_partial_tie_keeps_the_leader_and_names_the_cheaper(compared):
    models = {"slow": (0.1, 9), "quick": (0.1002 + WOBBLE, 2), "poor": (0.5, 1)}
    assert advice(compared(models)) == (
        "slow",
        "Use slow for y: it has the best validation mae, 0.100, but quick is tied with it and "
        "cheaper, at 2.0 s against 9.0 s",
    )


def test_a_tied_model_that_learnt_nothing_is_not_chosen_for_its_cost(compared):
    wild = 500 * (np.arange(200)[:, None] == 0)
    assert advice(compared({"sound": (0.1, 9), "wild": (wild, 1)}))[0] == "sound"


def test_a_constant_vector_is_not_learning(compared):
    models = {"constant": (-LABELS, 1)}
    assert advice(compared(models, LABELS + 5, Field("y", type="vector")))[0] is None


def test_a_vector_is_judged_by_distance_and_not_by_components(compared):
    models = {"along an axis": (np.array([0.2, 0, 0]), 1), "diagonal": (0.1, 1)}
    comparison = compared(models, LABELS, Field("y", "D", type="vector"))
    assert advice(comparison)[0] == "diagonal"
    assert "y (D), vector for each structure" in Format.TABLE.render(comparison)


@pytest.fixture(scope="module")
def two_test_sets(compared):
    return compared({"a": (0.1, 1), "b": (0.2, 1)}, test_sets={"300K": 1, "hot_50%": -1})


def test_each_test_set_has_its_rows(two_test_sets):
    rows = csv.DictReader(io.StringIO(Format.CSV.render(two_test_sets)))
    for found in (list(rows), report(two_test_sets)["scores"]):
        errors = [row for row in found if (row["model"], row["score"]) == ("a", "mae")]
        values = {(row["split"], row["test_set"] or ""): float(row["value"]) for row in errors}
        expected = {("val", ""): 0.1, ("test", "300K"): 0.1, ("test", "hot_50%"): 10}
        assert values == pytest.approx(expected)


def test_each_test_set_audits_the_scores(two_test_sets):
    rows = [r for r in report(two_test_sets)["agreement"] if r["score"] == "mae"]
    found = {row["agreement_test_set"]: row["rank_agreement"] for row in rows}
    assert found == {"300K": 1, "hot_50%": -1}


@pytest.mark.parametrize("form", ["table", "markdown", "latex", "html"])
def test_every_table_names_the_test_sets(two_test_sets, form):
    name = r"test hot\_50\%" if form == "latex" else "test hot_50%"
    assert name in Format(form).render(two_test_sets)


def test_errors_alone_are_drawn(two_test_sets, tmp_path):
    [chart] = charts(two_test_sets)
    assert [panel.points[1].x for panel in chart.panels] == pytest.approx([0.2, 0.2, 5])
    assert save_figures(two_test_sets, tmp_path, "svg") == [tmp_path / "errors.svg"]


def test_equal_scores_have_no_rank_agreement(compared):
    rows = report(compared({"a": (0.1, 1), "b": (0.1, 1)}))["agreement"]
    assert {row["rank_agreement"] for row in rows} == {None}


@pytest.mark.parametrize(("device", "cost"), [("cpu", 7), ("cuda:0", 50)])
def test_cost_is_processor_time_except_on_a_gpu(done, monkeypatch, device, cost):
    study = Study(done.study)
    folder = study.run(study.manifest().runs[0].id)
    record = folder.training().model_copy(
        update={"seconds": 50, "cpu_seconds": 7, "device": device}
    )
    monkeypatch.setattr(type(folder), "training", lambda _: record)
    comparison = compare_study(study)
    assert {row["cost_seconds"] for row in report(comparison)["models"]} == {cost}
    assert ("50 s" in Format.TABLE.render(comparison)) == (device != "cpu")
