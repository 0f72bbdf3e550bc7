"""`python -m study`: run what is missing, write the CSV files, and print the tables."""

from pathlib import Path
from typing import Annotated

import pandas
import typer

from study.naming import namings
from study.summary import summarise
from study.tasks import carry_out

HERE = Path(__file__).parent


def main(
    out: Annotated[Path, typer.Option(help="Where the runs are kept.")] = Path("runs/study"),
    results: Annotated[Path, typer.Option(help="Where the CSV files go.")] = HERE / "results",
    held_out: Annotated[
        bool, typer.Option(help="Leave these out while tuning a criterion.")
    ] = True,
) -> None:
    """Measure how well each installed criterion picks the model with the lowest test error."""
    sets = ["tuning", *["held-out"] * held_out]
    done = [carry_out(file, out) for part in sets for file in sorted((HERE / part).glob("*.yaml"))]
    tables = {
        "trainings": [row for each in done for row in each.trainings],
        "audits": [row for each in done for row in each.audits],
        "namings": list(namings(out, sets)),
    }
    results.mkdir(parents=True, exist_ok=True)
    for name, rows in tables.items():
        pandas.DataFrame(rows).to_csv(results / f"{name}.csv", index=False, float_format="%.4g")
    print(*summarise(results), sep="\n\n")


if __name__ == "__main__":
    typer.run(main)
