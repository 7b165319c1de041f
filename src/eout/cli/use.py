"""`eout predict` and `eout evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import eout
from eout.cli.console import say
from eout.cli.options import AsJson, Data, Jobs, ModelPath, Sheet
from eout.core.context import Context, count_threads
from eout.core.files import refuse_overwriting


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
    jobs: Jobs = None,
) -> None:
    """Predict new rows: one output row for each input row, in order."""
    from eout.api.scoring import write_predictions
    from eout.model.file import MODEL_NAME

    refuse_overwriting([] if out is None else [out], [model / MODEL_NAME if model.is_dir() else model, data])
    loaded, context = eout.load(model), Context(count_threads(jobs))
    source = loaded.open(data, sheet)
    notes = write_predictions(
        loaded, source, out, keep=keep or [], threshold=threshold, explain=explain, top=top, context=context
    )
    for note in notes:
        say(note)


def evaluate(
    model: ModelPath, data: Data, as_json: AsJson = False, sheet: Sheet = None, jobs: Jobs = None
) -> None:
    """Score a model on new labelled rows, against what its test promised."""
    from eout.api.folder import to_json

    evaluation = eout.evaluate(model, data, sheet=sheet, jobs=jobs)
    print(to_json(evaluation.to_dict()).rstrip() if as_json else evaluation)
