"""Telling a quoted cell of several lines from rows that lie between two stray quotes."""

import numpy as np

from eout.core.errors import InputError
from eout.table.cells import Coded
from eout.table.readers.grid import Body, Head
from eout.table.readers.layout import is_blank, is_value


class StrayQuoteError(InputError):
    pass


def stray_quote(line: int, title: str, fault: str) -> StrayQuoteError:
    return StrayQuoteError(
        f"A quote on line {line} of {title} opens a cell {fault}. If quotes are ordinary characters in this "
        'file, use --quote none. Otherwise close it, and write a quote inside a quoted cell twice ("").'
    )


def refuse_swallowed_rows(body: Body, next_line: int, separator: str, head: Head) -> None:
    required = head.layout.required
    tall = np.flatnonzero(np.diff(body.lines, append=next_line) > 1)
    for position, cells in enumerate(body.columns if len(tall) else ()):
        if not isinstance(cells, Coded):
            continue
        for row, code in zip(tall.tolist(), cells.codes[tall].tolist(), strict=True):
            cell = cells.distinct[code]
            if separator not in cell or len(lines := list(filter(None, cell.splitlines()))) < 2:
                continue
            line = int(body.lines[row])
            # A quote inside the cell was doubled, by a writer that knew the rules.
            if body.uneven.get(line, required) < required or (
                '"' not in cell and _are_rows(lines, position, separator, head)
            ):
                fault = (
                    f"that takes in {len(lines) - 1:,} more of its lines, which look like rows "
                    "(if they are one cell, give the quote with --quote)"
                )
                raise stray_quote(line, head.blank.title, fault)


def _are_rows(lines: list[str], position: int, separator: str, head: Head) -> bool:
    """Say whether a cell's lines have a cell for each column, of the kind that the column holds."""
    width = head.layout.width
    if sum(line.count(separator) for line in lines) != (len(lines) - 1) * (width - 1):
        return False
    rows = [line.split(separator) for line in lines]
    rows[0][:0], rows[-1][len(rows[-1]) :] = [""] * position, [""] * (width - 1 - position)
    if any(len(row) != width for row in rows):
        return False
    fits: list[bool] = []
    for at in set(range(width)) - {position}:
        column = [row.cells[at] for row in head.rows if at < len(row.cells) and not is_blank(row.cells[at])]
        cells = [row[at].strip() for row in rows[:20] if not is_blank(row[at])]
        if 2 * sum(map(is_value, column)) > len(column):
            fits += map(is_value, cells)
        elif 2 * len(set(column)) <= len(column):
            fits += [cell in column for cell in cells]
    # Where no column tells, prose may still have a comma on each of a few lines, but hardly a tab.
    return 2 * sum(fits) > len(fits) if fits else separator == "\t" or len(lines) * (width - 1) > 4
