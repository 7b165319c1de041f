"""Telling row numbers and ids from measurements that merely never repeat."""

import itertools
import re

import numpy as np

from eout.core.arrays import Array
from eout.table.cells import Coded, Numbers, evenly_spaced
from eout.table.inference.labels import label_text
from eout.table.inference.numeric_times import time_spelling
from eout.table.names import words_of
from eout.table.table import Table

_ID_WORD = re.compile(r"ids?|key|#|idx|ref|serial|obs|row(num|no|names?)?|unnamed|identifier|[ug]uid|sku|mrn")
# These also end the names of measurements: copy number, lines of code, lactic acid.
_AMBIGUOUS_ID_WORD = re.compile(
    r"no|nr|num|number|index|code|order|account|\w*(nummer|编号|番号)|(?!(.*aid|(max|min)?bid|grid|covid|valid)$)[a-z]+id"
)
_AMOUNT_WORD = re.compile(
    r"(price|cost|amount|salary|income|revenue|sale|value|total|count|balance|population|area|size|weight"
    r"|height|length|distance|score|temp|temperature|mileage|view|quantity|dose)s?"
)
# Measurements that can go up in ones, just as a counter does.
_AXIS_WORD = re.compile(
    r"(age|year|month|week|hour|minute|second|timestamp|epoch|duration|depth|wavelength|rank|x|t)s?"
    r"|\w*(day|date|time)s?"
)
COUNTS_ROWS = "numbers the rows"
_MIN_ROWS = 5
_NEARLY_ALL = 0.95


def named_as_id(name: str) -> bool:
    return _surely_named_as_id(name) or (_ends_like_an_id(name) and not _has_word(name, _AMOUNT_WORD))


def named_as_measure(name: str) -> bool:
    return _has_word(name, _AXIS_WORD) or (_has_word(name, _AMOUNT_WORD) and not _ends_like_an_id(name))


def _surely_named_as_id(name: str) -> bool:
    words = words_of(name) or [""]
    if "id" in (words[0], words[-1]) or name.startswith("__index_level_"):  # pandas' index in Parquet.
        return True
    return bool(_ID_WORD.fullmatch(words[-1])) and not _has_word(name, _AXIS_WORD)


def _ends_like_an_id(name: str) -> bool:
    return any(map(_AMBIGUOUS_ID_WORD.fullmatch, words_of(name)[-1:])) and not _has_word(name, _AXIS_WORD)


def _has_word(name: str, word: re.Pattern[str]) -> bool:
    return name != "X" and any(map(word.fullmatch, words_of(name)))  # R calls a column of row names X.


def whole_number_id(table: Table, name: str, values: Array) -> str:
    """Return why a column of whole numbers is an id, or "" if it is not one."""
    surely_named = _surely_named_as_id(name)
    known = values == values
    n_filled = np.count_nonzero(known)
    if n_filled < max(_MIN_ROWS, 0.5 * len(values)) or (named_as_measure(name) and not surely_named):
        return ""
    if np.fmax.reduce(values) < np.fmin.reduce(values) + 0.1 * n_filled:
        return ""
    filled = np.flatnonzero(known)
    in_order = values[filled]
    ordered = np.sort(in_order)
    steps = np.diff(ordered)
    n_distinct = 1 + int(np.count_nonzero(steps))
    repeats = _true_repeats(table, name, filled, in_order, n_distinct)
    if n_distinct < _MIN_ROWS or repeats > (1 - _NEARLY_ALL) * len(filled):
        return ""
    low, high = ordered[0], ordered[-1]
    rising = (in_order[1:] >= in_order[:-1]).all()
    long_and_alike = low >= 1e5 and high < 10 * low
    if surely_named or (
        named_as_id(name) and low >= 0 and (rising or long_and_alike or evenly_spread(np.unique(ordered)))
    ):
        return "named as an id, and different in every row"
    only_input = len(table.columns) <= 2 and not name.startswith("column ")  # As x is in a table of x and y.
    if low < 0 or only_input or time_spelling(ordered):
        return ""
    # A measurement ties about half as often as it differs by exactly one. A counter never ties.
    if np.count_nonzero(steps == 1) >= 20 * (1 + repeats):
        return COUNTS_ROWS
    if repeats or n_distinct < 8:
        return ""
    if n_distinct > (0.6 if rising else 1) * (high - low):
        return COUNTS_ROWS
    if rising and n_distinct >= 30 and evenly_spread(np.unique(ordered)):
        return COUNTS_ROWS
    if n_distinct >= 30 and low >= 1e8 and len(str(int(low))) == len(str(int(high))):
        return "a long number that is different in every row"
    return ""


