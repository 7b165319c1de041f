"""Telling copies of one record from rows that are equal by chance."""

from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.table.keys import value_codes
from eout.table.table import Table

# Related columns make chance repeats several times commoner than independent ones would.
TIMES_CHANCE = 8.0
# Copies never disagree about the target. Where equal inputs do this often, their rows are separate events.
MOST_DISAGREEMENT = 0.1


def first_copies(table: Table, inputs: Sequence[str], target: str) -> Array:
    """Return, for each row, the position of the first row that is the same record: often its own."""
    own = np.arange(table.n_rows)
    repeated, records = _find_repeats(table, [*inputs, target])
    if not len(repeated) or _could_be_chance([value_codes(table, name) for name in (*inputs, target)]):
        return own
    _, first, record = np.unique(records, return_index=True, return_inverse=True)
    own[repeated] = repeated[first][record]
    return own


def chance_of_a_match(columns: Sequence[Array]) -> float:
    """Return the chance that two independent rows agree in all these columns of hashes or codes."""
    n_rows = len(columns[0])
    return _chance_pairs(_salted(columns))[0] / max(1, n_rows * (n_rows - 1) / 2)


def _find_repeats(table: Table, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the rows that have an equal, and a hash of each. A column or two clears most rows."""
    rows = np.arange(table.n_rows)
    records = np.zeros(table.n_rows, dtype=np.uint64)
    for name in names:
        records = scramble(records + value_codes(table.take(rows), name).astype(np.uint64))
        _, record, counts = np.unique(records, return_inverse=True, return_counts=True)
        repeated = counts[record] > 1
        rows, records = rows[repeated], records[repeated]
        if not len(rows):
            break
    return rows, records


def _could_be_chance(columns: Sequence[Array]) -> bool:
    """Say whether chance explains the equal rows. The last column is the target."""
    hashes = _salted(columns)
    expected, equal = _chance_pairs(hashes)
    disagreeing = _equal_pairs(np.sum(hashes[:-1], axis=0)) - equal if len(hashes) > 1 else equal
    sparse = equal < 0.01 * len(hashes[0])  # A few stray copies say nothing about the rest of the table.
    return equal <= TIMES_CHANCE * expected or (not sparse and disagreeing > MOST_DISAGREEMENT * equal)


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
