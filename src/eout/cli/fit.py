"""`eout fit`."""

import time as clock
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from eout.cli.console import print_result, progress, say
from eout.cli.options import (
    AsJson,
    By,
    Data,
    Drop,
    Encoding,
    Header,
    Jobs,
    Missing,
    Overwrite,
    Quote,
    Separator,
    Sheet,
    Types,
    option,
)
from eout.core.files import input_stem
from eout.core.shell import shell_line

STARTED = clock.monotonic()  # A budget covers the whole command, its imports included.


def fit(
    data: Data,
    target: Annotated[str, option("The column to predict: its name, its position from 1, or 'last'.", "COL")],
    out: Annotated[
        Path | None, option("Folder for the model, result and report. Default: <data>-eout.", "DIR")
    ] = None,
    overwrite: Overwrite = False,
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
    series: Annotated[
        list[str] | None, option("With --time, a column that names each series. Default: inferred.", "COL")
    ] = None,
    horizon: Annotated[int | None, option("With --time, how many periods ahead to forecast.", "N")] = None,
    weight: Annotated[str | None, option("A column of relative sampling weights.", "COL")] = None,
    exposure: Annotated[
        str | None, option("A column, such as years insured, that a count grows in proportion to.", "COL")
    ] = None,
    drop: Drop = None,
    use: Annotated[list[str] | None, option("Keep a column that looks like a leak or an id.", "COL")] = None,
    type: Types = None,
    sheet: Sheet = None,
    separator: Separator = None,
    encoding: Encoding = None,
    quote: Quote = None,
    header: Header = None,
    missing: Missing = None,
    task: Annotated[
        str | None, option("classification, regression or count. Default: inferred.", "KIND")
    ] = None,
    classes: Annotated[str | None, option("Keep only the rows of these classes.", "A,B")] = None,
    positive: Annotated[
        str | None, option("The class of interest. Default: 1, yes or true; or else the rarer one.", "LABEL")
    ] = None,
    metric: Annotated[
        str | None,
        option(
            "Choose and test by error_rate, balanced_error, log_loss, auc, f1, rmse, mae, r2, deviance and more.",
            "NAME",
        ),
    ] = None,
    cost: Annotated[
        str | None,
        option(
            "Set the threshold by the costs of the two mistakes: with 5:1, a miss costs five false alarms.",
            "MISS:FALSE_ALARM",
        ),
    ] = None,
    quantiles: Annotated[str | None, option("Also predict these quantiles of a number.", "0.1,0.9")] = None,
    models: Annotated[
        str | None,
        option(
            "Try only these families, such as linear,boosting. A wrong name lists them all.",
            "A,B",
        ),
    ] = None,
    prefer: Annotated[
        str,
        option("simple (the default); accurate, with more effort; or readable, to fit on a page.", "WHAT"),
    ] = "simple",
    increasing: Annotated[
        list[str] | None, option("A larger value never lowers the prediction.", "COL")
    ] = None,
    decreasing: Annotated[
        list[str] | None, option("A larger value never raises the prediction.", "COL")
    ] = None,
    max_columns: Annotated[int | None, option("Use at most this many columns.", "K")] = None,
    by: By = None,
    population: Annotated[
        str | None, option("Unlabelled rows from where the model will be used.", "FILE")
    ] = None,
    budget: Annotated[float | None, option("A limit on the whole run.", "SECONDS")] = None,
    seed: Annotated[int, option("Varies folds and models, never the sealed rows. Default: 0.", "N")] = 0,
    jobs: Jobs = None,
    memory: Annotated[
        str | None, option("Stay within this much, such as 4GB. Default: what is free.", "SIZE")
    ] = None,
    scheduler: Annotated[
        str | None, option("Run the fits on a Dask cluster: its scheduler's address, or local.", "ADDRESS")
    ] = None,
) -> None:
    """Choose a model for a table, test it once, and save it."""
    options = {name: value for name, value in locals().items() if name not in ("data", "out", "as_json")}
    run_study(data, out or Path(f"{input_stem(data)}-eout"), as_json, **options)


def run_study(data: str, out: Path, as_json: bool, **options: Any) -> None:
    from eout.api.compiling import compiling_ahead

    with compiling_ahead(options), progress() as show:
        from eout.api.learning import learn_since

        result = learn_since(STARTED, data, out=out, progress=show, **options)
    print_result(result, as_json)
    say(f"Saved model.eout, result.json and report.html in {out}")
    say("Next: " + shell_line(["eout", "predict", str(out / "model.eout"), "NEW_ROWS"]))