def is_sorted_measure(table: Table, values: Array, target: Array) -> bool:
    """Say whether numbers that seem to count the rows are a measurement by which the table was sorted.

    They are if they predict the target, unless they count evenly down a table that is sorted by its target.
    """
    rows = np.flatnonzero((values == values) & (target == target))
    steps, target = np.diff(values[rows]), target[rows]
    if len(rows) < 20 or ((steps < 0).any() and (steps > 0).any()):
        return False
    _, levels, counts = np.unique(target, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[levels] - len(rows) / 2
    n_blocks = min(20, len(rows) // 5)
    blocks = np.arange(len(rows)) * n_blocks // len(rows)
    explained = (np.bincount(blocks, ranks) ** 2 / np.bincount(blocks)).sum() / max(ranks @ ranks, 1)
    if explained < max(0.05, (n_blocks + 5 * np.sqrt(2 * n_blocks)) / len(rows) * (1 - explained)):
        return False
    paces = steps / np.maximum(1, np.abs(np.diff(rows if table.rows is None else table.rows[rows])))
    if np.mean(paces == np.median(paces)) < 0.5:
        return True
    changes = np.sign(np.diff(levels))
    n_changes = np.count_nonzero(changes)
    in_runs = n_changes < 2 * len(counts) <= len(rows) / 2
    # A row number also follows any drift in the table, so it must explain much to be more than that.
    return bool(explained >= 0.5 and not in_runs and abs(changes.sum()) < 0.9 * n_changes)


def label_id(table: Table, name: str, cells: Coded, labels: dict[str, int]) -> tuple[str, str]:
    """Return the kind, "id" or "text", of labels that seldom repeat, and why; or two empty strings."""
    named, n_filled = named_as_id(name), sum(labels.values())
    if len(labels) < (_MIN_ROWS if named else 20) or len(labels) < 0.1 * n_filled:
        return "", ""
    if len(labels) < _NEARLY_ALL * n_filled:
        filled = np.flatnonzero(cells.spread([bool(label_text(cell)) for cell in cells.distinct], bool))
        if (
            _true_repeats(table, name, filled, cells.codes[filled], len(labels))
            > (1 - _NEARLY_ALL) * n_filled
        ):
            return "", ""
    sample = list(labels)[:: max(1, len(labels) // 200)]
    codes = sum(re.fullmatch(r"(\w+ )?\S*\d\S*|\S+@\S+", label[:100]) is not None for label in sample)
    if named or codes >= 0.9 * len(sample):
        return "id", "a code that is different in every row"
    return "text", "different in nearly every row"


def _true_repeats(table: Table, name: str, rows: Array, keys: Array, n_distinct: int) -> float:
    """Estimate how many rows repeat an earlier row's key without being a copy of that row."""
    n_repeats = len(rows) - n_distinct
    others = [other for other in itertools.islice(table.columns, 50) if other != name]
    if not n_repeats or len(others) < 2 or n_distinct < 0.1 * len(rows):
        return n_repeats
    some = np.unique(keys[evenly_spaced(len(keys), 1000)])
    chosen = np.flatnonzero(np.isin(keys, some))
    chosen = chosen[np.argsort(keys[chosen], kind="stable")]
    pairs = np.flatnonzero(keys[chosen[1:]] == keys[chosen[:-1]])
    if not len(pairs):
        return n_repeats
    both = table.take(rows[np.concatenate([chosen[pairs], chosen[pairs + 1]])])
    differences = np.zeros(len(pairs), int)
    for other in others:
        cells = both.column(other)
        first, second = (cells.values if isinstance(cells, Numbers) else cells.codes).reshape(2, -1)
        differences += (first != second) & ((first == first) | (second == second))
    # In a wide table, a copy may have a row number of its own.
    return n_repeats * float(np.mean(differences > (len(others) >= 6)))


def evenly_spread(ordered: Array) -> bool:
    """Say whether sorted numbers look like a random part of a count: flat, and not round."""
    shares = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    flat = np.abs(shares - np.linspace(0, 1, len(ordered))).max() < 1.7 / np.sqrt(len(ordered))
    return bool(flat and np.gcd.reduce(ordered.clip(0, 2**53).astype(np.int64)) == 1)
