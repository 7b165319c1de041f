"""Exact search by Gower's distance. Missing values break the triangle inequality, so no row is skipped."""

from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry
from eout.core.threads import run_blocks
from eout.learners.neighbors.search.metric import Gower
from eout.learners.neighbors.search.top_k import RUN, merge, new_candidates


class GowerScan:
    def __init__(self, X: Array, metric: Gower, context: Context) -> None:
        columns = as_input(X.T)
        ranges = np.fmax.reduce(columns, axis=1) - np.fmin.reduce(columns, axis=1)
        ranges[list(metric.categorical)] = 0
        # A scale of 0 asks only whether values are equal, which also suits a constant column.
        scales = np.divide(1, ranges, out=np.zeros(len(ranges)), where=ranges > 1e-300)
        self.table = columns, scales, metric.weights_for(X)

    def improve(self, queries: Array, keys: Array, rows: Array, context: Context) -> None:
        def search(start: int, stop: int) -> None:
            scratch = np.empty(RUN), np.empty(RUN), *new_candidates()
            _search(self.table, as_input(queries[start:stop]), scratch, keys[start:stop], rows[start:stop])

        size = min(2**27 // self.table[0].size + 1, 64)
        run_blocks(search, len(queries), block_rows=size, context=context)


@kernel_entry
def _search(table: Any, queries: Array, scratch: Any, keys: Array, rows: Array) -> None:
    columns, scales, weights = table
    sums, shared, new_keys, new_rows = scratch
    for first in range(0, columns.shape[1], RUN):
        size = min(RUN, columns.shape[1] - first)
        for q in range(len(queries)):
            for i in range(size):
                sums[i] = shared[i] = 0.0
            for j in range(len(columns)):
                values, value, scale, weight = columns[j][first:], queries[q, j], scales[j], weights[j]
                for i in range(size):
                    gap = abs(values[i] - value)
                    difference = gap * scale if scale else 1.0 * (gap > 0)
                    sums[i] += weight * difference if gap == gap else 0.0
                    shared[i] += weight if gap == gap else 0.0
            for i in range(size):
                sums[i] = sums[i] / shared[i] if shared[i] else 1.0
            count, worst = 0, keys[q, -1]
            for i in range(size):
                if sums[i] < worst:  # Rows come in order, so a tie loses.
                    new_keys[count], new_rows[count] = sums[i], first + i
                    count += 1
            merge(new_keys, new_rows, count, keys[q], rows[q])
