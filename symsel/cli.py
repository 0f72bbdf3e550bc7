"""The commands: parse, call the API, print. The API imports each part when it is first used."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import symsel
from symsel.core.errors import InputError
from symsel.report.formats import Format, Picture

if TYPE_CHECKING:
    from symsel.api.result import Result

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
Engine = Annotated[Literal["local", "slurm"], Option(help="Where the work is done.")]
Sbatch = Annotated[
    list[str] | None,
    Option("--slurm", metavar="KEY=VALUE", help="An sbatch option, throttle or a setup line."),
]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"symsel {symsel.__version__}")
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
    engine: Engine = "local",
    sbatch: Sbatch = None,
    form: Form = None,
    output: Output = None,
    by: By = None,
    everything: Everything = False,
    force: Force = False,
) -> None:
    """Rank the spec's models with no training."""
    with _plain_failures(interrupted=HOW_TO_GO_ON[engine]):
        changes = _changes(overrides, engine, sbatch)
        result = symsel.screen(spec, out=out, set=changes, jobs=jobs, engine=engine, by=by)
        _deliver(result, form, output, everything, force)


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
    engine: Engine = "local",
    sbatch: Sbatch = None,
    wait: Annotated[bool, Option(help="Follow Slurm jobs until they end.")] = True,
    checkpoint_every: Annotated[
        float, Option(min=0, metavar="SECONDS", help="How much training a crash may cost.")
    ] = 60,
) -> None:
    """Train and score what the study lacks, then compare the models."""
    with _plain_failures(interrupted=HOW_TO_GO_ON[engine]):
        changes = _changes(overrides, engine, sbatch, wait=wait)
        if dry_run:
            print(symsel.dry_run(spec, out=out, set=changes))
            if best:
                print(f"A screen would keep the best {best} of each target's models.")
            return
        result = symsel.run(
            spec,
            out=out,
            set=changes,
            best=best,
            jobs=jobs,
            device=device,
            engine=engine,
            wait=wait,
            checkpoint_every=checkpoint_every,
        )
        if wait:
            _deliver(result, None, None, everything=False, force=False)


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
    with _plain_failures():
        _deliver(symsel.open_study(folder, by=by), form, output, everything, force)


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
    test_set: Annotated[
        str | None, Option(metavar="NAME", help="Which of a study's test sets to take.")
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="For CSV files of whole numbers, which could be either."),
    ] = None,
    kind: Annotated[
        Literal["scalar", "class", "vector", "pseudovector", "position", "tensor"] | None,
        Option("--type", help="Of the target, for files that do not say it."),
    ] = None,
    irreps: Annotated[
        str | None, Option(metavar="TEXT", help="In place of a type, such as '2x0e + 1o'.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="ROLE=NAME",
            help="A CSV heading, or none, for id, split, target, prediction, group or point.",
        ),
    ] = None,
) -> None:
    """Compare models that were trained elsewhere, from their predictions."""
    with _plain_failures():
        result = symsel.compare(
            *files,
            criteria=criteria or (),
            by=by,
            target=target,
            task=task,
            type=kind,
            irreps=irreps,
            columns=dict(each.partition("=")[::2] for each in columns or ()),
            test_set=test_set,
            out=out,
        )
        _deliver(result, form, output, everything, force)


@app.command()
def predict(
    study: Annotated[Path, Argument(help="A study's folder.", readable=False)],
    file: Annotated[Path, Argument(help="A file, folder or glob of structures.", readable=False)],
    model: Annotated[
        str | None, Option(metavar="NAME", help="[default: the recommended one]")
    ] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="[default: all of them]")] = None,
    module: Annotated[
        str | None,
        Option(metavar="FILE.py:CLASS", help="Where your own module is, if it has moved."),
    ] = None,
    form: Annotated[
        Literal["xyz", "csv"] | None,
        Option("--format", help="[default: by the suffix of --output, else xyz]"),
    ] = None,
    output: Output = None,
    force: Force = False,
) -> None:
    """Write a study's predictions beside the structures, as extended XYZ or CSV."""
    from symsel.api.predicting import as_text
    from symsel.core.prose import printable

    with _plain_failures():
        suffix = output.suffix.lower() if output else ""
        if not form and suffix not in ("", ".xyz", ".extxyz", ".csv"):
            raise InputError(f"{output}: predictions are written as .xyz, .extxyz or .csv")
        predicted = symsel.predict(study, file, model=model, target=target, module=module)
        _write(as_text(predicted, form or ("csv" if suffix == ".csv" else "xyz")), output, force)
        print(*map(printable, predicted.notes), sep="\n", file=sys.stderr)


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
    with _plain_failures():
        result = symsel.open_study(folder)
        print(*result.save_figures(output, form, everything=everything, force=force), sep="\n")


@app.command()
def status(
    folder: StudyFolder = None,
    form: Annotated[Literal["table", "json"], Option("--format")] = "table",
) -> None:
    """Show each run as queued, running, done or failed, with the reason and its log."""
    from symsel.report.listings import list_statuses, statuses_as_json

    with _plain_failures():
        found = symsel.status(folder)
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
        Argument(help="quick (the default), qm9, nbody, segmentation or another ready spec."),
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


def _changes(
    overrides: list[str] | None, engine: str, sbatch: list[str] | None, *, wait: bool = True
) -> list[str]:
    from symsel.spec.loading import slurm_overrides

    if engine == "local" and (sbatch or not wait):
        raise InputError("--slurm and --no-wait are for --engine slurm; add that")
    return [*(overrides or ()), *slurm_overrides(sbatch or ())]


def _deliver(
    result: "Result", form: Format | None, output: Path | None, everything: bool, force: bool
) -> None:
    colour = output is None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    text = result.report(form or Format.of_file(output), everything=everything, colour=colour)
    _write(text, output, force)
    if result.failures:
        again = "the same command tries those again, and 'symsel status' names their logs"
        print(f"Some steps failed, and the rest is kept; {again}.", file=sys.stderr)
        raise typer.Exit(1)


def _write(text: str, output: Path | None, force: bool) -> None:
    if output:
        from symsel.report.exports import export

        export({output: text.encode()}, force=force)
    else:
        print(text, end="")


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
