"""Exact search among so few cells that measuring every row beats setting up anything cleverer."""

import math

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry
from eout.core.simd.aligned import aligned
from eout.core.simd.vectors import trailing_zeros
from eout.core.threads import run_blocks
from eout.learners.neighbors.search.lanes import CHUNK, fill_chunk, mask_within, padded
from eout.learners.neighbors.search.metric import DistanceMetric
from eout.learners.neighbors.search.top_k import RUN, bound_kth, merge, new_candidates

TASK_CELLS = 2**21


def suits_direct(n_rows: int, n_columns: int, n_queries: int) -> bool:
    """A scan is quicker for each cell, but pays as for 4,096 of them a query, and 2**17 a batch."""
    return n_queries * (padded(n_rows) * n_columns - 2**12) < 2**17


class DirectSearch:
    """Measures every distance exactly, which suits few rows."""

    def __init__(self, X: Array, metric: DistanceMetric, context: Context) -> None:
        points = aligned((X.shape[1], padded(len(X))), np.float64)
        points[:, : len(X)], points[:, len(X) :] = X.T, math.inf
        self.table = points, len(X), metric.weights_for(X), metric.power
        self.block_rows = TASK_CELLS // (points.size + 2**11) + 1
        self.spare: list[tuple[Array, Array, Array]] = []  # Scratch arrays that no thread is using.

    def improve(self, queries: Array, keys: Array, rows: Array, context: Context) -> None:
        if len(keys) <= self.block_rows:  # Handing out the one task would take as long as a query.
            context.check()
            self._improve(queries, keys, rows)
            return

        def search(start: int, stop: int) -> None:
            self._improve(queries[start:stop], keys[start:stop], rows[start:stop])

        run_blocks(search, len(keys), block_rows=self.block_rows, context=context)

    def _improve(self, queries: Array, keys: Array, rows: Array) -> None:
        try:
            scratch = self.spare.pop()
        except IndexError:
            scratch = aligned(self.table[0].shape[1:], np.float64), *new_candidates()
        _search(*self.table, as_input(queries), *scratch, keys, rows)
        self.spare.append(scratch)


@kernel_entry
def _search(
    points: Array,
    n_rows: int,
    weights: Array,
    power: float,
    queries: Array,
    all_keys: Array,
    new_keys: Array,
    new_rows: Array,
    keys: Array,
    rows: Array,
) -> None:
    for q in range(len(queries)):
        for first in range(0, n_rows, CHUNK):
            fill_chunk(points, first, queries[q], weights, power, all_keys[first:])
        count, limit = 0, min(keys[q, -1], bound_kth(all_keys, keys.shape[1]))
        for first in range(0, n_rows, CHUNK):
            mask = mask_within(all_keys[first:], limit) & ((1 << min(CHUNK, n_rows - first)) - 1)
            while mask:
                row = first + trailing_zeros(mask)
                mask &= mask - 1
                new_keys[count], new_rows[count] = all_keys[row], row
                count += 1
            if count > RUN - CHUNK or first + CHUNK >= n_rows:
                merge(new_keys, new_rows, count, keys[q], rows[q])
                count = 0
