"""Text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eout.core.errors import InputError
from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Numbers
from eout.table.forks import polars_is_safe
from eout.table.formulas import restore
from eout.table.limits import MAX_CELL_CHARACTERS, cell_too_long
from eout.table.names import bare
from eout.table.sources.grid import from_rows
from eout.table.sources.layout import Hints, Row
from eout.table.table import Table

BULK_BYTES = 1_500_000  # Below this, Python has read a file before Polars is imported.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 40, 16_000
_NOT_PLAIN = re.compile(r"[^-+.0-9eE\n]|\n0[0-9]")
_MATRIX_CELL = re.compile(r"[-+.\deE]+|-?\d+,\d+")
_NO_SEPARATOR = "\x1f"


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None


def from_text(data: bytes, title: str, hints: Hints) -> Table:
    """Read UTF-8 text."""
    dialect = _sniff(data, hints)
    shortcut = None
    least = BULK_BYTES // 10 if "polars" in sys.modules else BULK_BYTES
    if len(data) >= least and polars_is_safe() and dialect[1:] == ('"', None):
        from eout.table.sources.bulk import read_body

        shortcut = partial(read_body, data, dialect.separator, BULK_BYTES // 300)
    empty = Table({}, 0, title, untyped=True, semicolons=dialect.separator == ";", line_word="line")
    table = from_rows(_rows(data, dialect, title), empty, hints, shortcut)
    if b"'" in data:
        table.columns = {restore(name): cells for name, cells in table.columns.items()}
        for cells in table.columns.values():
            if isinstance(cells, Coded):
                cells.distinct = list(map(restore, cells.distinct))
    table.columns = {name: _plain_numbers(cells) for name, cells in table.columns.items()}
    return table


def _plain_numbers(cells: Cells) -> Cells:
    """Convert a column of many plain numbers once, rather than each time that some of its rows are read."""
    if not isinstance(cells, Coded) or len(cells.distinct) < 50 or _NOT_PLAIN.search(cells.distinct[0]):
        return cells
    text = "\n" + "\n".join(cells.distinct)
    if _NOT_PLAIN.search(text):
        return cells
    try:
        values = cells.spread([float(cell or "nan") for cell in cells.distinct], np.float64)
    except ValueError:
        return cells
    if (np.abs(values) >= EXACT_INTEGERS).any():
        return cells
    if re.search("[.eE]", text):
        return Numbers(values, "float", cells.coded)
    return Numbers(values if "" in cells.distinct else values.astype(np.int64), "int", cells.coded)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _sniff(data: bytes, hints: Hints) -> Dialect:
    import clevercsv

    sample: list[str] = []
    for line in itertools.islice(filter(str.strip, _lines(data)), _SAMPLE_LINES):
        if (room := _SAMPLE_CHARACTERS - sum(map(len, sample))) <= 0:
            break
        sample.append(line.rstrip("\r\n").replace("\0", "")[:room])
    if not sample or (hints.like and len(hints.expected) == 1 and bare(sample[0]) in hints.keys):
        return Dialect(_NO_SEPARATOR)  # The model's one input, alone under its name.
    if _is_matrix(sample[:-1] or sample):  # The last line may be cut short.
        return Dialect(" ")
    # The header holds an expected name as one of its cells, and only some separators make it one.
    fitting = [
        mark for mark in ",;\t|" if any(mark in line and hints.matches(line.split(mark)) for line in sample)
    ]
    found = clevercsv.Detector().detect("\n".join(sample), delimiters=fitting or list(",;\t| "))
    if found is None or not found.delimiter:
        return Dialect(fitting[0] if fitting else "," if found is None else _NO_SEPARATOR)
    quote = found.quotechar if found.quotechar and not any('"' in line for line in sample) else '"'
    return Dialect(found.delimiter, quote, "\\" if found.escapechar == "\\" else None)


def _is_matrix(sample: list[str]) -> bool:
    """Say whether this is the format of course files: only numbers, between any mix of spaces and tabs."""
    numbers_only = all(_MATRIX_CELL.fullmatch(cell) for line in sample for cell in line.split())
    aligned = len({len(line.split()) for line in sample}) == 1
    return numbers_only and aligned and re.search(r"\d +[-+.\d]", sample[0]) is not None


def _rows(data: bytes, dialect: Dialect, title: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    options: dict[str, Any] = {
        "delimiter": dialect.separator,
        "quotechar": dialect.quote,
        "escapechar": dialect.escape,
        "skipinitialspace": True,
    }
    latest = ""

    def lines() -> Iterator[str]:
        nonlocal latest
        for latest in _lines(data):
            if dialect.separator == " ":
                latest = latest.replace("\t", " ").strip() + "\n"
            yield latest

    reader, line = csv.reader(lines(), strict=True, **options), 1
    while True:
        try:
            for cells in reader:
                yield Row(line, cells)
                line = reader.line_num + 1
            return
        except csv.Error as error:
            if "field limit" in str(error) and reader.line_num == line:
                raise cell_too_long(f"line {line} of {title}") from error
            # Text after a closing quote is harmless. A quote that swallows other lines would lose rows.
            if reader.line_num > line or latest.count(dialect.quote) % 2 or len(latest) > MAX_CELL_CHARACTERS:
                raise InputError(
                    f"A quote on line {line} of {title} opens a cell but does not close it. "
                    'Close it, and write a quote inside a quoted cell twice ("").'
                ) from error
            yield Row(line, next(csv.reader([latest], **options)))
            line += 1
