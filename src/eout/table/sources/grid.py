"""From the rows of a text file or a sheet to a table."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import counted
from eout.table.cells import Cells, Coded, Coder, shown
from eout.table.limits import check_width
from eout.table.names import header_names, positions
from eout.table.sources.footer import without_footer
from eout.table.sources.layout import HEAD_ROWS, Hints, Layout, Row, find_layout, is_blank, n_filled
from eout.table.table import Table

_BLOCK_CELLS = 50_000


class Body(NamedTuple):
    """The rows under the header, without the blank ones."""

    columns: list[Cells]
    lines: Array
    short: dict[int, int]  # The number of cells on each line that has too few.
    blank_lines: list[int]


Shortcut = Callable[[Layout, list[Row]], Body | None]


def from_rows(rows: Iterator[Row], table: Table, hints: Hints, shortcut: Shortcut | None = None) -> Table:
    """Fill an empty table from rows. `shortcut` may read the body in some faster way, or decline."""
    seen, head, has_more = [], [], False
    for row in rows:
        seen.append(row)
        if any(not is_blank(cell) for cell in row.cells):
            check_width(len(row.cells), table.title)
            head.append(row)
            if has_more := len(head) >= (HEAD_ROWS if len(row.cells) < 200 else HEAD_ROWS // 4):
                break
    if not head:
        raise InputError(f"There is nothing in {table.title}.")
    layout = find_layout(head, hints, table.line_word)
    body = shortcut(layout, head[layout.start :]) if shortcut and has_more else None
    if body is None:
        above = head[layout.start - 1].line if layout.header else head[layout.start].line - 1
        body = _gather(itertools.chain((row for row in seen if row.line > above), rows), layout, table)
    table.columns = _named(body.columns, layout, table.title, hints)
    table.n_rows, table.lines, table.headerless = len(body.lines), body.lines, layout.header is None
    table.notes += layout.notes
    if not table.n_rows:
        return table
    if inner := [line for line in body.blank_lines if body.lines[0] < line < body.lines[-1]]:
        table.notes.append(
            f"Skipped {counted(len(inner), 'empty row')} (first on {table.line_word} {inner[0]})."
        )
    table = without_footer(table, body.short, body.blank_lines)
    _check_short_rows(table, body, layout)
    return table


def _gather(rows: Iterator[Row], layout: Layout, table: Table) -> Body:
    width = layout.width
    body = Body([], np.empty(0, np.int64), {}, [])
    coders = [Coder() for _ in range(width)]
    codes: list[list[Array]] = [[np.empty(0, np.int32)] for _ in range(width)]
    lines = [body.lines]
    regular = _regular_rows(rows, layout, table, body)
    while block := list(itertools.islice(regular, max(100, _BLOCK_CELLS // width))):
        block_lines, block_cells = zip(*block, strict=True)
        lines.append(np.array(block_lines))
        for coder, parts, cells in zip(coders, codes, zip(*block_cells, strict=True), strict=True):
            parts.append(coder.encode(cells))
    columns: list[Cells] = [
        Coded(np.concatenate(parts), list(coder)) for coder, parts in zip(coders, codes, strict=True)
    ]
    return body._replace(columns=columns, lines=np.concatenate(lines))


def _regular_rows(rows: Iterator[Row], layout: Layout, table: Table, body: Body) -> Iterator[Row]:
    """Yield rows of the table's width, and note the blank and the short ones in `body`."""
    width = layout.width
    for row in rows:
        line, cells = row
        if (
            not (cells and cells[0] and not is_blank(cells[0]))
            and not n_filled(cells)
            and (width > 1 or not cells)
        ):
            body.blank_lines.append(line)
            continue
        if width == 1:  # With one column, an empty line between rows is a row whose cell is empty.
            yield from (Row(blank, [""]) for blank in body.blank_lines)
            body.blank_lines.clear()
        if len(cells) != width:
            if n_filled(cells[width:]):
                extra = next(cell for cell in cells[width:] if not is_blank(cell))
                raise InputError(
                    f"{table.line_word.capitalize()} {line} of {table.title} has {len(cells)} cells, but the "
                    f"table has {counted(width, 'column')}: {shown(extra)} is left over. "
                    "A cell that holds the separator must be in double quotes."
                )
            if len(cells) < layout.required:
                body.short[line] = len(cells)
            row = Row(line, (cells + [""] * width)[:width])
        yield row


def _named(columns: list[Cells], layout: Layout, title: str, hints: Hints) -> dict[str, Cells]:
    def is_empty(cells: Cells) -> bool:
        return isinstance(cells, Coded) and all(map(is_blank, cells.distinct))

    if layout.header is None:
        while len(columns) > 1 and is_empty(columns[-1]) and not hints.like:
            columns.pop()
        return dict(zip(positions(len(columns)), columns, strict=True))
    named = zip(header_names(layout.header, title), layout.header, columns, strict=True)
    return {name: cells for name, given, cells in named if not (is_blank(given) and is_empty(cells))}


def _check_short_rows(table: Table, body: Body, layout: Layout) -> None:
    """Refuse a row with too few cells, unless the file's habit is to leave out a line's last empty cells."""
    kept = body.lines if table.rows is None else body.lines[table.rows]
    if not body.short or not (is_short := np.isin(kept, list(body.short))).any():
        return
    row, count = int(is_short.argmax()), int(is_short.sum())
    ends_filled = not any(map(is_blank, table.take(~is_short).column(table.names[-1]).coded().distinct))
    if table.headerless or count < max(3, 0.02 * len(kept)) or not ends_filled or count == len(kept):
        raise InputError(
            f"{table.where(row).capitalize()} of {table.title} has {counted(body.short[kept[row]], 'cell')}, "
            f"but the table has {layout.required} columns, so there is no telling which is missing."
        )
    table.notes.append(f"{count:,} rows end early (first on {table.where(row)}); the rest counts as empty.")
