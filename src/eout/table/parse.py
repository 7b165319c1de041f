"""Reading any rows by the rules that were learned from the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import counted, listed
from eout.table.cells import shown
from eout.table.columns import Column, about
from eout.table.meaning.dates import parse_dates
from eout.table.meaning.labels import MISSING, UNSEEN, label_text
from eout.table.meaning.numbers import parse_numbers
from eout.table.meaning.strays import stray_note
from eout.table.names import nearest_name
from eout.table.table import Table


@dataclass
class Parsed:
    """Columns as arrays, under the names that they had in training.

    Numbers and dates (seconds since 1970) are float64 with NaN for a gap. Categories are int32 positions
    among the levels, -1 for a gap and -2 for an unseen label. Text is an object array with "" for a gap.
    """

    values: dict[str, Array]
    n_rows: int
    notes: list[str]


def parse_columns(table: Table, columns: Sequence[Column]) -> Parsed:
    """Find each input column by name and read it. Ids and constants are passed over."""
    inputs = [column for column in columns if column.kind in _PARSERS]
    found = table.match([column.name for column in inputs])
    if len(found) < len(inputs):
        raise _missing_columns(table, [column.name for column in inputs if column.name not in found], found)
    parsed = Parsed({}, table.n_rows, [])
    for column in inputs:
        parsed.values[column.name], notes = _PARSERS[column.kind](table, found[column.name], column)
        if notes:
            parsed.notes += about(column.name, notes)
    return parsed


def _missing_columns(table: Table, missing: list[str], found: dict[str, str]) -> InputError:
    spare = set(table.names) - {*found.values(), *table.training_names}
    nearest = nearest_name(missing[0], sorted(spare))
    hint = f" Is {shown(nearest)} meant to be {shown(missing[0])}?" if nearest else ""
    return InputError(
        f"The model needs {counted(len(missing), 'column')} that {table.title} lacks: "
        f"{listed([shown(name) for name in missing], 30)}.{hint}"
    )


def _measures(table: Table, name: str, column: Column) -> tuple[Array, list[str]]:
    if column.kind == "date":
        reading = parse_dates(table, name, column.dates)
    else:
        reading = parse_numbers(table, name, column.numbers)
    values, notes = reading.values, list(reading.notes)
    n_gaps = 0 if column.had_gaps and reading.unreadable is None else np.count_nonzero(np.isnan(values))
    if reading.unreadable is not None:
        if n_gaps == len(values) and len(table.take(reading.unreadable).column(name).coded().distinct) > 5:
            raise InputError(
                f"Column {shown(name)} held {column.kind}s in training, but no cell of it in {table.title} "
                f"can be read as one: it has {table.example(name, reading.unreadable)}."
            )
        n_gaps -= np.count_nonzero(reading.unreadable)
        notes += stray_note(table, name, reading, column.kind)
    return values, notes + _first_gaps(column, n_gaps)


def _categories(table: Table, name: str, column: Column) -> tuple[Array, list[str]]:
    cells = table.column(name).coded()
    positions = [column.lookup.position(cell) for cell in cells.distinct]
    codes, notes = cells.spread(positions, np.int32), []
    if UNSEEN in positions:
        unseen = codes == UNSEEN
        count = counted(int(np.count_nonzero(unseen)), "row")
        notes.append(f"{count} had a label that training never saw ({table.example(name, unseen)})")
    if MISSING in positions:
        notes += _first_gaps(column, np.count_nonzero(codes == MISSING))
    return codes, notes


def _texts(table: Table, name: str, column: Column) -> tuple[Array, list[str]]:
    cells = table.column(name).coded()
    return cells.spread(list(map(label_text, cells.distinct)), object), []


def _first_gaps(column: Column, n_gaps: int | np.integer) -> list[str]:
    if column.had_gaps or not n_gaps:
        return []
    return [f"{counted(int(n_gaps), 'row')} had a missing value, which no training row had"]


_PARSERS = {"number": _measures, "date": _measures, "category": _categories, "text": _texts}
