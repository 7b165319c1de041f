"""When a column with some words among its numbers or dates still is one of numbers or dates."""

from collections.abc import Callable

import numpy as np

from eout.core.arrays import Array
from eout.core.text import counted
from eout.table.cells import Cell, Coded, evenly_spaced
from eout.table.inference.missing import is_missing_number
from eout.table.inference.numbers import Reading
from eout.table.table import Table

_SAMPLE_ROWS = 300
FEW_VALUES = 12  # Fewer different numbers than this may as well be labels.


def worth_reading(table: Table, name: str, read: Callable[[Cell], object]) -> bool:
    """Say, from a sample of rows, whether `read` might understand most of a column."""
    cells = table.take(evenly_spaced(table.n_rows, _SAMPLE_ROWS)).column(name)
    assert isinstance(cells, Coded)
    filled = [cell for cell in cells.distinct if not is_missing_number(cell)]
    understood = sum(read(cell) is not None for cell in filled)
    return not filled or understood >= 0.2 * len(filled)


def mostly_parsed(table: Table, name: str, reading: Reading) -> bool:
    """Say whether a column's unparseable cells are few enough, or alike enough, to count as missing."""
    n_read = int(np.count_nonzero(reading.values == reading.values))
    if reading.unparseable is None or not n_read:
        return n_read > 0
    n_unparseable = int(reading.unparseable.sum())
    if n_unparseable < n_read and n_unparseable <= max(1, 0.02 * n_read):
        return True
    n_values = len(np.unique(reading.values[reading.values == reading.values]))
    if n_values < FEW_VALUES:  # Such as 0, 1, 2 and "many": a few labels, of which most happen to be numbers.
        return False
    words = table.take(reading.unparseable).column(name).coded().distinct
    return n_unparseable <= max(2, 0.06 * n_read) or len(words) <= min(5, n_values // 12)


def are_brackets(reading: Reading) -> bool:
    """Say whether cells such as "4+" and "<50K" name brackets, rather than cut off a measurement."""
    if reading.bounds is None:
        return False
    exact = reading.values[~reading.bounds]
    return len(np.unique(exact[exact == exact])) < FEW_VALUES - 1


def unparseable_note(table: Table, name: str, reading: Reading, noun: str) -> list[str]:
    if reading.unparseable is None:
        return []
    count = int(np.count_nonzero(reading.unparseable))
    return [
        unparseable_wording(table, name, reading.unparseable, noun).replace("{}", counted(count, "cell"), 1)
    ]


def unparseable_wording(table: Table, name: str, unparseable: Array, noun: str) -> str:
    """Return the note on unparseable cells, with {} for their number."""
    return f"{{}} could not be read as a {noun} and counted as missing ({table.example(name, unparseable)})"
