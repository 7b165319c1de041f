"""A random part of a long table, for what needs rows in memory but not all of them: types, charts and searches."""

from collections.abc import Iterator

import numpy as np

from eout.core.hashing import uniform_hash
from eout.table.keys import group_hashes
from eout.table.limits import MAX_CLASSES
from eout.table.readers.source import TableSource, join_batches
from eout.table.table import Table

MOST_ROWS, LEAST_ROWS, MOST_CELLS = 100_000, 5000, 2**21


def sample_size(n_columns: int) -> int:
    return min(MOST_ROWS, max(LEAST_ROWS, MOST_CELLS // n_columns))


def sample_rows(source: TableSource, n_rows: int, each_value_of: str | None = None) -> Table:
    """Return about `n_rows` rows, and the first row with each value of a column, unless it has very many."""
    share = n_rows / max(1, source.expected_rows())

    def chosen() -> Iterator[Table]:
        n_done, seen = 0, np.empty(0, np.uint64)
        for batch in source.batches():
            is_chosen = uniform_hash(np.arange(n_done, n_done := n_done + batch.n_rows)) < share
            if each_value_of is not None and len(seen) <= MAX_CLASSES and share < 1:
                hashes = group_hashes(batch, each_value_of)
                new = np.flatnonzero(~np.isin(hashes, seen))
                values, first = np.unique(hashes[new], return_index=True)
                is_chosen[new[first]] |= len(seen := np.append(seen, values)) <= MAX_CLASSES
            yield batch.take(is_chosen)

    return join_batches(chosen, int(1.2 * n_rows))


def sample_of(table: Table, n_rows: int) -> Table:
    if table.n_rows <= n_rows:
        return table
    return table.take(uniform_hash(np.arange(table.n_rows)) < n_rows / table.n_rows)
