"""The commands: parse, call the library, print. Each imports only what it needs."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from symsel import __version__
from symsel.errors import InputError
from symsel.report.formats import Format, Picture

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
    from rich.console import Console

    from symsel.comparison.study import compare_study
    from symsel.report.listings import list_runs
    from symsel.runner.backlog import backlog
    from symsel.runner.study import complete, displacement, summary
    from symsel.spec.loading import load_spec
    from symsel.spec.plan import expand
    from symsel.store import DEFAULT_ROOT, Study

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with _plain_failures(interrupted="Stopped. Finished runs are kept; the same command goes on."):
        plan = expand(load_spec(spec, overrides or ()))
        study = Study(out or DEFAULT_ROOT / plan.spec.name)
        if dry_run:
            study.check_usable()
            missing = backlog(plan, study)
            print(f"{list_runs(plan, missing)}\n\n{study.folder}: {summary(plan, missing)}")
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
Everything = Annotated[
    bool, Option("--all", help="Show the lesser scores too, and standard errors.")
]


@app.command()
def report(
    folder: StudyFolder = None,
    form: Annotated[
        Format | None, Option("--format", help="[default: by the suffix of --output, else table]")
    ] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write to a file.")] = None,
    by: Annotated[
        str | None,
        Option(metavar="SCORE", help="The score that recommends.  [default: mae, or accuracy]"),
    ] = None,
    everything: Everything = False,
) -> None:
    """Print the comparison of a study."""
    from symsel.comparison.study import compare_study
    from symsel.store import Study

    with _plain_failures():
        comparison = compare_study(Study(folder) if folder else Study.latest(), by=by)
        colour = output is None and _wants_colour()
        text = (form or Format.of_file(output)).render(
            comparison, everything=everything, colour=colour
        )
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_text(text, encoding="utf-8")
        else:
            print(text, end="")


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
        str,
        Argument(
            help="quick, qm9, qm9-rapidash, modelnet40, modelnet40-rotated, paper/qm9, "
            "paper/modelnet40 or paper/modelnet40-rotated."
        ),
    ] = "quick",
) -> None:
    """Print a ready spec to start from."""
    from symsel.spec.ready import ready_spec

    with _plain_failures():
        print(ready_spec(name), end="")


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
