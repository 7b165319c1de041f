"""Telling duplicates of one record from rows that are equal by chance, in a table of any length."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.table.keys import group_hashes
from eout.table.spool import Kept
from eout.table.table import Table

# Related columns make chance repeats several times commoner than independent ones would.
TIMES_CHANCE = 8.0
# Duplicates never disagree about the target. Equal inputs that do, this often relative to any two rows, are
# separate events.
MOST_DISAGREEMENT = 0.2
COLUMNS_AT_ONCE = 3
COMMON_ROWS = 20  # A record with more rows may be a common state, such as an idle customer.
COMMON_SHARE = 0.05
MOST_COMPARED_COLUMNS = 30
MOST_COMPARED_ROWS = 20_000
MOST_KEPT_CELLS = 2**24
HASHES_AT_ONCE = 2**20

Hashes = Callable[[], Array]


def held(values: Array) -> Kept:
    return lambda: values


def first_occurrences(table: Table, names: Sequence[str]) -> Array:
    """Return, for each row, the position of the first row of its record. The last name is the target's."""
    if not len(equal_rows(table, names)[0]):
        return np.arange(table.n_rows)
    finder = DuplicateFinder(columns := hashed_columns(table, names), held)
    finder.add(columns)
    return next(finder.first_occurrences())


