"""`eout fit` and `eout demo`."""

import shlex
import time as clock
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from eout.cli.console import progress, say
from eout.core.files import input_stem

STARTED = clock.monotonic()  # A budget covers the whole command, its imports included.


def option(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet, Excel or JSON Lines file; a folder or quoted pattern of Parquet files; "
        "or - for standard input.",
    ),
]
Sheet = Annotated[str | None, option("The Excel sheet to read.", "NAME")]
Jobs = Annotated[int | None, option("Threads to use. Default: all cores.", "N")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def fit(
    data: Data,
    target: Annotated[str, option("The column to predict: its name, its position from 1, or 'last'.", "COL")],
    out: Annotated[
        Path | None, option("Folder for the model, result and report. Default: <data>-eout.", "DIR")
    ] = None,
    as_json: AsJson = False,
    test_size: Annotated[
        float | None, option("Share of rows to seal. Default: 0.2; 0 trains on all.", "F")
    ] = None,
    test_data: Annotated[str | None, option("A file to use as the sealed rows.", "FILE")] = None,
    keep_sealed: Annotated[
        bool, Option("--keep-sealed", help="Explore without looking at the sealed rows.")
    ] = False,
    folds: Annotated[
        int | None, option("Validation folds. Default: 5; 1 is a single validation set.", "N")
    ] = None,
    group: Annotated[
        str | None, option("Keep rows that share this key, such as a patient, together.", "COL")
    ] = None,
    time: Annotated[
        str | None, option("Predict the future: seal the latest rows by this column.", "COL")
    ] = None,
    weight: Annotated[str | None, option("A column of relative sampling weights.", "COL")] = None,
    drop: Annotated[list[str] | None, option("Leave a column out. Repeat for more.", "COL")] = None,
    use: Annotated[list[str] | None, option("Keep a column that looks like a leak or an id.", "COL")] = None,
    type: Annotated[
        list[str] | None, option("Read a column as number, category, date, text or id.", "COL=KIND")
    ] = None,
    sheet: Sheet = None,
    task: Annotated[str | None, option("classification or regression. Default: inferred.", "KIND")] = None,
    classes: Annotated[str | None, option("Keep only the rows of these classes.", "A,B")] = None,
    positive: Annotated[str | None, option("The class of interest. Default: the rarer one.", "LABEL")] = None,
    metric: Annotated[
        str | None,
        option("Choose and test by error_rate, balanced_error, log_loss, auc, f1, rmse or mae.", "NAME"),
    ] = None,
    cost: Annotated[
        str | None,
        option(
            "Set the threshold by the costs of the two mistakes: with 5:1, a miss costs five false alarms.",
            "MISS:FALSE_ALARM",
        ),
    ] = None,
    models: Annotated[
        str | None,
        option(
            "Try only these: constant, linear, additive, polynomial, neighbors, local, kernel, tree, forest, "
            "adaboost, boosting, blend.",
            "A,B",
        ),
    ] = None,
    prefer: Annotated[
        str, option("simple (the default), or accurate: the best loss, with more effort.", "WHAT")
    ] = "simple",
    population: Annotated[
        str | None, option("Unlabelled rows from where the model will be used.", "FILE")
    ] = None,
    budget: Annotated[float | None, option("A limit on the whole run.", "SECONDS")] = None,
    seed: Annotated[int, option("Varies folds and models, never the sealed rows. Default: 0.", "N")] = 0,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, option("Run the fits on a Dask cluster: its scheduler's address, or local.", "ADDRESS")
    ] = None,
) -> None:
    """Choose a model for a table, test it once, and save it."""
    options = {name: value for name, value in locals().items() if name not in ("data", "out", "as_json")}
    _run_study(data, out or Path(f"{input_stem(data)}-eout"), as_json, **options)


def demo(
    out: Annotated[Path, option("Folder for the table and the results. Default: demo-eout.", "DIR")] = Path(
        "demo-eout"
    ),
) -> None:
    """Run the main job on a real table: the Wisconsin breast cancer data that scikit-learn ships."""
    from sklearn.datasets import load_breast_cancer

    from eout.api.folder import check_folder, locked
    from eout.table.write import write_table

    cancer, path = load_breast_cancer(), out / "eout-demo-tumours.csv"
    check_folder(out, [])
    with locked(out):
        measurements = dict(zip(map(str, cancer.feature_names), cancer.data.T, strict=True))
        write_table({**measurements, "diagnosis": cancer.target_names[cancer.target].astype(object)}, path)
    say(f"569 breast tumours, measured from images (Wolberg, Street and Mangasarian, 1995), are in {path}.")
    say("Running: " + shlex.join(["eout", "fit", str(path), "--target", "diagnosis", "--out", str(out)]))
    _run_study(str(path), out, as_json=False, target="diagnosis")


def _run_study(data: str, out: Path, as_json: bool, **options: Any) -> None:
    with progress() as show:
        from eout.api.folder import to_json
        from eout.api.learning import learn_since

        result = learn_since(STARTED, data, out=out, progress=show, **options)
    print(to_json(result.to_dict()) if as_json else f"\n{result}\n\n", end="", flush=True)
    say(f"Saved model.eout, result.json and report.html in {out}")
    say("Next: " + shlex.join(["eout", "predict", str(out / "model.eout"), "NEW_ROWS"]))
