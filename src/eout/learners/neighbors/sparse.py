"""Exact search among sparse rows, for powers 1 and 2. A query visits only the columns that it uses."""

from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry, kernel_part
from eout.core.threads import run_blocks
from eout.learners.neighbors.best import RUN, add_gap, merge, new_candidates
from eout.learners.neighbors.metric import Metric


def _parts(matrix: Any) -> tuple[Array, Array, Array]:
    return as_input(matrix.indptr, np.int64), as_input(matrix.indices, np.uint32), as_input(matrix.data)


class SparseScan:
    """CSR rows with sorted columns and no repeats, and the same cells by column."""

    def __init__(self, X: Any, metric: Metric, context: Context) -> None:
        X = X.astype(np.float64, copy=False)
        weights = metric.weights_for(X)
        sizes = as_input(abs(X).power(metric.power) @ weights)
        self.state = _parts(X), _parts(X.tocsc()), sizes, weights, metric.power
        self.block_rows = min(2**28 // (X.nnz + X.shape[0]) + 1, 128)

    def improve(self, queries: Any, keys: Array, rows: Array, context: Context) -> None:
        cells = _parts(queries)

        def search(start: int, stop: int) -> None:
            scratch = np.empty(len(self.state[2])), *new_candidates()
            _search(start, stop, self.state, cells, scratch, keys, rows)

        run_blocks(search, len(keys), block_rows=self.block_rows, context=context)


@kernel_part()
def _exact_key(a: Any, row: int, b: Any, other: int, weights: Array, power: float) -> float:
    i, j, key = a[0][row], b[0][other], 0.0
    while i < a[0][row + 1] or j < b[0][other + 1]:
        left = np.int64(a[1][i]) if i < a[0][row + 1] else len(weights)
        right = np.int64(b[1][j]) if j < b[0][other + 1] else len(weights)
        gap = (a[2][i] if left <= right else 0.0) - (b[2][j] if right <= left else 0.0)
        key = add_gap(key, gap, weights[min(left, right)], power)
        i, j = i + (left <= right), j + (right <= left)
    return key


@kernel_entry
def _search(start: int, stop: int, state: Any, queries: Any, scratch: Any, keys: Array, rows: Array) -> None:
    by_row, (column_starts, column_rows, column_values), sizes, weights, power = state
    bounds, new_keys, new_rows = scratch
    shrink = 1 - 2.0**-49 * (len(weights) + 8)  # Covers the rounding of every sum below.
    enough = min(keys.shape[1], RUN)
    for q in range(start, stop):
        # A key is the two rows' own sizes, less what they have in common.
        for row in range(len(sizes)):
            bounds[row] = sizes[row] * shrink
        size = 0.0
        for cell in range(queries[0][q], queries[0][q + 1]):
            j, value = queries[1][cell], queries[2][cell]
            size = add_gap(size, value, weights[j], power)
            owners = column_rows[column_starts[j] : column_starts[j + 1]]
            others, weight = column_values[column_starts[j] :], weights[j]
            for i in range(len(owners)):
                other = others[i]
                common = 2 * value * other if power == 2 else abs(value) + abs(other) - abs(value - other)
                bounds[owners[i]] -= weight * common
        count, worst = 0, keys[q, -1]
        for row in range(len(sizes)):
            if not bounds[row] + size * shrink > worst:
                new_keys[count], new_rows[count] = _exact_key(by_row, row, queries, q, weights, power), row
                count += new_keys[count] < worst  # Rows come in order, so a tie loses.
                if count == enough:
                    merge(new_keys, new_rows, count, keys[q], rows[q])
                    count, worst = 0, keys[q, -1]
        merge(new_keys, new_rows, count, keys[q], rows[q])