def equal_rows(table: Table, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the rows that have an equal in these columns, and a hash of each. A few columns clear most rows."""
    rows = np.arange(table.n_rows)
    records = np.zeros(table.n_rows, dtype=np.uint64)
    for first in range(0, len(names), COLUMNS_AT_ONCE):
        for name in names[first : first + COLUMNS_AT_ONCE]:
            records = scramble(records + group_hashes(table.take(rows), name))
        ordered = np.sort(records)
        repeated = np.isin(records, ordered[1:][ordered[1:] == ordered[:-1]])
        rows, records = rows[repeated], records[repeated]
        if not len(rows):
            break
    return rows, records


def hashed_columns(table: Table, names: Sequence[str]) -> list[Hashes]:
    return _hashed(lambda position: group_hashes(table, names[position]), len(names), table.n_rows)


class _Batch(NamedTuple):
    start: int
    records: Kept  # Its distinct hashes, in order.
    counts: Kept
    firsts: Kept  # The first row of each record in the whole table, or -1 for a common state.
    record_of_row: Kept


class DuplicateFinder:
    """Compares the rows of any number of batches. Each is given as its columns' hashes, the target's last."""

    def __init__(self, head: Sequence[Hashes], keep: Callable[[Array], Kept]) -> None:
        """`head` is the table or its first rows, which say how often chance makes two rows equal."""
        self.keep, self.batches, self.n_rows = keep, list[_Batch](), 0
        records, first, record, counts = np.unique_all(_records(head))
        is_common = _is_common(head, first, counts)
        self.common, self.uncommon = records[is_common], records[~is_common & (counts > COMMON_ROWS)]
        rows = np.flatnonzero(~is_common[record])
        rows = rows if counts.max() > 1 else rows[:: len(rows) // MOST_COMPARED_ROWS + 1]
        self.chance = _chance_of_equal_rows([partial(lambda column: column()[rows], each) for each in head])

    def add(self, columns: Sequence[Hashes]) -> None:
        records, first, record, counts = np.unique_all(_records(columns))
        arrays = records, counts.astype(np.int32), first + self.n_rows, record.astype(np.int32)
        self.batches.append(_Batch(self.n_rows, *map(self.keep, arrays)))
        self.n_rows += len(record)

    def first_occurrences(self) -> Iterator[Array]:
        """Yield, for the rows of each batch, the position of the first row of their record: often their own."""
        edges = np.linspace(0, 2.0**64, 2 + self.n_rows // HASHES_AT_ONCE)[1:-1].astype(np.uint64)
        cuts = [[0, *batch.records().searchsorted(edges), len(batch.records())] for batch in self.batches]
        ranges = ([slice(*cut[k : k + 2]) for cut in cuts] for k in range(len(edges) + 1))
        n_rows, n_pairs = np.sum([self._compare(parts) for parts in ranges], axis=0)
        are_duplicates = n_pairs > TIMES_CHANCE * self.chance * n_rows * (n_rows - 1) / 2
        for batch in self.batches:
            first = batch.firsts()[batch.record_of_row()]
            yield np.where(are_duplicates & (first >= 0), first, batch.start + np.arange(len(first)))

    def are_duplicates(self) -> Iterator[Array]:
        for batch, first in zip(self.batches, self.first_occurrences(), strict=True):
            yield first != batch.start + np.arange(len(first))

    def _compare(self, parts: Sequence[slice]) -> tuple[float, float]:
        """Compare one range of every batch's hashes. Return its rows and equal pairs, common states aside."""
        pairs = list(zip(self.batches, parts, strict=True))
        hashes, counts, firsts = (
            np.concatenate([getattr(batch, field)()[part].copy() for batch, part in pairs])
            for field in ("records", "counts", "firsts")
        )
        records, first, record, _ = np.unique_all(hashes)
        counts = np.bincount(record, counts)
        fills_table = counts > max(COMMON_ROWS, COMMON_SHARE * self.n_rows)
        is_common = np.isin(records, self.common) | (fills_table & ~np.isin(records, self.uncommon))
        firsts, at = np.where(is_common, -1, firsts[first])[record], 0
        for batch, part in pairs:
            batch.firsts()[part] = firsts[at : (at := at + part.stop - part.start)]
        return counts[~is_common].sum(), _pairs_within(counts[~is_common])


def chance_of_a_match(columns: Sequence[Array]) -> float:
    """Return the chance that two independent rows agree in all these columns of hashes or codes."""
    return _chance_pairs(_hashed(columns.__getitem__, len(columns), len(columns[0])))[0]


def _hashed(read: Callable[[int], Array], n_columns: int, n_rows: int) -> list[Hashes]:
    """Return a function for each column, which hashes its values. Those of a long table are not kept."""

    def salted(position: int) -> Array:
        return scramble(scramble(read(position)) + np.uint64(position))

    hashes = cache(salted) if n_rows * n_columns <= MOST_KEPT_CELLS else salted
    return [partial(hashes, position) for position in range(n_columns)]


def _is_common(columns: Sequence[Hashes], rows: Array, counts: Array) -> Array:
    """Mark the much-repeated records that their values' frequencies predict, or that fill much of the table."""
    is_common, n_rows = counts > COMMON_ROWS, counts.sum()
    if not is_common.any():
        return is_common
    expected = np.full(np.count_nonzero(is_common), float(n_rows))
    for values in (column() for column in columns):
        ordered, own = np.sort(values), values[rows[is_common]]
        expected *= (np.searchsorted(ordered, own, "right") - np.searchsorted(ordered, own)) / n_rows
    is_common[is_common] = (expected >= 1) | (counts[is_common] >= COMMON_SHARE * n_rows)
    label = np.unique_inverse(columns[-1]()[rows]).inverse_indices
    for own in (label == each for each in np.unique(label[is_common & is_oversampled(counts, label)])):
        # The states of one class share a value that other records seldom do, such as no spending.
        inputs = (column()[rows] for column in columns[:-1])
        is_common[own] &= any(
            count_distinct(values[own]) == 1 and 2 * count_distinct(values) > len(values) for values in inputs
        )
    return is_common


def is_oversampled(counts: Array, label: Array) -> Array:
    """Mark the records of each class in which most records repeat, in a table in which most do not."""
    repeats = counts > 1
    return (2 * np.bincount(label, repeats) > np.bincount(label))[label] & (repeats.mean() < 0.5)


def _chance_of_equal_rows(columns: Sequence[Hashes]) -> float:
    """Return the chance that two separate events give equal rows; 1 where the target shows that they do."""
    if len(columns) == 1 or (n_rows := len(target := columns[-1]())) < 2:
        return 1.0
    chance, equal = _chance_pairs(_without_lookups(columns[:-1]))  # The inputs may settle the target.
    if equal < 0.01 * n_rows:  # A few stray duplicates say nothing about the rest of the table.
        return chance
    return 1.0 if disagreement(_records(columns[:-1]), target, target) > MOST_DISAGREEMENT else chance


def disagreement(records: Array, targets: Array, all_targets: Array) -> float:
    """Return how often rows with equal hashes differ in the target, relative to any two rows."""
    agreeing = _equal_pairs(records + scramble(targets)) / max(1, _equal_pairs(records))
    usual = _equal_pairs(all_targets) / _pairs_within(np.array([len(all_targets)]))
    return (1 - agreeing) / max(1 - usual, 1e-9)


def _without_lookups(columns: Sequence[Hashes]) -> Sequence[Hashes]:
    """Drop each column that a recurring key settles, as a product settles its price: it adds no chance."""
    if len(columns) > MOST_COMPARED_COLUMNS:
        return columns
    some = [(values := column())[:: len(values) // MOST_COMPARED_ROWS + 1].copy() for column in columns]
    sizes, n_records = [count_distinct(values) for values in some], count_distinct(np.sum(some, axis=0))
    kept: list[int] = []
    for column in np.argsort(sizes, kind="stable")[::-1]:
        keys = (key for key in kept if sizes[key] <= 0.9 * n_records)
        if not any(count_distinct(some[key] + some[column]) == sizes[key] for key in keys):
            kept.append(column)
    return [columns[column] for column in kept]


def count_distinct(values: Array) -> int:
    ordered = np.sort(values)  # Many times faster than np.unique's hash table.
    return 1 + int(np.count_nonzero(ordered[1:] > ordered[:-1]))


def _records(columns: Sequence[Hashes]) -> Array:
    return reduce(add, (column() for column in columns))


def _chance_pairs(columns: Sequence[Hashes]) -> tuple[float, float]:
    """Return the share of the pairs of rows that chance would make equal, and how many pairs are equal.

    One estimate takes the columns as independent. The others allow for related columns: wherever chance
    gives equal rows, it also gives rows that differ in just one column, or only to one side of some column
    (as one-hot columns do), in a known proportion.
    """
    records = _records(columns)
    all_pairs, equal = max(1, len(records) * (len(records) - 1) / 2), _equal_pairs(records)
    alike, alike_but_for = np.array(
        [(_equal_pairs(values := column()), _equal_pairs(records - values)) for column in columns]
    ).T
    agreement = np.maximum(alike, 1) / all_pairs
    near_misses, odds_against = (alike_but_for - equal).sum(), ((1 - agreement) / agreement).sum()
    chances = [agreement.prod(), near_misses / max(odds_against, 1e-9) / all_pairs]
    for cut in {len(columns) * share // 6 for share in (2, 3, 4)} - {0}:
        left = _records(columns[:cut])
        ones, others = _equal_pairs(left) - equal, _equal_pairs(records - left) - equal
        chances.append(ones * others / max(1, all_pairs - ones - others - equal) / all_pairs)
    return float(max(chances)), equal


def _pairs_within(counts: Array) -> float:
    """Return how many pairs lie within groups of these sizes."""
    return float(counts.astype(np.float64) @ (counts - 1)) / 2


def _equal_pairs(values: Array) -> float:
    return _pairs_within(np.unique(values, return_counts=True)[1])
