"""Telling copies of one record from rows that are equal by chance."""

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from operator import add

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.table.keys import value_bits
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
MOST_KEPT_CELLS = 2**24

Hashes = Callable[[], Array]


def first_occurrences(table: Table, inputs: Sequence[str], target: str) -> Array:
    """Return, for each row, the position of the first row that is the same record: often its own."""
    own, names = np.arange(table.n_rows), [*inputs, target]
    repeated, records = _find_repeats(table, names)
    if not len(repeated):
        return own
    _, first, record, counts = np.unique(records, return_index=True, return_inverse=True, return_counts=True)
    is_copied = ~_is_common(table, names, repeated[first], counts)[record]
    unusual = table.take(np.delete(own, repeated[~is_copied]))
    columns = _hashed(lambda position: value_bits(unusual, names[position]), len(names), unusual.n_rows)
    if is_copied.any() and not _could_be_chance(columns):
        own[repeated[is_copied]] = repeated[first][record][is_copied]
    return own


def chance_of_a_match(columns: Sequence[Array]) -> float:
    """Return the chance that two independent rows agree in all these columns of hashes or codes."""
    n_rows = len(columns[0])
    return _chance_pairs(_hashed(columns.__getitem__, len(columns), n_rows))[0] / max(
        1, n_rows * (n_rows - 1) / 2
    )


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


def _hashed(read: Callable[[int], Array], n_columns: int, n_rows: int) -> list[Hashes]:
    """Return a function for each column, which hashes its values. Those of a long table are not kept."""

    def salted(position: int) -> Array:
        return scramble(scramble(read(position)) + np.uint64(position))

    hashes = cache(salted) if n_rows * n_columns <= MOST_KEPT_CELLS else salted
    return [partial(hashes, position) for position in range(n_columns)]


def _is_common(table: Table, names: Sequence[str], rows: Array, counts: Array) -> Array:
    """Mark the much-repeated records that their values' frequencies predict, or that fill much of the table."""
    is_common = counts > COMMON_ROWS
    rows = rows[is_common]
    expected = np.full(len(rows), float(table.n_rows))
    for values in (value_bits(table, name) for name in (names if len(rows) else ())):
        ordered, own = np.sort(values), values[rows]
        expected *= (np.searchsorted(ordered, own, "right") - np.searchsorted(ordered, own)) / table.n_rows
    is_common[is_common] = (expected >= 1) | (counts[is_common] >= COMMON_SHARE * table.n_rows)
    return is_common


def _could_be_chance(columns: Sequence[Hashes]) -> bool:
    """Say whether chance explains the equal rows. The last column is the target."""
    expected, equal = _chance_pairs(_without_lookups(columns))
    if equal <= TIMES_CHANCE * expected or len(columns) == 1:
        return True
    target = columns[-1]()
    if equal < 0.01 * (n_rows := len(target)):  # A few stray copies say nothing about the rest of the table.
        return False
    disagreement = 1 - equal / _equal_pairs(_records(columns[:-1]))
    return disagreement > MOST_DISAGREEMENT * (1 - _equal_pairs(target) / (n_rows * (n_rows - 1) / 2))


def _without_lookups(columns: Sequence[Hashes]) -> Sequence[Hashes]:
    """Drop each column that a recurring key settles, as a product settles its price: it adds no chance."""
    if len(columns) > MOST_COMPARED_COLUMNS:
        return columns
    some = [(values := column())[:: len(values) // MOST_COMPARED_ROWS + 1].copy() for column in columns]
    sizes, n_records = [len(np.unique(values)) for values in some], len(np.unique(np.sum(some, axis=0)))
    kept: list[int] = []
    for column in np.argsort(sizes, kind="stable")[::-1]:
        keys = (key for key in kept if sizes[key] <= n_records / 2)
        if not any(len(np.unique(some[key] + some[column])) == sizes[key] for key in keys):
            kept.append(column)
    return [columns[column] for column in kept]


def _records(columns: Sequence[Hashes]) -> Array:
    return reduce(add, (column() for column in columns))


def _chance_pairs(columns: Sequence[Hashes]) -> tuple[float, float]:
    """Return how many pairs of equal rows chance would give, and how many there are.

    One estimate takes the columns as independent. The other allows for related columns: wherever chance
    gives equal rows, it also gives rows that differ in just one column, in a known proportion.
    """
    records = _records(columns)
    all_pairs, equal = len(records) * (len(records) - 1) / 2, _equal_pairs(records)
    alike, alike_but_for = np.array(
        [(_equal_pairs(values := column()), _equal_pairs(records - values)) for column in columns]
    ).T
    agreement = np.maximum(alike, 1) / max(all_pairs, 1)
    near_misses, odds_against = (
        float((alike_but_for - equal).sum()),
        float(((1 - agreement) / agreement).sum()),
    )
    return max(all_pairs * float(agreement.prod()), near_misses / max(odds_against, 1e-9)), equal


def pairs_within(counts: Array) -> float:
    """Return how many pairs lie within groups of these sizes."""
    return float(counts.astype(np.float64) @ (counts - 1)) / 2


def _equal_pairs(values: Array) -> float:
    return pairs_within(np.unique(values, return_counts=True)[1])
