"""Columns that say which rows belong together: copies, groups and times."""

import hashlib
import math
import re

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.hashing import scramble
from eout.table.cells import EXACT_INTEGERS, Cell, Coder, Numbers, factorize, shown
from eout.table.columns import Column, holds_dates
from eout.table.inference.dates import ambiguous_dates, learn_dates, parse_dates
from eout.table.inference.labels import Levels, label_key, label_text, learn_labels
from eout.table.inference.moments import read_moment
from eout.table.inference.numbers import learn_numbers
from eout.table.inference.numerals import read_numeral
from eout.table.inference.numeric_times import time_spelling, to_seconds
from eout.table.table import Table

_PADDED = re.compile("0[0-9]+")  # A code's leading zeros matter.


def value_codes(table: Table, name: str) -> Array:
    """Return small whole numbers that are equal where the cells mean the same. Missing values equal each other."""
    cells = table.column(name)
    if isinstance(cells, Numbers):
        return factorize(cells.values)[1].astype(np.int64)
    keys: list[object] = list(map(_key, cells.distinct))
    words = [key for key in keys if key and isinstance(key, str)]
    if len(set(words)) < len(words):  # Some spellings share a key, and may yet be different labels.
        levels = Levels(list(learn_labels(cells)[0]))
        keys = [
            (key, levels.position(cell)) if key and isinstance(key, str) else key
            for key, cell in zip(keys, cells.distinct, strict=True)
        ]
    return cells.spread(Coder().encode(keys), np.int64)


def group_hashes(table: Table, name: str) -> Array:
    """Return a fixed hash of what each row's key means. Rows without a key form one group.

    Which rows are sealed depends on these values, so they must never change.
    """
    cells = table.column(name)
    if isinstance(cells, Numbers) and not (np.abs(cells.values) >= EXACT_INTEGERS).any():
        return _hash_numbers(cells.values.astype(np.float64))
    cells = cells.coded()
    keys = list(map(_key, cells.distinct))
    hashes = _hash_numbers(np.array([key if isinstance(key, float) else math.nan for key in keys]))
    for index, key in enumerate(keys):
        if key and isinstance(key, str):
            hashes[index] = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest(), "little")
    return cells.spread(hashes, np.uint64)


def time_axis(table: Table, name: str, column: Column | None = None) -> Array:
    """Return each row's time, such that equal differences are equal lengths of time.

    Dates, 20240131, 202401 and Unix times give seconds since 1970 in UTC. Years and other numbers stay as they
    are. `column` is how training read this column, for rows from another file.
    """
    if column and column.kind == "date" and not column.dates.guessed:
        reading = parse_dates(table, name, column.dates, utc=True)
    elif holds_dates(table, name):
        rule, reading = learn_dates(table, name, utc=True)
        if rule.guessed:
            raise ambiguous_dates(table, name)
    else:
        reading = learn_numbers(table, name)[1]
        in_training = [column.numbers.size] if column and column.kind == "number" else []
        if (spelling := time_spelling(np.append(reading.values, in_training))) not in ("", "yyyy"):
            reading = reading._replace(values=to_seconds(reading.values, spelling))
    if reading.unparseable is not None:
        raise InputError(
            f"The time column {shown(name)} has {table.example(name, reading.unparseable)} of {table.title}, "
            "which is not a time like the others. Write dates like 2024-01-31, or use plain numbers."
        )
    if (missing := np.isnan(reading.values)).any():
        raise InputError(
            f"The time column {shown(name)} is empty on {table.where(int(missing.argmax()))} of {table.title} "
            f"({missing.sum():,} in all), so the rows cannot be put in order. Fill in or remove those rows."
        )
    return reading.values


def _key(cell: Cell) -> float | str:
    """Return a number or a date as a float, and anything else as the text that its spellings share."""
    if not isinstance(cell, str) or not _PADDED.fullmatch(cell.strip()):
        numeral = read_numeral(cell)
        if numeral and not numeral.unit and abs(value := numeral.value(".")) < EXACT_INTEGERS:
            return value
    label = label_text(cell)
    if label[:4].isdigit() and (moment := read_moment(label)):
        return moment.dmy
    return label_key(label)


def _hash_numbers(values: Array) -> Array:
    # Adding zero makes -0.0 into 0.0, and NaN has many bit patterns.
    return scramble(np.where(np.isnan(values), np.uint64(2**64 - 1), (values + 0.0).view(np.uint64)))
