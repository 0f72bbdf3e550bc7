from tests.test_plugins import ROOT, pip_install


def test_an_installed_wheel_has_its_specs_and_its_page(fresh):
    pip_install(ROOT, fresh.site)
    (fresh.folder / "spec.yaml").write_text(fresh.symsel("init", "quick").stdout)
    shipped = {file.relative_to(fresh.site / "symsel") for file in fresh.site.rglob("*.yaml")}
    assert shipped == {file.relative_to(ROOT) for file in (ROOT / "specs").rglob("*.yaml")}
    fresh.run("dataset.split={train: 64, val: 32, test: 32}", "training.epochs=1")
    assert "<h1>quick</h1>" in fresh.symsel("report", "--format", "html").stdout
