"""Text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Numbers
from eout.table.forks import polars_is_safe
from eout.table.formulas import restore
from eout.table.limits import MAX_CELL_CHARACTERS, cell_too_long, check_cells
from eout.table.names import bare
from eout.table.readers.grid import Body, Grid, gather, read_head
from eout.table.readers.layout import Hints, Row
from eout.table.readers.source import Source, Whole
from eout.table.readers.text import Text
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


def from_text(text: Text, hints: Hints) -> Source:
    source = _Delimited(text, hints)
    return Whole(next(source.batches())) if text.is_short else source


class _Delimited(Source):
    def __init__(self, text: Text, hints: Hints) -> None:
        self.text, self.dialect = text, _sniff(text.start, hints)
        blank = Table(
            {}, 0, text.title, untyped=True, semicolons=self.dialect.separator == ";", line_word="line"
        )
        self.head = read_head(_Rows(text.start, 1, self.dialect, text.title, text.is_short), blank, hints)
        self.grid = Grid(self.head, list(self._bodies()).copy if text.is_short else self._bodies)

    def batches(self) -> Iterator[Table]:
        for table in self.grid.batches():
            table.columns = {restore(name): self._tidy(name, cells) for name, cells in table.columns.items()}
            yield table

    def expected_rows(self) -> int:
        return self.text.expected_lines()

    def _tidy(self, name: str, cells: Cells) -> Cells:
        if isinstance(cells, Numbers):
            return cells
        if "'" in (letters := "".join(cells.distinct)):
            cells = Coded(cells.codes, list(map(restore, cells.distinct)))
        if len(letters) > MAX_CELL_CHARACTERS:
            check_cells(cells, name, self.text.title)
        # Batches that hold a column alike can be joined as they are.
        return _plain_numbers(cells) if len(cells.distinct) >= (50 if self.text.is_short else 1) else cells

    def _bodies(self) -> Iterator[Body]:
        line, rest, blanks = 1, b"", list[int]()
        for chunk, following in itertools.pairwise(itertools.chain(self.text.chunks(), [None])):
            data = rest + (chunk or b"")
            if (quick := self._in_bulk(data, line)) and (following is not None or not quick[2]):
                body, line, rest = quick
                body.blank_lines[:0] = blanks
            else:
                rows = _Rows(data, line, self.dialect, self.text.title, is_last=following is None)
                body, line, rest = gather(rows, self.head, blanks), rows.line, rows.rest
            blanks = body.trailing_blanks()
            yield body

    def _in_bulk(self, data: bytes, line: int) -> tuple[Body, int, bytes] | None:
        least = BULK_BYTES // 10 if "polars" in sys.modules else BULK_BYTES
        if len(data) < least or not polars_is_safe() or self.dialect[1:] != ('"', None):
            return None
        from eout.table.readers.bulk import read_body

        return read_body(data, line, self.dialect.separator, BULK_BYTES // 300, self.head)


def _plain_numbers(cells: Coded) -> Cells:
    """Convert a column of plain numbers once, rather than each time that some of its rows are read."""
    if _NOT_PLAIN.search(cells.distinct[0]) or cells.distinct == [""]:
        return cells
    text = "\n" + "\n".join(cells.distinct)
    if _NOT_PLAIN.search(text) or text.count("\n") > len(cells.distinct):
        return cells
    try:
        values = cells.spread([float(cell or "nan") for cell in cells.distinct], np.float64)
    except ValueError:
        return cells
    if (np.abs(values) >= EXACT_INTEGERS).any():
        return cells
    spelling = partial(_split, cells.codes, text)  # One string takes a sixth of the memory of many.
    if re.search("[.eE]", text):
        return Numbers(values, "float", spelling)
    if re.search(r"\+|-0", text):  # These would not print as they were spelled.
        return cells
    return Numbers(values if "" in cells.distinct else values.astype(np.int64), "int", spelling)


def _split(codes: Array, text: str) -> Coded:
    return Coded(codes, text.split("\n")[1:])


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _sniff(data: bytes, hints: Hints) -> Dialect:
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
    text = "\n".join(sample)
    if len(fitting) == 1 and "\\" not in text and ('"' in text or not re.search("['~]", text)):
        return Dialect(fitting[0])  # Nothing is left to detect, and the detector is slow to import.
    import clevercsv

    found = clevercsv.Detector().detect(text, delimiters=fitting or list(",;\t| "))
    if found is None or not found.delimiter:
        return Dialect(fitting[0] if fitting else "," if found is None else _NO_SEPARATOR)
    quote = found.quotechar if found.quotechar and '"' not in text else '"'
    return Dialect(found.delimiter, quote, "\\" if found.escapechar == "\\" else None)


def _is_matrix(sample: list[str]) -> bool:
    """Say whether this is the format of course files: only numbers, between any mix of spaces and tabs."""
    numbers_only = all(_MATRIX_CELL.fullmatch(cell) for line in sample for cell in line.split())
    aligned = len({len(line.split()) for line in sample}) == 1
    return numbers_only and aligned and re.search(r"\d +[-+.\d]", sample[0]) is not None


@dataclass
class _Rows:
    """The rows in a chunk of text. Afterwards, `rest` is the start of a row that goes on in the next chunk."""

    data: bytes
    line: int  # Where the next row starts.
    dialect: Dialect
    title: str
    is_last: bool
    rest: bytes = b""

    def __iter__(self) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        separator, quote, escape = self.dialect
        options: dict[str, Any] = {"delimiter": separator, "quotechar": quote, "escapechar": escape}
        first_line, latest = self.line, ""

        def lines() -> Iterator[str]:
            nonlocal latest
            for latest in _lines(self.data):
                if separator == " ":
                    latest = latest.replace("\t", " ").strip() + "\n"
                yield latest

        reader = csv.reader(lines(), strict=True, skipinitialspace=True, **options)
        while True:
            try:
                for cells in reader:
                    yield Row(self.line, cells)
                    self.line = first_line + reader.line_num
                return
            except csv.Error as error:
                if "end of data" in str(error) and not self.is_last:
                    self.rest = b"".join(self.data.splitlines(keepends=True)[self.line - first_line :])
                    return
                spans_lines = first_line + reader.line_num - 1 > self.line
                if "field limit" in str(error) and not spans_lines:
                    raise cell_too_long(f"line {self.line} of {self.title}") from error
                # Text after a closing quote is harmless. A quote that swallows other lines would lose rows.
                if spans_lines or latest.count(quote) % 2 or len(latest) > MAX_CELL_CHARACTERS:
                    raise InputError(
                        f"A quote on line {self.line} of {self.title} opens a cell but does not close it. "
                        'Close it, and write a quote inside a quoted cell twice ("").'
                    ) from error
                yield Row(self.line, next(csv.reader([latest], skipinitialspace=True, **options)))
                self.line += 1
