"""Rows that are not data: totals and footnotes under a table, and a header that is printed again."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.table.cells import Cell, Coded, shown
from eout.table.inference.numbers import learn_numbers
from eout.table.inference.numerals import read_numeral
from eout.table.names import folded
from eout.table.readers.layout import is_blank, is_value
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

Earlier = Callable[[], Iterable[Table]]


def find_footer(
    table: Table, short_lines: Collection[int], blank_lines: Collection[int], earlier: Earlier, surely: bool
) -> dict[int, str]:
    """Return the rows at the end that are not data, with a note on each. `earlier` reads the batches above.

    `surely` keeps a row that could be data. Empty rows around a footer belong to it, and get no note.
    """
    assert table.lines is not None
    notes, empty = {}, []
    for row in reversed(range(max(1, table.n_rows - _MOST_FOOTER_ROWS), table.n_rows)):
        line = int(table.lines[row])
        filled = _filled(table, row)
        if len(table.columns) < 2:
            break
        after_blank = line - 1 in blank_lines or not _filled(table, row - 1)
        if not filled:
            empty.append(row)
        elif _is_totals_row(table, row, filled, earlier):
            notes[row] = f"Skipped {table.where(row)}, which holds totals."
        elif _is_footnote(table, row, filled, line in short_lines, after_blank, surely):
            text = shown(next(iter(filled.values())))
            notes[row] = f"Skipped {table.where(row)}, a note under the table: {text}."
        else:
            break
    return notes and notes | dict.fromkeys(empty, "")


def _filled(table: Table, row: int) -> dict[str, Cell]:
    return {name: cell for name in table.columns if not is_blank(cell := table.at(name, row))}


def _above(table: Table, name: str, row: int) -> list[Cell]:
    """Return some of a column's cells from the top, clear of any other footer rows."""
    return [table.at(name, other) for other in range(min(row, max(1, row - 3), _ROWS_COMPARED))]


def _holds_values(table: Table, name: str, row: int) -> bool:
    cells = [cell for cell in _above(table, name, row) if not is_blank(cell)]
    return bool(cells) and sum(map(is_value, cells)) >= 0.9 * len(cells)


def _is_totals_row(table: Table, row: int, filled: dict[str, Cell], earlier: Earlier) -> bool:
    """A company may be called Total, so the word alone is never enough."""
    words = {name: cell for name, cell in filled.items() if not is_value(cell)}
    emptied = len(filled) < len(table.columns) and any(
        name not in filled and not any(map(is_blank, _above(table, name, row))) for name in table.columns
    )
    if not words:
        return (
            emptied
            and row >= 3
            and len(filled) > 1
            and _count_sums(table, row, filled, earlier) == len(filled)
        )
    name, label = next(iter(words.items()))
    if len(words) > 1 and not all(str(cell).strip() == "-" for cell in list(words.values())[1:]):
        return False
    if not _TOTAL.fullmatch(folded(str(label))[:100]) or label in _above(table, name, row):
        return False
    return emptied or _holds_values(table, name, row) or _count_sums(table, row, filled, earlier) > 0


def _count_sums(table: Table, row: int, filled: dict[str, Cell], earlier: Earlier) -> int:
    """Count a row's numbers that are the sum of those above."""
    numerals = {name: numeral for name, cell in filled.items() if (numeral := read_numeral(cell))}
    sums, counts, stated = defaultdict[str, float](float), Counter[str](), {}
    for above in itertools.chain(earlier(), [table.take(np.arange(row))]):
        for name, numeral in numerals.items():
            rule, reading = learn_numbers(above, name)
            values = reading.values[np.abs(reading.values) < 1e200]
            sums[name] += values.sum()
            counts[name] += len(values)
            stated[name] = numeral.value(rule.decimal)
    return sum(
        bool(total and counts[name] > 1 and np.isclose(sums[name], total, rtol=1e-4, atol=0))
        for name, total in stated.items()
    )


def _is_footnote(
    table: Table, row: int, filled: dict[str, Cell], short: bool, after_blank: bool, surely: bool
) -> bool:
    name, text = next(iter(filled.items()))
    if name != next(iter(table.columns)) or not isinstance(text, str) or is_value(text):
        return False
    if _NOTE.match(text.strip().lower()) and (short or len(filled) == 1):
        return not any(_NOTE.match(str(cell).lower()) for cell in _above(table, name, row))
    if len(filled) > 1 or " " not in text.strip() or (surely and not short and not after_blank):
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


def repeated_headers(table: Table) -> Array:
    """Find the headers of files that were joined end to end. One in another order is refused."""
    rows = np.arange(0 if table.headerless or len(table.columns) < 2 else table.n_rows)
    columns = [cells for cells in table.columns.values() if isinstance(cells, Coded)]
    if len(columns) < len(table.columns):
        return rows[:0]
    names = ["" if re.fullmatch(r"column \d+", name) else _as_name(name) for name in table.columns]
    known = {*names, *map(_as_name, table.columns)}
    for cells in sorted(columns, key=lambda cells: len(cells.distinct)):
        if not len(rows):
            return rows
        some = cells.take(rows)
        rows = rows[some.spread([_as_name(cell) in known for cell in some.distinct], bool)]
    repeats = []
    for row in rows.tolist():
        found = [_as_name(cells.at(row)) for cells in columns]
        if any(found) and found in (names, list(map(_as_name, table.columns))):
            repeats.append(row)
        elif sorted(found) == sorted(names) and any(
            _holds_values(table, name, table.n_rows) for name in table.columns
        ):
            raise second_header(f"{table.where(row).capitalize()} of {table.title}")
    return np.array(repeats, np.intp)


def _as_name(cell: Cell) -> str:
    return "" if cell is None else str(cell).strip('\ufeff" \t').lower()


def second_header(place: str) -> InputError:
    return InputError(
        f"{place} is a second header, with other columns than the first. Give each table its own file, "
        "or start at this one with --header."
    )


def section_titles(table: Table, headers: Array, short_lines: Collection[int], has_title: bool) -> list[int]:
    """Return the titles, and the empty rows, just above the headers that are printed again."""
    assert table.lines is not None
    titles = []
    for header in headers.tolist():
        for row in reversed(range(header)):
            filled = _filled(table, row)
            may_be_title = has_title or table.lines[row] in short_lines
            if filled and not (
                may_be_title and list(filled) == table.names[:1] and not is_value(*filled.values())
            ):
                break
            titles.append(row)
    return titles
