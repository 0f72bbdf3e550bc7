"""The commands: parse, call the library, print. Each imports only what it needs."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from symsel import __version__
from symsel.core.errors import InputError
from symsel.report.formats import Format, Picture

if TYPE_CHECKING:
    from symsel.selection.comparison import Comparison

HOW_TO_GO_ON = {
    "local": "Stopped. Finished runs and checkpoints are kept; the same command goes on.",
    "slurm": "Stopped. Submitted jobs go on: the same command follows them, and scancel ends them.",
}

StudyFolder = Annotated[
    Path | None, Argument(metavar="[DIR]", help="A study.  [default: the last run under runs/]")
]
Form = Annotated[
    Format | None, Option("--format", help="[default: by the suffix of --output, else table]")
]
Output = Annotated[Path | None, Option(metavar="FILE", help="Write to a file.")]
By = Annotated[
    str | None,
    Option(
        metavar="SCORE",
        help="The score that recommends.  [default: error, or in a screen evidence]",
    ),
]
Force = Annotated[bool, Option("--force", help="Replace a file that symsel did not write.")]
Everything = Annotated[
    bool, Option("--all", help="Show the lesser scores too, and standard errors.")
]
SpecFile = Annotated[Path, Argument(help="A YAML spec; 'symsel init' prints one.", readable=False)]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The study folder.  [default: runs/<name>]")
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override the spec, as in training.epochs=5."),
]
Jobs = Annotated[
    int | None, Option(min=1, metavar="N", help="Runs at a time.  [default: one a core, or GPU]")
]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"symsel {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find out which symmetry your model should have.

    To begin: symsel init quick > spec.yaml && symsel run spec.yaml
    """
    # Tables hold arrows and Greek letters, which a legacy code page would refuse.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


@app.command()
def screen(
    spec: SpecFile,
    out: Out = None,
    overrides: Overrides = None,
    jobs: Jobs = None,
    form: Form = None,
    output: Output = None,
    by: By = None,
    everything: Everything = False,
    force: Force = False,
) -> None:
    """Rank the spec's variants and groups with no training."""
    from symsel.execution.study import progress_console
    from symsel.selection import screen as screening
    from symsel.selection.comparison import compare_study
    from symsel.spec.loading import load_spec
    from symsel.store import DEFAULT_ROOT, Study

    with _plain_failures(interrupted="Stopped. Finished draws are kept; the same command goes on."):
        loaded = load_spec(spec, overrides or ())
        study = Study(out or DEFAULT_ROOT / loaded.name)
        manifest, failures = screening.screen(loaded, study, progress_console(), jobs)
        _deliver(compare_study(study.screen, manifest, by=by), form, output, everything, force)
    if failures:
        raise typer.Exit(1)


@app.command()
def run(
    spec: SpecFile,
    out: Out = None,
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the spec and list its runs; change nothing.")
    ] = False,
    best: Annotated[
        int | None, Option(min=1, metavar="N", help="Screen first, and train the best N models.")
    ] = None,
    jobs: Jobs = None,
    device: Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    engine: Annotated[Literal["local", "slurm"], Option(help="Where runs are done.")] = "local",
    sbatch: Annotated[
        list[str] | None,
        Option("--slurm", metavar="KEY=VALUE", help="An sbatch option, throttle or a setup line."),
    ] = None,
    wait: Annotated[bool, Option(help="Follow Slurm jobs until they end.")] = True,
    checkpoint_every: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How much training a fault may cost.")
    ] = 60,
) -> None:
    """Train and score what the study lacks, then compare the models."""
    from symsel.execution.backlog import backlog
    from symsel.execution.plan import expand
    from symsel.execution.study import (
        Execution,
        briefing,
        complete,
        displacement,
        progress_console,
        summary,
    )
    from symsel.report.listings import list_runs
    from symsel.selection.comparison import compare_study
    from symsel.spec.loading import load_spec
    from symsel.spec.slurm import as_overrides
    from symsel.store import DEFAULT_ROOT, Study

    console = progress_console()
    with _plain_failures(interrupted=HOW_TO_GO_ON[engine]):
        if engine == "local" and (sbatch or not wait):
            raise InputError("--slurm and --no-wait are for --engine slurm; add that")
        plan = expand(load_spec(spec, [*(overrides or ()), *as_overrides(sbatch or ())]))
        study = Study(out or DEFAULT_ROOT / plan.spec.name)
        if dry_run:
            study.check_usable("run")
            missing = backlog(plan, study)
            print(f"{list_runs(plan, missing)}\n\n{study.folder}: {summary(plan, missing)}")
            print(*briefing(plan), sep="\n")
            if notice := displacement(plan, study):
                console.print(notice, style="yellow")
            if best:
                print(f"A screen would keep the best {best} of each target's models.")
            return
        if best:
            from symsel.selection.screen import keep_best

            plan = keep_best(plan, best, study, console, jobs)
        execution = Execution(engine, jobs, device, checkpoint_every, wait)
        manifest, failures = complete(plan, study, console, execution)
        if wait:
            _deliver(compare_study(study, manifest), None, None, everything=False, force=False)
    if failures:
        console.print(
            "Some steps failed, and the rest is kept; the same command tries those again.",
            style="red",
        )
        raise typer.Exit(1)


