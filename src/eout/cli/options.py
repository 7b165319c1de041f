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
        help="A CSV, TSV, Parquet, Excel, JSON Lines, ARFF, Stata, SPSS or SAS file; a folder or quoted pattern "
        "of Parquet files; or - for standard input.",
    ),
]
Sheet = Annotated[str | None, option("The Excel sheet, or the file in a zip archive, to read.", "NAME")]
Separator = Annotated[
    str | None, option("The character between cells, or tab or space. Default: detected.", "S")
]
Encoding = Annotated[str | None, option("The text's encoding, such as cp1251. Default: detected.", "E")]
Quote = Annotated[
    str | None, option("The character that encloses cells, or none. Default: detected.", "Q|none")
]
Header = Annotated[
    str | None, option("The line that holds the columns' names, or none. Default: detected.", "LINE|none")
]
Missing = Annotated[
    list[str] | None, option("A value that means missing, such as -999. Repeat for more.", "VALUE")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files that are not this job's own earlier output.")
]
Verbatim = Annotated[
    bool,
    Option("--verbatim", help="Write cells such as +ve or @name to CSV unchanged, for a program to read."),
]
Jobs = Annotated[int | None, option("Threads to use. Default: all cores.", "N")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model.eout file, or the folder that holds it.")]
Drop = Annotated[list[str] | None, option("Leave a column out. Repeat for more.", "COL")]
Types = Annotated[
    list[str] | None, option("Read a column as number, category, date, text or id.", "COL=KIND")
]
By = Annotated[list[str] | None, option("Also score each segment of this column. Repeat for more.", "COL")]
