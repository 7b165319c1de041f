"""Text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Numbers
from eout.table.forks import polars_is_safe
from eout.table.formulas import restore
from eout.table.limits import MAX_CELL_CHARACTERS, cell_too_long, check_cells
from eout.table.names import bare
from eout.table.read_options import NONE
from eout.table.readers.grid import Body, Grid, gather, read_head
from eout.table.readers.layout import HEAD_ROWS, Hints, Row
from eout.table.readers.legend import find_legend, has_legend, without_columns
from eout.table.readers.quotes import StrayQuoteError, refuse_swallowed_rows, stray_quote
from eout.table.readers.source import TableSource, WholeSource
from eout.table.readers.text import Text
from eout.table.table import Table

BULK_BYTES = 1_500_000  # Below this, Python has read a file before Polars is imported.
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 40, 16_000
_NOT_PLAIN = re.compile(r"[^-+.0-9eE\n]|\n0[0-9]")
_MATRIX_CELL = re.compile(r"[-+.\deE]+|-?\d+,\d+|\?|NA")
_NO_SEPARATOR = "\x1f"


class Dialect(NamedTuple):
    separator: str
    quote: str | None = '"'
    escape: str | None = None


def from_text(text: Text, hints: Hints) -> TableSource:
    dialect = _sniff(text.start, hints)
    try:
        source = _Delimited(text, hints, dialect)
    except StrayQuoteError:
        # Most programs write tab-separated text without quoting. Each line must then be a whole row.
        if dialect.separator != "\t" or hints.options.quote or text.start.startswith(b'"'):
            raise
        source = _Delimited(text, hints, Dialect("\t", None))
        source.head.blank.notes.append(
            f"Quotes in {text.title} do not enclose cells, so they were kept as text."
        )
    return WholeSource(next(source.batches())) if text.is_short else source


class _Delimited(TableSource):
    def __init__(self, text: Text, hints: Hints, dialect: Dialect) -> None:
        self.text, self.hints, self.dialect, self.legend = text, hints, dialect, set[int]()
        blank = Table({}, 0, text.title, untyped=True, semicolons=dialect.separator == ";", line_word="line")
        start = partial(self._rows, text.start, 1, text.is_short)
        if text.is_short and has_legend(list(itertools.islice(start(), HEAD_ROWS))):
            self.legend, blank.notes = find_legend(list(start()), hints)
        self.head = read_head(self._in_table(start()), blank, hints)
        self.grid = Grid(self.head, list(self._bodies()).copy if text.is_short else self._bodies)
        if not text.is_short and dialect.separator == "\t" and b'"' in text.start:
            next(self._bodies())  # A stray quote must come to light before any row is handed out.

    def _rows(self, data: bytes, line: int, is_last: bool) -> "_Rows":
        header = self.hints.options.header
        return _Rows(
            data, line, self.dialect, self.text.title, is_last, header if isinstance(header, int) else 0
        )

    def _in_table(self, rows: Iterable[Row]) -> Iterable[Row]:
        return without_columns(rows, self.legend) if self.legend else rows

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
                rows = self._rows(data, line, is_last=following is None)
                body, line, rest = gather(self._in_table(rows), self.head, blanks), rows.line, rows.rest
            if self.dialect.quote and not self.hints.options.quote and self.dialect.quote.encode() in data:
                refuse_swallowed_rows(body, line, self.dialect.separator, self.head)
            if following is None and self.text.decoding.is_guess():
                title, encoding = self.text.title, self.text.decoding.encoding
                note = f"Read {title} as {encoding} text. If letters look wrong, use --encoding."
                self.head.blank.notes[:] = dict.fromkeys([*self.head.blank.notes, note])
            blanks = body.trailing_blanks()
            yield body

    def _in_bulk(self, data: bytes, line: int) -> tuple[Body, int, bytes] | None:
        least = BULK_BYTES // 10 if "polars" in sys.modules else BULK_BYTES
        is_usual = self.dialect[1:] == ('"', None) and self.dialect.separator.isascii() and not self.legend
        if len(data) < least or not polars_is_safe() or not is_usual:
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
    given = hints.options
    lines = itertools.islice(_lines(data), given.header - 1 if isinstance(given.header, int) else 0, None)
    dialect = Dialect(given.separator) if given.separator and given.quote else _detect(lines, hints)
    if given.quote is None:
        return dialect
    if given.quote == NONE or given.quote == dialect.separator:
        return Dialect(dialect.separator, None)
    return dialect._replace(quote=given.quote)


def _detect(lines: Iterator[str], hints: Hints) -> Dialect:
    sample: list[str] = []
    for line in itertools.islice(filter(str.strip, lines), _SAMPLE_LINES):
        if (room := _SAMPLE_CHARACTERS - sum(map(len, sample))) <= 0:
            break
        sample.append(line.rstrip("\r\n").replace("\0", "")[:room])
    if given := hints.options.separator:
        fitting = [given]
    elif not sample or (hints.like and len(hints.expected) == 1 and bare(sample[0]) in hints.keys):
        return Dialect(_NO_SEPARATOR)  # The model's one input, alone under its name.
    elif _is_matrix(sample[:-1] or sample):  # The last line may be cut short.
        return Dialect(" ")
    else:
        # The header holds an expected name as one of its cells, and only some separators make it one.
        fitting = [
            mark
            for mark in ",;\t|"
            if any(mark in line and hints.matches(line.split(mark)) for line in sample)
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
    """Say whether this is the format of course files: numbers and quoted names, between spaces and tabs."""
    sample = [re.sub(r'(?<=\s)"[^"]*"(?!\S)', "?", line) for line in sample]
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
    header_line: int  # The lines above it are not looked at.
    rest: bytes = b""

    def __iter__(self) -> Iterator[Row]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        separator, quote, escape = self.dialect
        options: dict[str, Any] = {"delimiter": separator, "quotechar": quote, "escapechar": escape}
        options["quoting"] = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        first_line, latest = self.line, ""

        def lines() -> Iterator[str]:
            nonlocal latest
            for line, latest in enumerate(_lines(self.data), first_line):
                if line < self.header_line:
                    latest = "\n"
                elif separator == " ":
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
                if spans_lines or (quote and latest.count(quote) % 2) or len(latest) > MAX_CELL_CHARACTERS:
                    raise stray_quote(self.line, self.title, "but does not close it") from error
                yield Row(self.line, next(csv.reader([latest], skipinitialspace=True, **options)))
                self.line += 1