@app.command()
def report(
    folder: StudyFolder = None,
    form: Form = None,
    output: Output = None,
    by: By = None,
    everything: Everything = False,
    force: Force = False,
) -> None:
    """Print the comparison of a study."""
    from symsel.selection.comparison import compare_study
    from symsel.store import Study

    with _plain_failures():
        comparison = compare_study(Study.to_show(folder), by=by)
        _deliver(comparison, form, output, everything, force)


@app.command()
def compare(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Predictions as .npz or CSV, or a study.", readable=False),
    ],
    criteria: Annotated[
        list[str] | None,
        Option(
            "--criterion",
            metavar="NAME",
            help="Or 'conformal: {alpha: 0.05}'.  [default: all that the files allow]",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The study folder.")] = Path("runs/compare"),
    form: Form = None,
    output: Output = None,
    by: By = None,
    everything: Everything = False,
    force: Force = False,
    target: Annotated[
        str | None, Option(metavar="NAME", help="Which of a study's targets to take.")
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="For CSV files of whole numbers, which could be either."),
    ] = None,
) -> None:
    """Compare models that were trained elsewhere, from their predictions."""
    from symsel.selection.compare import score_predictions
    from symsel.selection.comparison import compare_study
    from symsel.selection.external_models import load_predictions
    from symsel.store import Study

    with _plain_failures():
        entrants = list(load_predictions(files, target=target, task=task))
        failures = score_predictions(entrants, Study(out), criteria=criteria or ())
        _deliver(compare_study(Study(out), by=by), form, output, everything, force)
    if failures:
        print(f"A criterion failed; its traceback is under {out}.", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
def figures(
    folder: StudyFolder = None,
    form: Annotated[Picture, Option("--format")] = Picture.PNG,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Where they go.  [default: figures/ in the study]")
    ] = None,
    everything: Everything = False,
    force: Force = False,
) -> None:
    """Draw the figures of a study, and print where they are."""
    from symsel.report.figures import save_figures
    from symsel.selection.comparison import compare_study
    from symsel.store import Study

    with _plain_failures():
        study = Study.to_show(folder)
        files = save_figures(
            compare_study(study), output or study.figures, form, everything=everything, force=force
        )
        print(*files, sep="\n")


@app.command()
def status(
    folder: StudyFolder = None,
    form: Annotated[Literal["table", "json"], Option("--format")] = "table",
) -> None:
    """Show each run as queued, running, done or failed, with the reason and its log."""
    from symsel.execution.status import statuses
    from symsel.report.listings import list_statuses, statuses_as_json
    from symsel.store import Study

    with _plain_failures():
        found = list(statuses(Study.to_show(folder)))
        print(statuses_as_json(found) if form == "json" else list_statuses(found))


@app.command()
def plugins() -> None:
    """List what is installed, from which package, with its options."""
    from symsel.report.listings import list_plugins

    print(list_plugins())


@app.command()
def init(
    name: Annotated[
        str | None,
        Argument(
            help="quick (the default), which-group, worth-it, qm9, qm9-rapidash, modelnet40, "
            "modelnet40-rotated, paper/qm9, paper/modelnet40 or paper/modelnet40-rotated."
        ),
    ] = None,
    source: Annotated[
        Path | None,
        Option("--from", metavar="PATH", help="Your own file, folder or glob.", readable=False),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="With --from: a CSV file of ids and targets.")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="NAME", help="With --from: the key to learn.")
    ] = None,
) -> None:
    """Print a ready spec to start from, or one that suits your own data."""
    with _plain_failures():
        if (source and name) or (not source and (labels or target)):
            raise InputError("give either the name of a ready spec, or --from and its options")
        if source:
            from symsel.spec.drafting import draft_spec

            print(draft_spec(source, labels=labels, target=target), end="")
        else:
            from symsel.spec.ready import ready_spec

            print(ready_spec(name or "quick"), end="")


def _deliver(
    comparison: "Comparison",
    form: Format | None,
    output: Path | None,
    everything: bool,
    force: bool,
) -> None:
    colour = output is None and _wants_colour()
    text = (form or Format.of_file(output)).render(comparison, everything=everything, colour=colour)
    if output:
        from symsel.report.exports import export

        export({output: text.encode()}, force=force)
    else:
        print(text, end="")


def _wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


@contextmanager
def _plain_failures(interrupted: str = "Stopped.") -> Iterator[None]:
    """One message and an exit status in place of a traceback."""
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly when a pager or `head` has seen enough.
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise typer.Exit(2) from error
    except KeyboardInterrupt as error:
        print(interrupted, file=sys.stderr)
        raise typer.Exit(130) from error
