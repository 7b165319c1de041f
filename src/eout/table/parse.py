"""Reading any rows by the rules that were learned from the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import counted, listed
from eout.table.cells import shown
from eout.table.columns import Column, about
from eout.table.inference.ambiguities import WHOLE_TABLE
from eout.table.inference.dates import parse_dates
from eout.table.inference.labels import MISSING, UNSEEN, label_text
from eout.table.inference.numbers import parse_numbers
from eout.table.inference.unparseable import unparseable_wording
from eout.table.names import nearest_name
from eout.table.notes import Notes
from eout.table.table import Table


@dataclass
class Parsed:
    """Columns as arrays, under the names that they had in training.

    Numbers and dates (seconds since 1970) are float64, with NaN if missing. Categories are int32 positions
    among the levels, -1 if missing and -2 for an unseen label. Text is an object array, with "" if missing.
    """

    values: dict[str, Array]
    n_rows: int
    notes: list[str]


def parse_columns(table: Table, columns: Sequence[Column]) -> Parsed:
    """Find each input column by name and read it. Ids and constants are passed over."""
    parser = Parser(columns)
    values = {name: parser.parse(table, name, found) for name, found in parser.find(table).items()}
    return Parsed(values, table.n_rows, parser.sentences())


class Parser:
    """Reads input columns, and counts what it notes over all the batches of a table."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = {column.name: column for column in columns if column.kind in _PARSERS}
        self.notes: dict[str, Notes] = {}

    def find(self, table: Table) -> Mapping[str, str]:
        """Return the table's name for each input column."""
        found = table.match(list(self.columns))
        if missing := [
            name for name, column in self.columns.items() if not (name in found or column.is_optional)
        ]:
            raise _missing_columns(table, missing, found)
        return found

    def parse(self, table: Table, name: str, found_as: str) -> Array:
        column = self.columns[name]
        return _PARSERS[column.kind](table, found_as, column, self.notes.setdefault(name, Notes()))

    def sentences(self) -> list[str]:
        noted = (name for name in self.columns if name in self.notes and not self.columns[name].is_unused)
        return [sentence for name in noted for sentence in about(name, self.notes[name].sentences())]


class ParsedOnDemand(dict[str, Array]):
    """Parses a column when it is asked for. Only dates and text are kept, being asked for more than once."""

    def __init__(self, parser: Parser, table: Table) -> None:
        self.parser, self.table, self.found = parser, table, parser.find(table)

    def __missing__(self, name: str) -> Array:
        if name not in self.found:
            self.parser.notes.setdefault(name, Notes()).add(
                (0, ""), "no value was given, so the usual one was assumed"
            )
            blank = {"category": MISSING, "text": ""}.get(self.parser.columns[name].kind, np.nan)
            return np.full(self.table.n_rows, blank)
        values = self.parser.parse(self.table, name, self.found[name])
        return self.setdefault(name, values) if self.parser.columns[name].kind in ("date", "text") else values


def _missing_columns(table: Table, missing: list[str], found: dict[str, str]) -> InputError:
    spare = set(table.names) - {*found.values(), *table.training_names}
    nearest = nearest_name(missing[0], sorted(spare))
    hint = f" Is {shown(nearest)} meant to be {shown(missing[0])}?" if nearest else ""
    return InputError(
        f"The model needs {counted(len(missing), 'column')} that {table.title} lacks: "
        f"{listed([shown(name) for name in missing], 30)}.{hint}"
    )


def _measures(table: Table, name: str, column: Column, notes: Notes) -> Array:
    if column.kind == "date":
        reading = parse_dates(table, name, column.dates)
    else:
        reading = parse_numbers(table, name, column.numbers)
    values = reading.values
    for note in reading.notes:
        notes.add((0, note[-20:]), note)  # Notes of one kind differ only in their example, which comes first.
    n_missing = 0 if column.had_gaps and reading.unparseable is None else np.count_nonzero(np.isnan(values))
    if reading.unparseable is not None:
        if (
            n_missing == len(values)
            and len(table.take(reading.unparseable).column(name).coded().distinct) > 5
        ):
            _refuse_unparseable(table, name, column, reading.unparseable)
        n_missing -= (n_unparseable := np.count_nonzero(reading.unparseable))
        notes.count(
            (1,), n_unparseable, "cell", unparseable_wording(table, name, reading.unparseable, column.kind)
        )
    _note_first_missing(column, n_missing, notes)
    return _within_bounds(values, table, name, column, notes) if column.bounds else values


def _within_bounds(values: Array, table: Table, name: str, column: Column, notes: Notes) -> Array:
    low, high = column.bounds
    if not (is_far := (values < low) | (values > high)).any():
        return values
    sentence = (
        f"{{}} had a value far outside the training range ({table.example(name, is_far)}). "
        "The model knows nothing of such values, so do not rely on those predictions"
    )
    notes.count((3,), np.count_nonzero(is_far), "row", sentence)
    return np.clip(values, low, high)


def _refuse_unparseable(table: Table, name: str, column: Column, unparseable: Array) -> None:
    if WHOLE_TABLE in table.memo:
        table.memo[WHOLE_TABLE]()  # This is refused in turn, unless some other batch can be read.
        return
    raise InputError(
        f"Column {shown(name)} held {column.kind}s in training, but no cell of it in {table.title} "
        f"can be read as one: it has {table.example(name, unparseable)}."
    )


def _categories(table: Table, name: str, column: Column, notes: Notes) -> Array:
    cells = table.column(name).coded()
    positions = [column.lookup.position(cell) for cell in cells.distinct]
    codes = cells.spread(positions, np.int32)
    if UNSEEN in positions:
        example = table.example(name, unseen := codes == UNSEEN)
        sentence = f"{{}} had a label that training never saw ({example}), or saw too seldom to keep"
        notes.count((1,), np.count_nonzero(unseen), "row", sentence)
    if MISSING in positions:
        _note_first_missing(column, np.count_nonzero(codes == MISSING), notes)
    return codes


def _texts(table: Table, name: str, column: Column, notes: Notes) -> Array:
    cells = table.column(name).coded()
    return cells.spread(list(map(label_text, cells.distinct)), object)


def _note_first_missing(column: Column, n_missing: int | np.integer, notes: Notes) -> None:
    if not column.had_gaps:
        notes.count((2,), n_missing, "row", "{} had a missing value, which no training row had")


_PARSERS = {"number": _measures, "date": _measures, "category": _categories, "text": _texts}
