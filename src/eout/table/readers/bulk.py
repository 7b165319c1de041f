"""Reading the body of a large, regular text file with Polars.

This is only a shortcut. It declines whatever is irregular, and the row-by-row reader then takes over.
"""

import re
from functools import lru_cache, partial

import numpy as np
import polars as pl

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Numbers
from eout.table.inference.missing import is_missing_number
from eout.table.readers.grid import Body, Head

_FRACTION = re.compile(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][+-]?[0-9]+)?")
_WHOLE = re.compile(r"[+-]?[0-9]+")
_BLOCK_BYTES = 2**20
_LEAST_OF_LENGTH = np.array([0, 0, *(10**power for power in range(1, 20))], np.uint64)


def read_body(
    data: bytes, line: int, separator: str, column_bytes: int, head: Head
) -> tuple[Body, int, bytes] | None:
    """Return the rows of a chunk that starts on `line`, the line that follows them, and an unfinished row.

    Polars has a fixed cost for each column, which columns of less than `column_bytes` do not repay.
    """
    width = head.layout.width
    if width < 2 or line < head.layout.widened[0] or len(data) < column_bytes * width:
        return None
    if len(head.rows) < 20 or any(len(row.cells) != width for row in head.rows):
        return None
    if b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    if separator == " ":
        if b'"' in data:
            return None
        data = b"".join(b" ".join(line.split()) + b"\n" for line in data.splitlines())
    start, first_line = 0, max(line, head.above + 1 if head.hints.every_row else head.rows[0].line)
    for _ in range(first_line - line):
        start = data.index(b"\n", start) + 1
    kinds = [_likely_kind(cells) for cells in zip(*(row.cells for row in head.rows), strict=True)]
    if (end := _end_of_rows(data, start, separator)) is None:
        return None
    chunk = _Chunk(memoryview(data)[start:end], separator, width, first_line)
    # Numbers are parsed as they are read, unless a word turns up among them further down.
    for floats in dict.fromkeys([tuple(kind == "float" for kind in kinds), (False,) * width]):
        try:
            body = chunk.body(chunk.scan(floats).collect(), kinds)
            if body and body.blank_lines and head.hints.every_row:
                return None
            return body and (body, first_line + chunk.n_lines - 1, data[end:])
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            continue
    return None


def _end_of_rows(data: bytes, start: int, separator: str) -> int | None:
    """Return where the last whole row ends, since a quoted cell may go on in the next chunk."""
    if b'"' not in data:
        return len(data)
    ends_oddly = data.count(b'"', data.rfind(b"\n", 0, -1) + 1) % 2
    if not ends_oddly and not data.count(b'"', start) % 2:
        return len(data)
    if (found := _row_ends(memoryview(data)[start:], separator)) is None:
        return None if ends_oddly else len(data)
    return start + int(found[0][-1]) + 1 if len(found[0]) else None


def _row_ends(data: bytes | memoryview, separator: str) -> tuple[Array, Array] | None:
    """Return where the line breaks outside quotes are, and which they are; or None if a quote is stray."""
    letters, bounds = np.frombuffer(data, np.uint8), list(f'{separator}"\n\r'.encode())
    quotes, breaks = (np.flatnonzero(letters == ord(mark)) for mark in '"\n')
    neighbours = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
    if not np.isin(letters.take(neighbours, mode="clip"), bounds).all():
        return None
    outside = np.flatnonzero(quotes.searchsorted(breaks) % 2 == 0)
    return breaks[outside], outside


@lru_cache(256)  # Each chunk asks again.
def _likely_kind(cells: tuple[str, ...]) -> str:
    """Guess from a column's first cells: "float", "doubtful float", "int" or "text"."""
    others = [cell for cell in cells if not _FRACTION.fullmatch(cell)]
    words = [cell for cell in others if cell and not _WHOLE.fullmatch(cell)]
    if not all(map(is_missing_number, words)):
        return "text"
    if len(others) == len(cells):
        return "int"
    return "float" if not words and len(others) <= len(cells) - 10 else "doubtful float"


