import importlib
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

from symsel.testing import check_family

ROOT = Path(__file__).parents[1]
CRPS, MOMENTS = (ROOT / "plugins" / name for name in ("symsel-crps", "symsel-moments"))

UNRULY = """
import os, sys
print("noise on import")
class Raises(Criterion):
    def score(self, outcome):
        print("noise while scoring")
        return 1 / 0
class Exits(Criterion):
    def score(self, outcome):
        sys.exit(0)
class Dies(Criterion):
    def score(self, outcome):
        os._exit(9)
class Bare(Criterion):
    def score(self, outcome):
        yield 0.5
"""

FIXED = """
class Fixed(Criterion):
    def score(self, outcome):
        yield Score("x", {}, better=None, split="val")
"""

CARELESS = """
import time
kept = []
class Hoards(Criterion):
    def score(self, outcome):
        kept.append(b"x" * 400_000_000)
        time.sleep(1.1)  # loky looks at a worker's memory once a second.
        yield Score("hoard", 0, better=None, split="val")
class Meddles(Criterion):
    def score(self, outcome):
        import torch
        torch.set_grad_enabled(False)
        torch.set_default_dtype(torch.float64)
        outcome.structures("train").positions[:] = 0
        yield Score("mess", 0, better=None, split="val")
"""

ON_DEMAND = """
import numpy as np
class Probe(Criterion):
    def score(self, outcome):
        structures = outcome.structures("val")
        rotations = outcome.group.sample(len(structures), np.random.default_rng(0))
        rotated = structures.transformed(rotations)
        for name, model in (("trained", outcome.model()), ("fresh", outcome.fresh_model(1))):
            gap = np.abs(model.predict(rotated) - outcome.val.outputs).max()
            yield Score(name, gap, better=None, split="val")
"""


def pip_install(package, site):
    flags = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *flags, package], check=True)


def values(report, score):
    return [row["value"] for row in report["scores"] if row["score"] == score]


def test_the_crps_package_installs_and_gets_its_column_with_no_training(done):
    pip_install(CRPS, done.site)
    assert "crps (symsel-crps 0.1.0)" in done.symsel("plugins").stdout
    weights = done.weights()
    assert "crps↓" in done.run("criteria.crps.noise=gaussian").stdout
    assert "test crps↓" in done.symsel("report", "--format", "markdown").stdout
    assert done.report("--by", "crps")["recommended"][0]["by"] == "crps"
    assert done.weights() == weights


def test_the_example_family_keeps_the_contract_and_runs(fresh, monkeypatch):
    monkeypatch.syspath_prepend(MOMENTS)
    check_family(importlib.import_module("symsel_moments").Moments(family="moments", width=8))
    guide = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    assert all(file.read_text("utf-8") in guide for file in MOMENTS.glob("*/*.py"))
    pip_install(MOMENTS, fresh.site)
    fresh.run("model={family: moments}", "criteria=laplace")
    assert len(values(fresh.report(), "log_marglik")) == 2


def test_the_tutorials_plugin_works_as_printed(done):
    tutorial = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    package = done.folder / "symsel-tail"
    package.mkdir()
    for language, name in (("python", "symsel_tail.py"), ("toml", "pyproject.toml")):
        (package / name).write_text(re.search(f"```{language}\n(.*?)```", tutorial, re.DOTALL)[1])
    pip_install(package, done.site)
    assert "tail_error↓" in done.run("criteria.tail.quantile=0.99").stdout


@pytest.mark.parametrize("form", ["gaussian_crps", "empirical_crps"])
def test_crps_is_its_defining_integral(form):
    crps = runpy.run_path(str(CRPS / "symsel_crps.py"))[form]
    noise, residuals = np.random.default_rng(0).normal(size=25), np.array([-4, 0.3, 1.0])
    gaussian = stats.norm(0, np.sqrt(np.mean(noise**2))).cdf
    cdf = gaussian if form == "gaussian_crps" else stats.ecdf(noise).cdf.evaluate
    grid = np.linspace(-12, 12, 400_001)
    integrals = [integrate.trapezoid((cdf(grid) - (grid >= y)) ** 2, grid) for y in residuals]
    assert crps(residuals, noise) == pytest.approx(integrals, abs=1e-4)


def test_broken_criteria_are_named_and_cost_no_training(fresh):
    fresh.install(UNRULY, raises="Raises", exits="Exits", dies="Dies", bare="Bare")
    result = fresh.run("criteria=[raises, exits, dies, bare, laplace]", status=1)
    assert "noise" not in result.stdout
    for name, reason in {
        "raises": "ZeroDivisionError",
        "exits": "SystemExit",
        "dies": "its process died",
        "bare": "it gave a float, not a Score",
    }.items():
        assert re.search(f"criterion '{name}' failed on mu \\w+: {reason}", result.stderr)
        assert f"criterion '{name}' failed" in result.stdout
    assert len(values(fresh.report(), "log_marglik")) == 2
    assert "2 already done" in fresh.run("criteria=laplace").stderr


def test_a_plugin_that_cannot_be_imported_stops_only_specs_that_ask_for_it(done):
    done.install("import absent_module", faulty="Faulty")
    message = "criterion 'faulty' from mine 1.2 is broken (ModuleNotFoundError"
    assert message in done.symsel("plugins").stdout
    assert message in done.run("criteria=faulty", status=2).stderr
    assert "2 already done" in done.run().stderr


def test_an_edited_plugin_is_run_again_and_its_scores_outlive_it(done):
    for value in (1, 22):
        done.install(FIXED.format(value), fixed="Fixed")
        done.run("criteria=fixed")
        assert values(done.report(), "x") == [value, value]
    (done.site / "mine.py").unlink()
    assert values(done.report(), "x") == [22, 22]


def test_a_criterion_can_ask_for_the_structures_the_group_and_the_models(done):
    done.install(ON_DEMAND, probe="Probe")
    done.run("criteria=probe")
    report = done.report()
    assert max(values(report, "trained")) < 1e-5
    assert min(values(report, "fresh")) > 1e-2


def test_a_careless_criterion_does_not_reach_the_trainings_after_it(first_run, fresh):
    fresh.install(CARELESS, hoards="Hoards", meddles="Meddles")
    overrides = ["--set", "criteria=[hoards, meddles]"]
    fresh.symsel("run", "spec.yaml", "--jobs", "1", "--device", "cpu", *overrides)
    assert values(fresh.report(), "mae") == pytest.approx(
        values(first_run[0].report(), "mae"), rel=1e-2
    )


DECLINING = """
from symsel import NotApplicable

class Declines(Criterion):
    def score(self, outcome):
        raise NotApplicable("it is for classes")
"""


def test_a_criterion_that_does_not_apply_gives_one_note_and_no_failure(done):
    done.install(DECLINING, declines="Declines")
    printed = done.run("criteria=[declines]", status=0).stdout
    lines = [line for line in printed.splitlines() if "declines" in line or "applicable" in line]
    assert lines == ["Note: criterion 'declines' does not apply to 'mu': it is for classes."]
