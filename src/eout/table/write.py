"""Writing columns as CSV, TSV, Parquet or an Excel sheet."""

import csv
import datetime
import gzip
import io
import math
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.files import replacing
from eout.core.text import printable
from eout.table.cells import plain_cell
from eout.table.forks import polars_is_safe
from eout.table.formulas import protect

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_BLOCK_ROWS = 100_000
_BULK_CELLS = 300_000  # Below this, Python has written a file before Polars is imported.


def write_table(columns: Mapping[str, Array], path: Path | None) -> None:
    """Write a file of the kind that its suffix names, or CSV to standard output if `path` is None."""
    columns = {name: np.asarray(values) for name, values in columns.items()}
    if path is None:
        try:
            _write_standard_output(columns)
        except OSError as error:
            raise InputError(f"Cannot write the output: {error.strerror or error}.") from error
        return
    name = path.name.lower()
    separator = "\t" if name.removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    if name.endswith((".xls", ".xlsm", ".xlsb", ".ods", ".json", ".jsonl", ".zip", ".feather", ".eout")):
        raise InputError(
            f"Cannot write {path.name}: the formats are .csv, .tsv, .csv.gz, .parquet and .xlsx."
        )
    with replacing(path) as file:
        if name.endswith((".parquet", ".pq")):
            _write_parquet(columns, file)
        elif name.endswith(".xlsx"):
            _write_sheet(columns, file)
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                _write_text(columns, packed, separator)  # type: ignore[arg-type]
        else:
            _write_text(columns, file, separator)


def _n_rows(columns: Mapping[str, Array]) -> int:
    return len(next(iter(columns.values()), ()))


def _cells(values: Array) -> list[Any]:
    """Return a column as Python's own values, with None for a gap."""
    if values.dtype.kind == "M":
        days = values.astype("M8[D]")
        return (days if ((days == values) | np.isnat(values)).all() else values.astype("M8[us]")).tolist()
    if values.dtype.kind in "biuU" or (values.dtype.kind == "f" and not np.isnan(values).any()):
        return values.tolist()
    return list(map(plain_cell, values.tolist()))


def _write_standard_output(columns: Mapping[str, Array]) -> None:
    columns = {printable(name): values for name, values in columns.items()}
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer") and not sys.stdout.isatty():  # UTF-8 whatever the locale.
        _write_text(columns, sys.stdout.buffer, ",")
    else:
        _write_text(columns, buffer := io.BytesIO(), ",")
        sys.stdout.writelines(printable(line) + "\n" for line in buffer.getvalue().decode().split("\n")[:-1])
    sys.stdout.flush()


def _write_text(columns: Mapping[str, Array], file: IO[bytes], separator: str) -> None:
    n_rows = _n_rows(columns)
    bulk = len(columns) > 1 and n_rows * len(columns) >= _BULK_CELLS and polars_is_safe()
    file.write(_csv_bytes([[protect(name)] for name in columns], separator))
    for start in range(0, n_rows, _BLOCK_ROWS):
        block = [_text_cells(values[start : start + _BLOCK_ROWS]) for values in columns.values()]
        file.write((_bulk_csv_bytes if bulk else _csv_bytes)(block, separator))


def _text_cells(values: Array) -> Array | list[str | None]:
    """Return numbers as they are, and anything else as text that a spreadsheet will not run."""
    if values.dtype.kind in "iuf":
        return values
    texts = cache(lambda text: protect(text.encode(errors="replace").decode()))
    return [None if cell is None else texts(str(cell)) for cell in _cells(values)]


def _csv_bytes(block: list[Any], separator: str) -> bytes:
    rows = zip(*(cells if isinstance(cells, list) else _cells(cells) for cells in block), strict=True)
    # Some versions of Python leave a lone carriage return unquoted, which would split its row.
    returns = any("\r" in cell for cells in block if isinstance(cells, list) for cell in cells if cell)
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=separator,
        lineterminator="\n",
        quoting=csv.QUOTE_ALL if returns else csv.QUOTE_MINIMAL,
    ).writerows(rows)
    return text.getvalue().encode(errors="replace")


def _bulk_csv_bytes(block: list[Any], separator: str) -> bytes:
    import polars as pl

    frame = pl.DataFrame({str(index): cells for index, cells in enumerate(block)}, nan_to_null=True)
    frame.write_csv(buffer := io.BytesIO(), include_header=False, separator=separator)
    return buffer.getvalue()


def _write_parquet(columns: Mapping[str, Array], file: IO[bytes]) -> None:
    if not polars_is_safe():
        raise InputError(
            "Parquet cannot be written in a forked process. Write CSV, or start it with 'spawn'."
        )
    import polars as pl

    def series(values: Array) -> pl.Series:
        if values.dtype.kind in "biuf":
            return pl.Series(values, nan_to_null=True)
        cells = _cells(values)
        types = set(map(type, cells)) - {type(None)}
        if types == {int, float}:
            return pl.Series(cells, dtype=pl.Float64, strict=False)
        if len(types) == 1 and (types != {int} or all(abs(cell or 0) < 2**63 for cell in cells)):
            return pl.Series(cells)
        return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)

    # Through memory, so that a full disk is Python's OSError rather than one of Polars' own.
    pl.DataFrame({name: series(values) for name, values in columns.items()}).write_parquet(
        buffer := io.BytesIO()
    )
    file.write(buffer.getbuffer())


def _write_sheet(columns: Mapping[str, Array], file: IO[bytes]) -> None:
    import xlsxwriter

    if _n_rows(columns) > _SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
        raise InputError(
            f"An Excel sheet holds at most {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. "
            "Write CSV or Parquet instead."
        )
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True, "remove_timezone": True}) as book:
        sheet = book.add_worksheet()
        day, moment = (
            book.add_format({"num_format": code}) for code in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        for position, (name, values) in enumerate(columns.items()):
            for row, cell in enumerate([name, *_cells(values)]):
                if isinstance(cell, datetime.date) and cell.year > 1900:
                    sheet.write_datetime(
                        row, position, cell, moment if isinstance(cell, datetime.datetime) else day
                    )
                elif _fits_a_sheet(cell):
                    sheet.write(row, position, cell)
                elif len(str(cell)) > _SHEET_CELL_CHARACTERS:
                    raise InputError(
                        f"A cell of {name!r} is too long for Excel. Write CSV or Parquet instead."
                    )
                else:
                    sheet.write_string(row, position, str(cell))  # Never a formula or a link.
    file.write(buffer.getbuffer())


def _fits_a_sheet(cell: object) -> bool:
    """Say whether Excel holds a cell exactly as a number: it keeps only 15 digits of a long id."""
    if isinstance(cell, int):
        return abs(cell) < 10**15
    return cell is None or (isinstance(cell, float) and math.isfinite(cell))
