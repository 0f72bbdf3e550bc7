"""Driving the real command, in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

COMMAND = [sys.executable, "-m", "symsel"]


def workers_of(process):
    """Its own children that do runs."""
    found = []
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children():
            with suppress(psutil.Error):
                found += [child] * ("popen_loky" in " ".join(child.cmdline()))
    return found


@dataclass
class Workspace:
    """A user's folder. Packages in its `site/` count as installed."""

    folder: Path

    @property
    def site(self):
        return self.folder / "site"

    @property
    def study(self):
        return self.folder / "runs" / "tiny"

    def start(self, *arguments, environment=None, **options):
        return subprocess.Popen(
            [*COMMAND, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.site)} | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )

    def symsel(self, *arguments, status=0, environment=None):
        process = self.start(*arguments, environment=environment)
        stdout, stderr = process.communicate(timeout=240)
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    def run(self, *overrides, status=0):
        flags = [word for override in overrides for word in ("--set", override)]
        return self.symsel("run", "spec.yaml", "--device", "cpu", *flags, status=status)

    def report(self, *arguments):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        text = self.symsel("report", "--format", "json", *arguments).stdout
        return json.loads(text, parse_constant=refuse)

    def status(self):
        return json.loads(self.symsel("status", "--format", "json").stdout)["runs"]

    def states(self):
        return {run["model"]: run["state"] for run in self.status()}

    def weights(self):
        """When each model was trained."""
        return {file: file.stat().st_mtime_ns for file in self.study.rglob("*.safetensors")}

    def install(self, source, group="criteria", **plugins):
        """Install `source` as the module `mine`, with the named classes as plugins."""
        metadata = self.site / "mine-1.2.dist-info"
        metadata.mkdir(parents=True, exist_ok=True)
        (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.2\n")
        entries = "".join(f"{name} = mine:{kind}\n" for name, kind in plugins.items())
        (metadata / "entry_points.txt").write_text(f"[symsel.{group}]\n{entries}")
        (self.site / "mine.py").write_text(
            f"from symsel import Criterion, CriterionError, Curve, Score\n{source}"
        )
