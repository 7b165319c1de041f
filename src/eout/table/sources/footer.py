"""Rows that are not data: totals and footnotes under a table, and a header that is printed again."""

import re
from collections.abc import Collection

import numpy as np

from eout.core.arrays import Array
from eout.core.text import counted
from eout.table.cells import Cell, Coded, shown
from eout.table.meaning.numbers import learn_numbers
from eout.table.meaning.numerals import read_numeral
from eout.table.names import folded
from eout.table.sources.layout import is_blank, is_value
from eout.table.table import Table

_TOTAL = re.compile(
    r"((grand|sub|overall)[ -]?)?(totals?|sum|average|mean)( (général|general|result|of all|\(.*\)))?:?"
    r"|(gesamt|gesamtsumme|gesamtergebnis|summe|totaal|totale|totalt|totaux|suma|summa|soma|razem|toplam"
    r"|итого|всего|合计|合計|总计|總計|総計|합계):?"
)
_NOTE = re.compile(
    r"(source|notes?|generated|exported|printed|copyright|end of|page \d)\b|[*#©]+ |```|\(\d+ rows?\)"
)
_MOST_FOOTER_ROWS = 30
_ROWS_COMPARED = 50


def without_footer(table: Table, short_lines: Collection[int], blank_lines: Collection[int]) -> Table:
    """Return a view of the rows that are data, and note the others."""
    assert table.lines is not None
    end, notes = table.n_rows, []
    while end > max(1, table.n_rows - _MOST_FOOTER_ROWS) and len(table.columns) > 1:
        row, line = end - 1, int(table.lines[end - 1])
        filled = {name: cell for name in table.columns if not is_blank(cell := table.at(name, row))}
        if _is_totals_row(table, row, filled):
            notes.append(f"Skipped {table.where(row)}, which holds totals.")
        elif _is_footnote(table, row, filled, line in short_lines, line - 1 in blank_lines):
            notes.append(
                f"Skipped {table.where(row)}, a note under the table: {shown(next(iter(filled.values())))}."
            )
        else:
            break
        end -= 1
    keep = np.arange(table.n_rows) < end
    if len(repeats := _repeated_headers(table)):
        keep[repeats] = False
        notes.append(
            f"Skipped {counted(len(repeats), 'repeat')} of the header (first on {table.where(repeats[0])})."
        )
    table.notes += reversed(notes)
    return table if keep.all() else table.take(keep)


def _above(table: Table, name: str, row: int) -> list[Cell]:
    """Return some of a column's cells from the top, clear of any other footer rows."""
    return [table.at(name, other) for other in range(min(row, max(1, row - 3), _ROWS_COMPARED))]


def _holds_values(table: Table, name: str, row: int) -> bool:
    cells = [cell for cell in _above(table, name, row) if not is_blank(cell)]
    return bool(cells) and sum(map(is_value, cells)) >= 0.9 * len(cells)


def _is_totals_row(table: Table, row: int, filled: dict[str, Cell]) -> bool:
    """A company may be called Total, so the word alone is never enough."""
    words = {name: cell for name, cell in filled.items() if not is_value(cell)}
    emptied = len(filled) < len(table.columns) and any(
        name not in filled and not any(map(is_blank, _above(table, name, row))) for name in table.columns
    )
    if not words:
        return emptied and row >= 3 and len(filled) > 1 and _count_sums(table, row, filled) == len(filled)
    name, label = next(iter(words.items()))
    if len(words) > 1 and not all(str(cell).strip() == "-" for cell in list(words.values())[1:]):
        return False
    if not _TOTAL.fullmatch(folded(str(label))[:100]) or label in _above(table, name, row):
        return False
    return emptied or _holds_values(table, name, row) or _count_sums(table, row, filled) > 0


def _count_sums(table: Table, row: int, filled: dict[str, Cell]) -> int:
    """Count a row's numbers that are the sum of those above."""
    above, count = table.take(np.arange(row)), 0
    for name, cell in filled.items():
        if numeral := read_numeral(cell):
            rule, reading = learn_numbers(above, name)
            values = reading.values[np.abs(reading.values) < 1e200]
            total = numeral.value(rule.decimal)
            count += bool(total and len(values) > 1 and np.isclose(values.sum(), total, rtol=1e-4, atol=0))
    return count


def _is_footnote(table: Table, row: int, filled: dict[str, Cell], short: bool, after_blank: bool) -> bool:
    if not filled:
        return False
    name, text = next(iter(filled.items()))
    if name != next(iter(table.columns)) or not isinstance(text, str) or is_value(text):
        return False
    if _NOTE.match(text.strip().lower()) and (short or len(filled) == 1):
        return not any(_NOTE.match(str(cell).lower()) for cell in _above(table, name, row))
    if len(filled) > 1 or " " not in text.strip():
        return False
    return (
        after_blank
        or _holds_values(table, name, row)
        or (
            short
            and len(table.columns) > 2
            and not any(" " in str(cell).strip() for cell in _above(table, name, row))
        )
    )


def _repeated_headers(table: Table) -> Array:
    """Find the headers of files that were joined end to end."""
    rows = np.arange(0 if table.headerless or len(table.columns) < 2 else table.n_rows)
    for name, cells in sorted(table.columns.items(), key=lambda item: isinstance(item[1], Coded)):
        if not len(rows) or not isinstance(cells, Coded):
            return rows[:0]
        some = cells.take(rows)
        rows = rows[some.spread([str(cell).strip() == name for cell in some.distinct], bool)]
    return rows
