"""Exact search among sparse rows, for powers 1 and 2. A query visits only the columns that it uses."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vectors import item, trailing_zeros
from eout.core.threads import run_blocks
from eout.learners.inverted import CompressedMatrix, add_overlaps, cells_of, invert
from eout.learners.neighbors.search.lanes import CHUNK, mask_beyond, padded
from eout.learners.neighbors.search.metric import DistanceMetric
from eout.learners.neighbors.search.top_k import RUN, add_difference, bound_kth, merge, new_candidates


class SparseScan:
    """CSR rows with sorted columns and no repeats, and the same cells by column."""

    def __init__(self, X: Any, metric: DistanceMetric, context: Context) -> None:
        X = X.astype(np.float64, copy=False)
        weights = metric.weights_for(X)
        sizes = as_input(abs(X).power(metric.power) @ weights)
        self.state = cells_of(X), invert(X), sizes, weights, metric.power
        self.block_rows = min(2**28 // (X.nnz + X.shape[0]) + 1, 128)

    def improve(self, queries: Any, keys: Array, rows: Array, context: Context) -> None:
        cells = cells_of(queries)

        def search(start: int, stop: int) -> None:
            scratch = np.full(padded(len(self.state[2])), math.inf), *new_candidates()
            _search(start, stop, self.state, cells, scratch, keys, rows)

        run_blocks(search, len(keys), block_rows=self.block_rows, context=context)


@kernel_part()
def _exact_key(
    a: CompressedMatrix, row: int, b: CompressedMatrix, other: int, weights: Array, power: float
) -> float:
    i, j, key = a.starts[row], b.starts[other], 0.0
    end, other_end = a.starts[row + 1], b.starts[other + 1]
    while i < end and j < other_end:
        left, right = item(a.places, i), item(b.places, j)
        # Which row comes next cannot be foreseen, so nothing here branches.
        gap = item(a.values, i) * (left <= right) - item(b.values, j) * (right <= left)
        key = add_difference(key, gap, item(weights, min(left, right)), power)
        i, j = i + (left <= right), j + (right <= left)
    rest, first, end = (a, i, end) if i < end else (b, j, other_end)
    for cell in range(first, end):
        key = add_difference(key, item(rest.values, cell), item(weights, item(rest.places, cell)), power)
    return key


@kernel_entry
def _search(
    start: int, stop: int, state: Any, queries: CompressedMatrix, scratch: Any, keys: Array, rows: Array
) -> None:
    by_row, index, sizes, weights, power = state
    bounds, new_keys, new_rows = scratch
    error = 2.0**-49 * (len(weights) + 8)  # Covers the rounding of every sum below, as a share of the sizes.
    enough = min(keys.shape[1], RUN)
    for q in range(start, stop):
        # A key is the two rows' own sizes, less twice their overlap. These bounds leave out the query's size.
        for row in range(len(sizes)):
            bounds[row] = sizes[row] * (1 - error)
        size = 0.0
        for cell in range(queries.starts[q], queries.starts[q + 1]):
            j, value = queries.places[cell], queries.values[cell]
            size = add_difference(size, value, weights[j], power)
            add_overlaps(index, j, value, -2 * weights[j], power, 0, bounds[: len(sizes)])
        # A row's size is at most twice the query's plus twice their key, so these two bound the error.
        worst = (bound_kth(bounds, keys.shape[1]) + size * (1 + 8 * error)) * (1 + 8 * error) + 1e-300
        count, worst = 0, worst if 0 <= worst < keys[q, -1] else keys[q, -1]
        for first in range(0, len(sizes), CHUNK):
            mask = ~mask_beyond(bounds[first:], worst - size * (1 - 2 * error) + worst * error)
            mask &= (1 << min(CHUNK, len(sizes) - first)) - 1
            while mask:
                row = first + trailing_zeros(mask)
                mask &= mask - 1
                new_keys[count], new_rows[count] = _exact_key(by_row, row, queries, q, weights, power), row
                count += new_keys[count] < keys[q, -1]  # Rows come in order, so a tie loses.
                if count == enough:
                    merge(new_keys, new_rows, count, keys[q], rows[q])
                    count, worst = 0, min(worst, keys[q, -1])
        merge(new_keys, new_rows, count, keys[q], rows[q])
