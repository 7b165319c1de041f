"""Finding the copies in a table that is too long to hold, from a hash of each row on disk."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.study.data.duplicates import (
    COMMON_ROWS,
    COMMON_SHARE,
    MOST_COMPARED_ROWS,
    TIMES_CHANCE,
    chance_of_a_match,
    first_occurrences,
    pairs_within,
)
from eout.study.data.roles import Roles, record_columns
from eout.table.cells import evenly_spaced
from eout.table.keys import group_hashes
from eout.table.spool import Kept, Spool
from eout.table.table import Table

HASHES_AT_ONCE = 2**20


class _Batch(NamedTuple):
    records: Kept  # Its distinct hashes, in order.
    counts: Kept
    is_new: Kept  # Whether each is in no earlier batch.
    is_common: Kept
    record_of_row: Kept


class Repeats:
    """The first rows say which columns are ids, and how often chance makes two rows equal."""

    def __init__(self, head: Table, roles: Roles, spool: Spool) -> None:
        self.names = [*record_columns(head, roles), roles.target]
        self.spool, self.batches, self.n_rows = spool, list[_Batch](), 0
        is_duplicate = first_occurrences(head, self.names[:-1], roles.target) != np.arange(head.n_rows)
        records, record, counts = np.unique(self._hashes(head), return_inverse=True, return_counts=True)
        is_common = (counts > COMMON_ROWS) & (np.bincount(record, is_duplicate) == 0)
        self.common, self.chance = records[is_common], 0.0
        if not is_duplicate.any():
            unusual = np.flatnonzero(~is_common[record])
            some = head.take(unusual[evenly_spaced(len(unusual), MOST_COMPARED_ROWS)])
            predicted = (
                chance_of_a_match([group_hashes(some, name) for name in self.names]) if some.n_rows > 1 else 1
            )
            self.chance = max(
                predicted, pairs_within(counts[~is_common]) / max(1, pairs_within(np.array([head.n_rows])))
            )
        self.are_copies = False

    def add(self, table: Table) -> None:
        records, record, counts = np.unique(self._hashes(table), return_inverse=True, return_counts=True)
        marks = np.zeros((2, len(records)), bool)
        arrays = records, counts.astype(np.int32), *marks, record.astype(np.int32)
        self.batches.append(_Batch(*map(self.spool.keep, arrays)))
        self.n_rows += table.n_rows

    def compare(self) -> None:
        """Compare all the batches, one range of hashes at a time."""
        n_ranges, n_pairs = 1 + self.n_rows // HASHES_AT_ONCE, 0.0
        starts = np.arange(n_ranges, dtype=np.uint64) * np.uint64((2**64 - 1) // n_ranges)
        ends = [np.uint64(end) for end in starts[1:]] + [None]
        for start, end in zip(starts, ends, strict=True):
            parts = [_within(batch.records(), start, end) for batch in self.batches]
            pairs = list(zip(self.batches, parts, strict=True))
            hashes = np.concatenate([batch.records()[part].copy() for batch, part in pairs])
            records, first, record = np.unique(hashes, return_index=True, return_inverse=True)
            counts = np.bincount(
                record, np.concatenate([batch.counts()[part].copy() for batch, part in pairs])
            )
            is_common = np.isin(records, self.common) | (
                counts > max(COMMON_ROWS, COMMON_SHARE * self.n_rows)
            )
            n_pairs += pairs_within(counts[~is_common])
            is_new, at = np.zeros(len(hashes), bool), 0
            is_new[first] = True
            for batch, part in pairs:
                own = slice(at, at := at + part.stop - part.start)
                batch.is_new()[part], batch.is_common()[part] = is_new[own], is_common[record[own]]
        self.are_copies = n_pairs > TIMES_CHANCE * self.chance * pairs_within(np.array([self.n_rows]))

    def is_duplicate(self, index: int) -> Array:
        """Mark the rows of one batch that repeat an earlier row."""
        batch = self.batches[index]
        record = batch.record_of_row()
        if not self.are_copies:
            return np.zeros(len(record), bool)
        is_duplicate = ~batch.is_common()[record]
        is_duplicate[np.unique(record, return_index=True)[1][batch.is_new()]] = False
        return is_duplicate

    def _hashes(self, table: Table) -> Array:
        hashes = np.zeros(table.n_rows, np.uint64)
        for name in self.names:
            hashes = scramble(hashes + group_hashes(table, name))
        return hashes


def _within(ordered: Array, start: np.uint64, end: np.uint64 | None) -> slice:
    return slice(
        int(ordered.searchsorted(start)), len(ordered) if end is None else int(ordered.searchsorted(end))
    )
