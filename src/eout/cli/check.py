"""`eout check`."""

from typing import Annotated

import eout
from eout.cli.console import print_result, progress
from eout.cli.options import (
    AsJson,
    Data,
    Drop,
    Encoding,
    Header,
    Jobs,
    Missing,
    Quote,
    Separator,
    Sheet,
    Types,
    option,
)


def check(
    data: Data,
    target: Annotated[str, option("The column to predict: its name, its position from 1, or 'last'.", "COL")],
    as_json: AsJson = False,
    test_size: Annotated[
        float | None, option("Share of rows to leave unseen. Default: 0.2; 0 checks all.", "F")
    ] = None,
    group: Annotated[
        str | None, option("Keep rows that share this key, such as a patient, together.", "COL")
    ] = None,
    time: Annotated[str | None, option("Validate on later rows by this column.", "COL")] = None,
    weight: Annotated[str | None, option("A column of relative sampling weights.", "COL")] = None,
    exposure: Annotated[str | None, option("A column that a count grows in proportion to.", "COL")] = None,
    drop: Drop = None,
    use: Annotated[list[str] | None, option("Keep a column that looks like a leak or an id.", "COL")] = None,
    type: Types = None,
    task: Annotated[
        str | None, option("classification, regression or count. Default: inferred.", "KIND")
    ] = None,
    positive: Annotated[str | None, option("The class of interest.", "LABEL")] = None,
    metric: Annotated[str | None, option("The metric to give the numbers in, as for fit.", "NAME")] = None,
    sheet: Sheet = None,
    separator: Separator = None,
    encoding: Encoding = None,
    quote: Quote = None,
    header: Header = None,
    missing: Missing = None,
    jobs: Jobs = None,
) -> None:
    """Find a table's leaks, hidden groups and time order, before you train anywhere."""
    options = {name: value for name, value in locals().items() if name != "as_json"}
    with progress() as show:
        found = eout.check(**options, progress=show)
    print_result(found, as_json)
