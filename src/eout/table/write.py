"""Writing columns as CSV, TSV, Parquet or an Excel sheet, a batch of rows at a time."""

import csv
import datetime
import gzip
import io
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.files import replacing
from eout.core.text import printable
from eout.table.binary import binary_text
from eout.table.cells import EXACT_INTEGERS, plain_cell
from eout.table.forks import polars_is_safe
from eout.table.formulas import Guard
from eout.table.spool import Kept, Spool

Columns = Mapping[str, Array]
Write = Callable[[Columns], None]

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL_CHARACTERS = 1_048_575, 16_384, 32_767
_BLOCK_ROWS = 2**17
_BULK_CELLS = 300_000  # Below this, Python has written a file before Polars is imported.


def write_table(columns: Columns, path: Path | None, guard: Guard | None = None) -> None:
    """Write a file of the kind that its suffix names, or CSV to standard output if `path` is None."""
    columns = {name: np.asarray(values) for name, values in columns.items()}
    columns |= {name: values.astype("M8[D]") for name, values in columns.items() if holds_days(values)}
    with writing_table(path, guard) as write:
        for start in range(0, max(1, _n_rows(columns)), _BLOCK_ROWS):
            write({name: values[start : start + _BLOCK_ROWS] for name, values in columns.items()})


def holds_days(values: Array) -> bool:
    """Say whether these are dates with no time of day."""
    return values.dtype.kind == "M" and bool(((values.astype("M8[D]") == values) | np.isnat(values)).all())


@contextmanager
def writing_table(path: Path | None, guard: Guard | None = None) -> Iterator[Write]:
    """Yield a function that takes each batch. A file appears only if the block ends without error."""
    guard = guard or Guard()
    if path is None:
        yield _TextWriter(_print, ",", guard, printable)
        return
    name = path.name.lower()
    separator = "\t" if name.removesuffix(".gz").endswith((".tsv", ".tab")) else ","
    if name.endswith((".xls", ".xlsm", ".xlsb", ".ods", ".json", ".jsonl", ".zip", ".feather", ".eout")):
        raise InputError(
            f"Cannot write {path.name}: the formats are .csv, .tsv, .csv.gz, .parquet and .xlsx."
        )
    with replacing(path, unnamed=True) as file:
        if name.endswith((".parquet", ".pq")):
            yield (parquet := _ParquetWriter())
            parquet.finish(file)
        elif name.endswith(".xlsx"):
            with _writing_sheet(file) as write:
                yield write
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
                yield _TextWriter(packed.write, separator, guard)
        else:
            yield _TextWriter(file.write, separator, guard)


def _n_rows(columns: Columns) -> int:
    return len(next(iter(columns.values()), ()))


def _cells(values: Array) -> list[Any]:
    """Return a column as Python's own values, with None for a missing one."""
    if values.dtype.kind == "M":
        return (values if values.dtype == "M8[D]" else values.astype("M8[us]")).tolist()
    cells = values.tolist()
    if values.dtype.kind in "biuU" or (values.dtype.kind == "f" and not np.isnan(values).any()):
        return cells
    if set(map(type, cells)) <= {str, int, bytes, type(None)}:
        return cells
    return list(map(plain_cell, cells))


def _texts(values: Array) -> list[str | None]:
    return [cell if cell is None or type(cell) is str else _text(cell) for cell in _cells(values)]


def _text(cell: object) -> str:
    return binary_text(cell) if isinstance(cell, bytes) else str(cell)


def _print(data: bytes) -> None:
    try:
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer") and not sys.stdout.isatty():  # UTF-8 whatever the locale.
            sys.stdout.buffer.write(data)
        else:
            sys.stdout.writelines(printable(line) + "\n" for line in data.decode().split("\n")[:-1])
        sys.stdout.flush()
    except OSError as error:
        raise InputError(f"Cannot write the output: {error.strerror or error}.") from error


class _TextWriter:
    def __init__(
        self, send: Callable[[bytes], object], separator: str, guard: Guard, tidy: Callable[[str], str] = str
    ) -> None:
        self.send, self.separator, self.tidy, self.n_cells = send, separator, tidy, 0
        self.guard = guard

    def __call__(self, columns: Columns) -> None:
        if not self.n_cells:
            self.send(_csv_bytes([self.guard([self.tidy(name)]) for name in columns], self.separator))
        self.n_cells += _n_rows(columns) * len(columns)
        bulk = len(columns) > 1 and self.n_cells >= _BULK_CELLS and polars_is_safe()
        self.send(
            (_bulk_csv_bytes if bulk else _csv_bytes)(
                [_text_cells(values, self.guard) for values in columns.values()], self.separator
            )
        )


