"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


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
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model.eout file, or the folder that holds it.")]
Drop = Annotated[list[str] | None, option("Leave a column out. Repeat for more.", "COL")]
Types = Annotated[
    list[str] | None, option("Read a column as number, category, date, text or id.", "COL=KIND")
]
