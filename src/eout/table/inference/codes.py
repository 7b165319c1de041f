"""Numbers that are labels, since a float would lose part of their spelling: 007, 1.10 and very long ones."""

import re
from collections import Counter

import numpy as np

from eout.core.arrays import Array
from eout.table.cells import EXACT_INTEGERS, Coded, Numbers, evenly_spaced
from eout.table.inference.ids import evenly_spread, named_as_id, named_as_measure
from eout.table.inference.missing import is_missing_number
from eout.table.inference.numeric_times import time_spelling
from eout.table.table import Table

_OUTLINE = re.compile(r"[0-9]+(?:\.(0|[1-9][0-9]?))?")
_CHEAP_CELLS = 200_000  # Up to here, reading a column again for its spelling costs next to nothing.


def holds_codes(table: Table, name: str, values: Array, *, whole: bool) -> bool:
    """Say whether a column that reads as these numbers holds labels instead."""
    if not whole:
        return _are_outline_numbers(table, name, values)
    return _are_too_long(table, name, values) or (
        (width := _padded_width(table, name)) > 0 and not _are_amounts(name, values, width)
    )


def _are_too_long(table: Table, name: str, values: Array) -> bool:
    sample = np.abs(values[evenly_spaced(len(values), 200)])
    if 2 * np.count_nonzero(sample >= EXACT_INTEGERS) <= np.count_nonzero(sample == sample):
        return False
    are_nanoseconds = time_spelling(sample) and np.nanmax(sample) > np.nanmin(sample) + 1e9
    if not named_as_id(name) and (named_as_measure(name) or are_nanoseconds):
        return False
    cells = table.take(evenly_spaced(table.n_rows, 200)).column(name).coded().distinct
    return all(is_missing_number(cell) or str(cell).strip().lstrip("-").isdigit() for cell in cells)


def _padded_width(table: Table, name: str) -> int:
    """Return the number of digits if leading zeros are the column's habit, and otherwise 0."""
    if isinstance(table.columns[name], Numbers):
        return 0
    cells = table.column(name).coded()
    padded = [
        isinstance(cell, str) and re.fullmatch(r"\s*0[0-9]+\s*", cell) is not None for cell in cells.distinct
    ]
    if not any(padded) or any(
        re.fullmatch(r"[-+\d]*[.,eE][-+.\deE]*\d", str(cell)) for cell in cells.distinct
    ):
        return 0
    widths = {len(text) for cell in cells.distinct if (text := str(cell).strip()).isdigit()}
    is_habit = len(widths) == 1 or cells.counts() @ np.array(padded) > max(1, 0.02 * table.n_rows)
    return min(*widths, 300) if is_habit else 0


def _are_amounts(name: str, values: Array, width: int) -> bool:
    """Say whether padded numbers are amounts, as a file with fixed widths writes them."""
    known = values[values == values]
    distinct = np.unique(known)
    if named_as_id(name) or len(distinct) <= 31:
        return False
    if named_as_measure(name) or distinct[0] < 0:
        return True
    # Postal codes fill their width, and serial numbers are dealt out evenly. An amount's field has room to spare.
    has_room = np.quantile(known, 0.9) < 10 ** (width - 1)
    is_flat = evenly_spread(distinct) or len(distinct) == len(known) > 0.5 * (distinct[-1] - distinct[0])
    return bool(has_room and width > 5 and len(distinct) > 0.3 * len(known) and not is_flat)


def _are_outline_numbers(table: Table, name: str, values: Array) -> bool:
    """Say whether 1.1 and 1.10 are both common, in a column that counts 1.1, 1.2 and so on."""
    cells = table.columns[name]
    if isinstance(cells, Numbers) and not cells.spelling:
        return False
    for sample in (values[:32], values[evenly_spaced(len(values), 2000)]):
        sample = sample[sample == sample]
        hundredths = sample % 1 * 100
        whole = np.rint(hundredths)
        if (
            (sample < 0).any()
            or (np.abs(hundredths - whole) > 1e-6).any()
            or ((whole > 0) & (whole < 10)).any()
        ):
            return False
    if table.n_rows * len(table.columns) > _CHEAP_CELLS and not (whole % 10).any():
        tens, twenties = (np.count_nonzero(whole == tenth) for tenth in (10, 20))
        if tens <= twenties + 4 * np.sqrt(tens + twenties):  # Tenths of a measurement, with no surplus of .1.
            return False
    return _has_twins(table.column(name).coded())


def _has_twins(cells: Coded) -> bool:
    rows: Counter[str] = Counter()
    for cell, count in zip(cells.distinct, cells.counts().tolist(), strict=True):
        if not is_missing_number(cell):
            if not _OUTLINE.fullmatch(text := str(cell).strip()):
                return False
            rows[text] += count
    minors = {text.partition(".")[2] for text in rows}
    twins = [text for text in rows if "." in text and text + "0" in rows]
    # Amounts written both ways have 1.5 and 1.50, which no outline has without a 1.49.
    counted_up_to = all(10 * int(text[-1]) <= max(30, len(minors)) for text in twins)
    short, long = (sum(rows[text + zero] for text in twins) for zero in ("", "0"))
    return counted_up_to and min(short, long) >= max(3, 0.1 * (short + long))
