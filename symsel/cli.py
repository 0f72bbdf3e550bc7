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
from symsel.errors import InputError
from symsel.report.formats import Format, Picture

if TYPE_CHECKING:
    from symsel.comparison.study import Comparison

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
def run(
    spec: Annotated[Path, Argument(help="A YAML spec; 'symsel init' prints one.", readable=False)],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The study folder.  [default: runs/<name>]")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override the spec, as in training.epochs=5."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the spec and list its runs; change nothing.")
    ] = False,
    jobs: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Runs at a time.  [default: one a core, or GPU]"),
    ] = None,
    device: Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Train and score what the study lacks, then compare the models."""
    from symsel.comparison.study import compare_study
    from symsel.report.listings import list_runs
    from symsel.runner.backlog import backlog
    from symsel.runner.study import briefing, complete, displacement, progress_console, summary
    from symsel.spec.loading import load_spec
    from symsel.spec.plan import expand
    from symsel.store import DEFAULT_ROOT, Study

    console = progress_console()
    with _plain_failures(interrupted="Stopped. Finished runs are kept; the same command goes on."):
        plan = expand(load_spec(spec, overrides or ()))
        study = Study(out or DEFAULT_ROOT / plan.spec.name)
        if dry_run:
            study.check_usable("run")
            missing = backlog(plan, study)
            print(f"{list_runs(plan, missing)}\n\n{study.folder}: {summary(plan, missing)}")
            print(*briefing(plan), sep="\n")
            if notice := displacement(plan, study):
                console.print(notice, style="yellow")
            return
        failures = complete(plan, study, console, jobs=jobs, device=device)
        print(Format.TABLE.render(compare_study(study), colour=_wants_colour()), end="")
    if failures:
        console.print(
            "Some steps failed, and the rest is kept; the same command tries those again.",
            style="red",
        )
        raise typer.Exit(1)


StudyFolder = Annotated[
    Path | None, Argument(metavar="[DIR]", help="A study.  [default: the last run under runs/]")
]
Form = Annotated[
    Format | None, Option("--format", help="[default: by the suffix of --output, else table]")
]
Output = Annotated[Path | None, Option(metavar="FILE", help="Write to a file.")]
By = Annotated[
    str | None,
    Option(metavar="SCORE", help="The score that recommends.  [default: mae, or accuracy]"),
]
Everything = Annotated[
    bool, Option("--all", help="Show the lesser scores too, and standard errors.")
]


@app.command()
def report(
    folder: StudyFolder = None,
    form: Form = None,
    output: Output = None,
    by: By = None,
    everything: Everything = False,
) -> None:
    """Print the comparison of a study."""
    from symsel.comparison.study import compare_study
    from symsel.store import Study

    with _plain_failures():
        comparison = compare_study(Study(folder) if folder else Study.latest(), by=by)
        _deliver(comparison, form, output, everything)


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
    target: Annotated[
        str | None, Option(metavar="NAME", help="Which of a study's targets to take.")
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="For CSV files of whole numbers, which could be either."),
    ] = None,
) -> None:
    """Compare models that were trained elsewhere, from their predictions."""
    from symsel.comparison.study import compare_study
    from symsel.outside.loading import load_entrants
    from symsel.outside.study import score_entrants
    from symsel.store import Study

    with _plain_failures():
        if output and output.exists() and any(f.exists() and output.samefile(f) for f in files):
            raise InputError(f"--output {output} is one of the files to compare; name another")
        entrants = list(load_entrants(files, target=target, task=task))
        failures = score_entrants(entrants, Study(out), criteria=criteria or ())
        _deliver(compare_study(Study(out), by=by), form, output, everything)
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
) -> None:
    """Draw the figures of a study, and print where they are."""
    from symsel.comparison.study import compare_study
    from symsel.report.figures import save_figures
    from symsel.store import Study

    with _plain_failures():
        study = Study(folder) if folder else Study.latest()
        files = save_figures(
            compare_study(study), output or study.figures, form, everything=everything
        )
        print(*files, sep="\n")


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
            help="quick (the default), qm9, qm9-rapidash, modelnet40, modelnet40-rotated, "
            "paper/qm9, paper/modelnet40 or paper/modelnet40-rotated."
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
            from symsel.spec.tailoring import tailored_spec

            print(tailored_spec(source, labels=labels, target=target), end="")
        else:
            from symsel.spec.ready import ready_spec

            print(ready_spec(name or "quick"), end="")


def _deliver(
    comparison: "Comparison", form: Format | None, output: Path | None, everything: bool
) -> None:
    colour = output is None and _wants_colour()
    text = (form or Format.of_file(output)).render(comparison, everything=everything, colour=colour)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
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
