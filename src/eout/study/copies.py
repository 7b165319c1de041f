"""Telling copies of one record from rows that are equal by chance."""

import math
from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.table.keys import value_bits, value_codes
from eout.table.table import Table

# Related columns make chance repeats several times commoner than independent ones would.
TIMES_CHANCE = 8.0
# Copies never disagree about the target. Equal inputs that do, this often relative to any two rows, are
# separate events.
MOST_DISAGREEMENT = 0.2
COLUMNS_AT_ONCE = 3
COMMON_ROWS = 20  # A record with more rows may be a common state, such as an idle customer, and no copy.
COMMON_SHARE = 0.05
MOST_COMPARED_COLUMNS = 30
MOST_COMPARED_ROWS = 20_000


def first_copies(table: Table, inputs: Sequence[str], target: str) -> Array:
    """Return, for each row, the position of the first row that is the same record: often its own."""
    own = np.arange(table.n_rows)
    repeated, records = _find_repeats(table, [*inputs, target])
    if not len(repeated):
        return own
    columns = [value_codes(table, name).astype(np.int64) for name in (*inputs, target)]
    _, first, record, counts = np.unique(records, return_index=True, return_inverse=True, return_counts=True)
    is_copied = ~_is_common(columns, repeated[first], counts)[record]
    unusual = np.setdiff1d(own, repeated[~is_copied], assume_unique=True)
    if is_copied.any() and not _could_be_chance([values[unusual] for values in columns]):
        own[repeated[is_copied]] = repeated[first][record][is_copied]
    return own


def chance_of_a_match(columns: Sequence[Array]) -> float:
    """Return the chance that two independent rows agree in all these columns of hashes or codes."""
    n_rows = len(columns[0])
    return _chance_pairs(_salted(columns))[0] / max(1, n_rows * (n_rows - 1) / 2)


def _find_repeats(table: Table, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the rows that have an equal, and a hash of each. A few columns clear most rows."""
    rows = np.arange(table.n_rows)
    records = np.zeros(table.n_rows, dtype=np.uint64)
    for first in range(0, len(names), COLUMNS_AT_ONCE):
        for name in names[first : first + COLUMNS_AT_ONCE]:
            records = scramble(records + value_bits(table.take(rows), name))
        ordered = np.sort(records)
        repeated = np.isin(records, ordered[1:][ordered[1:] == ordered[:-1]])
        rows, records = rows[repeated], records[repeated]
        if not len(rows):
            break
    return rows, records


def _is_common(columns: Sequence[Array], rows: Array, counts: Array) -> Array:
    """Mark the much-repeated records that their values' frequencies predict, or that fill much of the table."""
    n_rows = len(columns[0])
    shares = (np.bincount(values - values.min())[values[rows] - values.min()] / n_rows for values in columns)
    expected = n_rows * math.prod(shares)
    return (counts > COMMON_ROWS) & ((expected >= 1) | (counts >= COMMON_SHARE * n_rows))


def _could_be_chance(columns: Sequence[Array]) -> bool:
    """Say whether chance explains the equal rows. The last column is the target."""
    hashes = _salted(columns)
    n_rows = len(hashes[0])
    expected, equal = _chance_pairs(_without_lookups(hashes))
    if equal <= TIMES_CHANCE * expected or len(hashes) == 1:
        return True
    if equal < 0.01 * n_rows:  # A few stray copies say nothing about the rest of the table.
        return False
    disagreement = 1 - equal / _equal_pairs(np.sum(hashes[:-1], axis=0))
    return disagreement > MOST_DISAGREEMENT * (1 - _equal_pairs(hashes[-1]) / (n_rows * (n_rows - 1) / 2))


def _without_lookups(hashes: list[Array]) -> list[Array]:
    """Drop each column that a recurring key settles, as a product settles its price: it adds no chance."""
    if len(hashes) > MOST_COMPARED_COLUMNS:
        return hashes
    some = [values[:: len(values) // MOST_COMPARED_ROWS + 1] for values in hashes]
    sizes, n_records = [len(np.unique(values)) for values in some], len(np.unique(np.sum(some, axis=0)))
    kept: list[int] = []
    for column in np.argsort(sizes, kind="stable")[::-1]:
        keys = (key for key in kept if sizes[key] <= n_records / 2)
        if not any(len(np.unique(some[key] + some[column])) == sizes[key] for key in keys):
            kept.append(column)
    return [hashes[column] for column in kept]


def _salted(columns: Sequence[Array]) -> list[Array]:
    return [scramble(scramble(values) + np.uint64(position)) for position, values in enumerate(columns)]


def _chance_pairs(hashes: Sequence[Array]) -> tuple[float, float]:
    """Return how many pairs of equal rows chance would give, and how many there are.

    One estimate takes the columns as independent. The other allows for related columns: wherever chance
    gives equal rows, it also gives rows that differ in just one column, in a known proportion.
    """
    all_pairs = len(hashes[0]) * (len(hashes[0]) - 1) / 2
    records = np.sum(hashes, axis=0)
    equal = _equal_pairs(records)
    agreement = np.array([max(_equal_pairs(values), 1) for values in hashes]) / max(all_pairs, 1)
    near_misses = sum(_equal_pairs(records - values) - equal for values in hashes)
    odds_against = float(((1 - agreement) / agreement).sum())
    return max(all_pairs * float(agreement.prod()), near_misses / max(odds_against, 1e-9)), equal


def _equal_pairs(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1].astype(np.float64)
    return float(counts @ (counts - 1)) / 2