class _Chunk:
    def __init__(self, rows: memoryview, separator: str, width: int, first_line: int) -> None:
        # Under a header of our own, Polars treats the first row like any other.
        self.data = b"".join([separator.join(map(str, range(width))).encode(), b"\n", rows])
        self.separator, self.width, self.first_line = separator, width, first_line
        self.filled: Array | None = None
        self.n_lines = self._count("\n") + (not self.data.endswith(b"\n"))

    def scan(self, floats: tuple[bool, ...]) -> pl.LazyFrame:
        schema = {str(index): pl.Float64 if is_float else pl.String for index, is_float in enumerate(floats)}
        return pl.scan_csv(self.data, separator=self.separator, schema=schema)

    def spelling(self, index: int) -> Coded:
        series = self.scan((False,) * self.width).select(str(index)).collect().to_series()
        return _coded(series if self.filled is None else series.filter(self.filled))

    def body(self, frame: pl.DataFrame, kinds: list[str]) -> Body | None:
        lines, blank_lines = np.arange(self.first_line, self.first_line + frame.height), []
        if self.n_lines != frame.height + 1:  # Some cell spans lines, or a stray quote has swallowed some.
            found = _row_ends(self.data, self.separator)
            if found is None or len(found[1]) + (not self.data.endswith(b"\n")) != frame.height + 1:
                return None
            lines = self.first_line + found[1][: frame.height]
        blank = _blank_rows(frame)
        if frame.to_series(-1).null_count() and not self._rows_are_full(frame, blank):
            return None
        if blank is not None:
            self.filled, blank_lines, lines = ~blank, lines[blank].tolist(), lines[~blank]
            frame = frame.filter(self.filled)
        # One column's conversion runs on one thread. Taking it out of the frame frees its text at once.
        remaining = dict(enumerate(frame.drop_in_place(name) for name in frame.columns))
        columns = map_tasks(
            lambda index: self._cells(remaining.pop(index), index, kinds[index]),
            range(self.width),
            Context(threads=pl.thread_pool_size()),
        )
        if b'"' in self.data and any(_has_spaced_quotes(cells) for cells in columns):
            return None
        return Body(columns, lines, {}, blank_lines)

    def _count(self, character: str) -> int:
        data = np.frombuffer(self.data, np.uint8)
        blocks = range(0, len(data), _BLOCK_BYTES)
        return sum(int(np.count_nonzero(data[at : at + _BLOCK_BYTES] == ord(character))) for at in blocks)

    def _rows_are_full(self, frame: pl.DataFrame, blank: Array | None) -> bool:
        """Polars pads a short row in silence, so count the separators."""
        count = self._count(self.separator) - (self.width - 1)
        if b'"' in self.data:
            quoted = frame.select(pl.col(pl.String).str.count_matches(self.separator, literal=True).sum())
            count -= int(quoted.to_numpy().sum())
        n_short, remainder = divmod(frame.height * (self.width - 1) - count, self.width - 1)
        if n_short and not remainder and blank is not None and self.n_lines == frame.height + 1:
            return n_short == len(re.findall(rb"\n[ \r]*(?=\n)", self.data))
        return not n_short and not remainder

    def _cells(self, series: pl.Series, index: int, kind: str) -> Cells:
        spelling = partial(self.spelling, index)
        if series.dtype == pl.Float64:
            return Numbers(series.to_numpy(), "float", spelling)
        if kind != "text":
            numbers = series.cast(pl.Int64 if kind == "int" else pl.Float64, strict=False)
            words = series.filter(numbers.is_null()).unique() if numbers.null_count() else series[:0]
            plain = (
                len(words) < 30 and all(map(is_missing_number, words)) and numbers.null_count() < len(series)
            )
            if plain and not _has_codes(series, numbers):
                values = numbers.to_numpy()
                if values.dtype.kind == "i" or not (np.abs(values) >= EXACT_INTEGERS).any():
                    return Numbers(values, "int" if kind == "int" else "float", spelling)
        return _coded(series)


def _has_codes(series: pl.Series, numbers: pl.Series) -> bool:
    """Say whether some cells are like 007 or +47, which would not print as they were spelled."""
    if numbers.dtype != pl.Int64:
        return series.str.contains("^0[0-9]").any()
    lengths = series.str.len_bytes()
    if numbers.null_count():
        lengths, numbers = lengths.filter(numbers.is_not_null()), numbers.drop_nulls()
    # Such a whole number is too small for its length, which is far quicker to see than a pattern.
    values = numbers.to_numpy()
    least = _LEAST_OF_LENGTH.take(lengths.to_numpy() - (values < 0), mode="clip")
    return bool((np.abs(values).view(np.uint64) < least).any())


def _blank_rows(frame: pl.DataFrame) -> Array | None:
    rows = None
    for series in sorted(frame, key=lambda series: series.dtype == pl.String):
        series = series if rows is None else series.gather(rows)
        blank = (
            series.is_null() if series.dtype != pl.String else series.fill_null("").str.strip_chars() == ""
        )
        if not blank.any():
            return None
        rows = blank.arg_true().to_numpy() if rows is None else rows[blank.to_numpy()]
    return np.isin(np.arange(frame.height), rows)  # type: ignore[arg-type]


def _coded(series: pl.Series) -> Coded:
    series = series.fill_null("") if series.null_count() else series
    categories = pl.Categories.random()  # Its own, so that the codes count from zero.
    labels = series.cast(pl.Categorical(categories))  # Categories live only as long as a column uses them.
    codes, distinct = labels.to_physical().to_numpy(), categories.to_series()
    return Coded(codes.view(np.int32), [cell.lstrip(" ") for cell in distinct.to_list()])


def _has_spaced_quotes(cells: Cells) -> bool:
    """Polars takes a quote that follows a space for part of the cell."""
    return isinstance(cells, Coded) and any(cell[:1] == '"' for cell in cells.distinct)