def _text_cells(values: Array, guard: Guard) -> Array | list[str | None]:
    """Return numbers as they are, and anything else as text that a spreadsheet will not run."""
    if values.dtype.kind in "iuf":
        return values
    texts = _texts(values)
    safe = {text: text.encode(errors="replace").decode() if text else None for text in set(texts)}
    return guard(list(map(safe.__getitem__, texts)))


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

    def series(cells: Array | list[str | None]) -> pl.Series:
        if isinstance(cells, list) or cells.dtype.kind != "f":
            return pl.Series(cells, dtype=pl.String if isinstance(cells, list) else None)
        numbers, sizes = pl.Series(cells, dtype=pl.Float64, nan_to_null=True), np.abs(cells)
        # Polars spells these otherwise than Python, and a row must not depend on which of them wrote it.
        if len(rows := np.flatnonzero(((sizes < 1e-4) & (sizes > 0)) | (sizes >= 1e16))):
            return numbers.cast(pl.String).scatter(rows, list(map(repr, cells[rows].tolist())))
        return numbers

    frame = pl.DataFrame({str(index): series(cells) for index, cells in enumerate(block)})
    frame.write_csv(buffer := io.BytesIO(), include_header=False, separator=separator)
    return buffer.getvalue()


class _ParquetWriter:
    """A column has one type, which its last cell may settle, so the batches wait in a spool until the end."""

    def __init__(self) -> None:
        self.spool, self.batches = Spool(), list[dict[str, Kept]]()
        self.examples: defaultdict[str, dict[type, Any]] = defaultdict(dict)  # A cell of each type.
        self.long: set[str] = set()

    def __call__(self, columns: Columns) -> None:
        self.batches.append({name: self.spool.keep(values) for name, values in columns.items()})
        for name, values in columns.items():
            cells = _cells(np.zeros(1, values.dtype) if values.dtype.kind in "bifM" else values)
            examples = dict(zip(map(type, cells), cells, strict=True))
            if int in examples and any(type(cell) is int and abs(cell) >= 2**63 for cell in cells):
                examples[str] = ""
            if values.dtype.kind == "i" or int in examples:  # Beside fractions, these would lose digits.
                whole = values if values.dtype.kind == "i" else [cell for cell in cells if type(cell) is int]
                if np.any(np.abs(whole) >= EXACT_INTEGERS):
                    self.long.add(name)
            self.examples[name] |= {kind: cell for kind, cell in examples.items() if cell is not None}

    def finish(self, file: IO[bytes]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        def shared_type(name: str, examples: dict[type, Any]) -> pa.DataType:
            if set(examples) == {int, float} and name not in self.long:
                return pa.float64()
            is_text = len(examples) != 1 or str in examples
            return pa.large_string() if is_text else pa.array(examples.values()).type

        def array(values: Array, kind: pa.DataType) -> pa.Array:
            if kind == pa.large_string():
                return pa.array(_texts(values), kind)
            if values.dtype.kind in "bifM":
                return pa.array(values, from_pandas=True).cast(kind, safe=False)
            return pa.array(
                values.astype(float) if kind == pa.float64() else _cells(values), kind, from_pandas=True
            )

        schema = pa.schema({name: shared_type(name, examples) for name, examples in self.examples.items()})
        repetitive = [field.name for field in schema if field.type != pa.float64()]
        with pq.ParquetWriter(file, schema, compression="zstd", use_dictionary=repetitive) as writer:
            for batch in self.batches:
                writer.write_batch(pa.record_batch([array(batch[f.name](), f.type) for f in schema], schema))


@contextmanager
def _writing_sheet(file: IO[bytes]) -> Iterator[Write]:
    batches: list[Columns] = []

    def collect(columns: Columns) -> None:
        batches.append(columns)
        if sum(map(_n_rows, batches)) > _SHEET_ROWS or len(columns) > _SHEET_COLUMNS:
            raise InputError(
                f"An Excel sheet holds at most {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. "
                "Write CSV or Parquet instead."
            )

    yield collect
    _write_sheet(
        {name: [cell for batch in batches for cell in _cells(batch[name])] for name in batches[0]}, file
    )


def _write_sheet(columns: Mapping[str, list[Any]], file: IO[bytes]) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        day, moment = (
            book.add_format({"num_format": code}) for code in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
        )
        sheet.freeze_panes(1, 0)
        for position, (name, cells) in enumerate(columns.items()):
            sheet.set_column(
                position, position, 2 + min(50, max(len(str(cell)) for cell in [name, *cells[:200]]))
            )
            for row, cell in enumerate([name, *cells]):
                # Excel's times have no zone, so a zoned one is written as text, with its offset.
                if isinstance(cell, datetime.date) and cell.year > 1900 and not getattr(cell, "tzinfo", None):
                    sheet.write_datetime(
                        row, position, cell, moment if isinstance(cell, datetime.datetime) else day
                    )
                elif _fits_a_sheet(cell):
                    sheet.write(row, position, cell)
                elif len(_text(cell)) > _SHEET_CELL_CHARACTERS:
                    raise InputError(
                        f"A cell of {name!r} is too long for Excel. Write CSV or Parquet instead."
                    )
                else:
                    sheet.write_string(row, position, _text(cell))  # Never a formula or a link.
        sheet.autofilter(0, 0, row, position)
    file.write(buffer.getbuffer())


def _fits_a_sheet(cell: object) -> bool:
    """Say whether Excel holds a cell exactly as a number: it keeps only 15 digits of a long id."""
    if isinstance(cell, int):
        return abs(cell) < 10**15
    return cell is None or (isinstance(cell, float) and math.isfinite(cell))
