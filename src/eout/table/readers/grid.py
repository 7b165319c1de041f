"""From the rows of a text file or a sheet to batches of a table."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import counted
from eout.table.cells import Cells, Coded, Coder, shown
from eout.table.limits import check_width
from eout.table.names import header_names, positions
from eout.table.notes import Notes
from eout.table.readers.footer import find_footer, repeated_headers, second_header, section_titles
from eout.table.readers.layout import HEAD_ROWS, Hints, Layout, Row, find_layout, is_blank, n_filled
from eout.table.table import Table

_BLOCK_CELLS = 50_000
_OVERRIDES = "If the file was misread, use --separator, --quote or --header."


class Body(NamedTuple):
    """Some of the rows under the header, without the blank ones."""

    columns: list[Cells]
    lines: Array
    uneven: dict[int, int]  # The number of cells on each line that has too few, or empty ones to spare.
    blank_lines: list[int]  # Among these rows, and between them and the last row before.

    def trailing_blanks(self) -> list[int]:
        return [line for line in self.blank_lines if not len(self.lines) or line > self.lines[-1]]


class Head(NamedTuple):
    """What a file's first rows say of it."""

    blank: Table  # All but the rows.
    layout: Layout
    rows: list[Row]  # The first rows of data.
    above: int  # The table's rows start after this line.
    hints: Hints


