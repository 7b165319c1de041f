"""`eout predict` and `eout evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import eout
from eout.cli.console import say
from eout.cli.options import (
    AsJson,
    By,
    Data,
    Encoding,
    Header,
    Jobs,
    Missing,
    ModelPath,
    Overwrite,
    Quote,
    Separator,
    Sheet,
    Verbatim,
)
from eout.cli.score import ReportFolder, print_scorecard
from eout.core.context import Context, count_threads
from eout.core.files import refuse_overwriting
from eout.table.read_options import ReadOptions, WithOptions


def predict(
    model: ModelPath,
    data: Data,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .csv, .parquet or .xlsx file. Default: CSV on standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy a column to the output. Repeat for more.")
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the positive class from this probability up.")
    ] = None,
    level: Annotated[
        float | None,
        Option(metavar="P", help="The probability that low and high hold the true value. Default: 0.95."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the columns that pushed each prediction most.")
    ] = False,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            min=1,
            help="Only the N rows with the highest value or positive class's probability, best first.",
        ),
    ] = None,
    sheet: Sheet = None,
    separator: Separator = None,
    encoding: Encoding = None,
    quote: Quote = None,
    header: Header = None,
    missing: Missing = None,
    overwrite: Overwrite = False,
    verbatim: Verbatim = False,
    jobs: Jobs = None,
) -> None:
    """Predict new rows: one output row for each input row, in order."""
    from eout.api.overwriting import holds_predictions, refuse_foreign
    from eout.api.scoring import write_predictions
    from eout.model.file import MODEL_NAME

    refuse_overwriting([] if out is None else [out], [model / MODEL_NAME if model.is_dir() else model, data])
    if out is not None and not overwrite:
        refuse_foreign(out, holds_predictions)
    loaded, context = eout.load(model), Context(count_threads(jobs))
    source = loaded.open(WithOptions(data, ReadOptions(sheet, separator, encoding, quote, header, missing)))
    notes = write_predictions(
        loaded,
        source,
        out,
        keep=keep or [],
        threshold=threshold,
        level=level,
        explain=explain,
        top=top,
        verbatim=verbatim,
        context=context,
    )
    for note in notes:
        say(note)


def evaluate(
    model: ModelPath,
    data: Data,
    against: Annotated[
        list[Path] | None,
        Option(metavar="MODEL", help="Compare another model on the same rows. Repeat for more."),
    ] = None,
    by: By = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Report by period of this column. Default: a column of dates.")
    ] = None,
    out: ReportFolder = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    sheet: Sheet = None,
    separator: Separator = None,
    encoding: Encoding = None,
    quote: Quote = None,
    header: Header = None,
    missing: Missing = None,
    jobs: Jobs = None,
) -> None:
    """Check a model on new rows: drift and, if they have answers, its score against what its test promised."""
    options = {name: value for name, value in locals().items() if name != "as_json"}
    print_scorecard(eout.evaluate(**options), as_json, out)
