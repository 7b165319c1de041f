"""`eout score`."""

from pathlib import Path
from typing import Annotated, Any

import eout
from eout.cli.console import say
from eout.cli.options import (
    AsJson,
    By,
    Data,
    Encoding,
    Header,
    Missing,
    Overwrite,
    Quote,
    Separator,
    Sheet,
    option,
)

ReportFolder = Annotated[
    Path | None, option("Also write report.html and result.json into this folder.", "DIR")
]


def score(
    data: Data,
    target: Annotated[str, option("The column of true answers.", "COL")],
    prediction: Annotated[
        list[str],
        option(
            "A column of labels, probabilities or values, or 'p_*' for one a class. Repeat to compare.", "COL"
        ),
    ],
    group: Annotated[
        str | None, option("Rows that share this key, such as a patient, are alike.", "COL")
    ] = None,
    time: Annotated[str | None, option("Rows that are close by this column are alike.", "COL")] = None,
    weight: Annotated[str | None, option("A column of relative sampling weights.", "COL")] = None,
    by: By = None,
    task: Annotated[
        str | None, option("classification, regression or count. Default: inferred.", "KIND")
    ] = None,
    positive: Annotated[
        str | None, option("The class that a lone probability is of. Default: inferred.", "LABEL")
    ] = None,
    metric: Annotated[
        str | None, option("The metric to lead with. Default: auc, error_rate or rmse.", "NAME")
    ] = None,
    cost: Annotated[
        str | None, option("The costs of the two mistakes, such as 5:1.", "MISS:FALSE_ALARM")
    ] = None,
    threshold: Annotated[
        float | None, option("Call the positive class from this probability or score up.", "P")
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
) -> None:
    """Score any model's predictions, with intervals, and compare several."""
    options = {name: value for name, value in locals().items() if name != "as_json"}
    print_scorecard(eout.score(**options), as_json, out)


def print_scorecard(card: Any, as_json: bool, out: Path | None) -> None:
    from eout.api.folder import to_json

    print(to_json(card.to_dict()).rstrip() if as_json else card, flush=True)
    if out is not None:
        say(f"Saved result.json and report.html in {out}")