def read_head(rows: Iterable[Row], blank: Table, hints: Hints) -> Head:
    head, given = [], hints.options.header
    first_line = given if isinstance(given, int) else 0
    for row in rows:
        if row.line >= first_line and any(not is_blank(cell) for cell in row.cells):
            check_width(len(row.cells), blank.title)
            head.append(row)
            if len(head) >= (HEAD_ROWS if len(row.cells) < 200 else HEAD_ROWS // 4):
                break
    if first_line and (not head or head[0].line != first_line):
        raise InputError(
            f"There is nothing on {blank.line_word} {first_line} of {blank.title}, which --header names."
        )
    if not head:
        raise InputError(f"There is nothing in {blank.title}.")
    layout = find_layout(head, hints, blank.title, blank.line_word)
    above = head[layout.start - 1].line if layout.header else head[layout.start].line - 1
    if hints.every_row and not layout.start:
        above = 0
    return Head(replace(blank, headerless=layout.header is None), layout, head[layout.start :], above, hints)


def gather(rows: Iterable[Row], head: Head, blanks_before: Iterable[int] = ()) -> Body:
    width = head.layout.width
    body = Body([], np.empty(0, np.int64), {}, list(blanks_before))
    coders = [Coder() for _ in range(width)]
    codes: list[list[Array]] = [[np.empty(0, np.int32)] for _ in range(width)]
    lines = [body.lines]
    regular = _regular_rows((row for row in rows if row.line > head.above), head, body)
    while block := list(itertools.islice(regular, max(100, _BLOCK_CELLS // width))):
        block_lines, block_cells = zip(*block, strict=True)
        lines.append(np.array(block_lines))
        for coder, parts, cells in zip(coders, codes, zip(*block_cells, strict=True), strict=True):
            parts.append(coder.encode(cells))
    columns: list[Cells] = [
        Coded(np.concatenate(parts), list(coder)) for coder, parts in zip(coders, codes, strict=True)
    ]
    return body._replace(columns=columns, lines=np.concatenate(lines))


def _regular_rows(rows: Iterator[Row], head: Head, body: Body) -> Iterator[Row]:
    """Yield rows of the table's width, and note the blank and the uneven ones in `body`."""
    width, usual, (widened_on, earlier_width) = head.layout.width, head.layout.usual, head.layout.widened
    for row in rows:
        line, cells = row
        if not (cells and cells[0] and not is_blank(cells[0])) and not n_filled(cells):
            if head.hints.every_row and len(cells) > 1:
                yield Row(line, [""] * width)
                continue
            if width > 1 or not cells:
                body.blank_lines.append(line)
                continue
        if width == 1:  # With one column, an empty line between rows is a row whose cell is empty.
            yield from (Row(blank, [""]) for blank in body.blank_lines)
            body.blank_lines.clear()
        room = earlier_width if line < widened_on else usual
        if len(cells) != room:
            if n_filled(cells[room:]):
                raise _too_many_cells(row, room, head)
            body.uneven[line] = len(cells)
        yield row if len(cells) == width else Row(line, (cells + [""] * width)[:width])


def _too_many_cells(row: Row, room: int, head: Head) -> InputError:
    place = f"{head.blank.line_word.capitalize()} {row.line} of {head.blank.title}"
    if 2 * len(set(row.cells).intersection(head.layout.header or ()) - {""}) > max(room, 2):
        return second_header(place)
    extra = next(cell for cell in row.cells[room:] if not is_blank(cell))
    return InputError(
        f"{place} has {len(row.cells)} cells, but the table has {counted(room, 'column')}: {shown(extra)} is "
        f"left over. A cell that holds the separator must be in double quotes. {_OVERRIDES}"
    )


@dataclass
class Grid:
    """Names the columns of some bodies, and sets aside the rows that are not data.

    What only the whole file can settle is found by reading it once more, if the question comes up.
    """

    head: Head
    bodies: Callable[[], Iterable[Body]]

    def batches(self) -> Iterator[Table]:
        notes = Notes()
        for batch, body, is_last in self._data(notes):
            if body.uneven and np.isin(batch.lines, list(body.uneven)).any():  # type: ignore[arg-type]
                notes.add((4,), self._uneven_rows_note)
            if is_last:
                batch.notes = [*self.head.blank.notes, *self.head.layout.notes, *notes.sentences()]
            if batch.n_rows or is_last:
                yield batch

    def _data(self, notes: Notes) -> Iterator[tuple[Table, Body, bool]]:
        """Yield each body's rows of data, and whether it is the last."""
        bodies = (body for body in self.bodies() if len(body.lines))
        body, n_earlier = next(bodies, None) or gather([], self.head), 0
        for following in itertools.chain(bodies, [None]):
            table = self._table(body)
            keep = np.ones(table.n_rows, bool)
            short = {line for line, n_cells in body.uneven.items() if n_cells < self.head.layout.required}
            if table.n_rows:
                start = 0 if n_earlier else body.lines[0]
                if inner := [line for line in body.blank_lines if start < line < body.lines[-1]]:
                    place = f"{table.line_word} {inner[0]}"
                    notes.count((1,), len(inner), "empty row", f"Skipped {{}} (first on {place}).")
                if len(repeats := repeated_headers(table)):
                    keep[repeats], place = False, table.where(repeats[0])
                    notes.count(
                        (2,), len(repeats), "repeat", f"Skipped {{}} of the header (first on {place})."
                    )
                    titles = section_titles(table, repeats, short, self.head.layout.start > 1)
                    if titles:
                        keep[titles], place = False, table.where(min(titles))
                        notes.count(
                            (2, 1), len(titles), "line", f"Skipped {{}} between sections (first on {place})."
                        )
                if following is None:
                    earlier = self._first_tables(n_earlier)
                    footer = find_footer(table, short, body.blank_lines, earlier, self.head.hints.every_row)
                    for row, note in footer.items():
                        keep[row] = False
                        if note:
                            notes.add((3, row), note)
            yield table if keep.all() else _only(table, keep), body, following is None
            body, n_earlier = following or body, n_earlier + 1

    def _first_tables(self, count: int) -> Callable[[], Iterable[Table]]:
        return lambda: map(self._table, itertools.islice((b for b in self.bodies() if len(b.lines)), count))

    def _table(self, body: Body) -> Table:
        columns = {name: body.columns[position] for position, name in self._names.items()}
        return replace(
            self.head.blank, columns=columns, n_rows=len(body.lines), lines=body.lines, notes=[], memo={}
        )

    @cached_property
    def _names(self) -> dict[int, str]:
        """The name of each column that has a name or holds something."""
        header, width = self.head.layout.header, self.head.layout.width
        if header is None:
            empty = self._empty([] if self.head.hints.like else range(1, width))
            return dict(enumerate(positions(1 + max(set(range(width)) - empty))))
        empty = self._empty(position for position, given in enumerate(header) if is_blank(given))
        names = enumerate(header_names(header, self.head.blank.title))
        return {position: name for position, name in names if position not in empty}

    def _empty(self, suspects: Iterable[int]) -> set[int]:
        rows = [row.cells for row in self.head.rows]
        empty = {at for at in suspects if all(at >= len(cells) or is_blank(cells[at]) for cells in rows)}
        bodies = iter(self.bodies() if empty else ())
        while empty and (body := next(bodies, None)):
            empty = {position for position in empty if is_empty(body.columns[position])}
        return empty

    @cached_property
    def _uneven_rows_note(self) -> str:
        """Refuse a row of another length, unless the file shows that only empty cells at its end are at stake.

        That is so if no other row ends in an empty cell: then the file leaves such cells out, and a spare one
        cannot have been pushed there by a stray separator.
        """
        n_rows, lengths, ends_filled, places = 0, Counter[int](), True, dict[int, str]()
        for table, body, _ in self._data(Notes()):
            assert table.lines is not None
            is_uneven = np.isin(table.lines, list(body.uneven))
            for row in np.flatnonzero(is_uneven).tolist():
                lengths[n_cells := body.uneven[table.lines[row]]] += 1
                places[n_cells] = places.get(n_cells) or table.where(row)
            n_rows += table.n_rows
            short = [line for line, n_cells in body.uneven.items() if n_cells < self.head.layout.required]
            whole = table.take(~np.isin(table.lines, short) & ~blank_rows(table))
            ends = whole.column(table.names[-1]).coded().distinct
            ends_filled = ends_filled and not any(map(is_blank, ends))
        required, usual = self.head.layout.required, self.head.layout.usual
        n_short = sum(count for n_cells, count in lengths.items() if n_cells < required)
        is_habit = (
            not table.headerless
            and n_short >= max(3, 0.02 * n_rows)
            and (n_short < n_rows or len(lengths) == 1)
        )
        if not ends_filled or (n_short and not is_habit):
            n_cells = min(lengths, key=lambda length: (ends_filled and length >= required, lengths[length]))
            doubt = "which is missing" if n_cells < required else "whether a stray separator has moved some"
            raise InputError(
                f"{places[n_cells].capitalize()} of {table.title} has {counted(n_cells, 'cell')}, but the table "
                f"has {usual} columns, so there is no telling {doubt}. {_OVERRIDES}"
            )
        if not n_short:
            return (
                f"Some rows differ only by separators at their end (first on {next(iter(places.values()))})."
            )
        place = next(place for n_cells, place in places.items() if n_cells < required)
        return f"{n_short:,} rows end early (first on {place}); the rest counts as empty."


def blank_rows(table: Table) -> Array:
    blank = np.ones(table.n_rows, bool)
    for cells in table.columns.values():
        blank &= (
            cells.spread(list(map(is_blank, cells.distinct)), bool)
            if isinstance(cells, Coded)
            else np.isnan(cells.values)
        )
    return blank


def is_empty(cells: Cells) -> bool:
    return isinstance(cells, Coded) and all(map(is_blank, cells.distinct))


def _only(table: Table, keep: Array) -> Table:
    view = table.take(keep)
    columns = {name: view.column(name) for name in table.columns}
    return replace(view, columns=columns, lines=table.lines[keep], rows=None)  # type: ignore[index]
