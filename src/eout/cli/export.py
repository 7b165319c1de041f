"""`eout export`."""

from pathlib import Path
from typing import Annotated

import eout
from eout.cli.console import say
from eout.cli.options import ModelPath, Overwrite, option


def export(
    model: ModelPath,
    out: Annotated[Path, option("A .onnx or .sql file.", "FILE")],
    dialect: Annotated[
        str | None, option("duckdb (the default), postgres, sqlite, bigquery, snowflake or spark.", "NAME")
    ] = None,
    table: Annotated[str | None, option("The table that the query reads. Default: new_rows.", "NAME")] = None,
    keep: Annotated[
        list[str] | None, option("A column for the query to copy. Repeat for more.", "COL")
    ] = None,
    level: Annotated[
        float, option("The probability that low and high hold the true value. Default: 0.95.", "P")
    ] = 0.95,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX or SQL, to run where there is no Python."""
    exported = eout.export(
        model, out, dialect=dialect, table=table, keep=keep, level=level, overwrite=overwrite
    )
    for line in str(exported).splitlines():
        say(line)
