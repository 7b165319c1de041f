"""Exact search in one column, by walking outward through its sorted values."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry
from eout.core.threads import run_blocks
from eout.learners.neighbors.search.lanes import precedes
from eout.learners.neighbors.search.metric import DistanceMetric
from eout.learners.neighbors.search.top_k import add_difference
from eout.learners.neighbors.search.tree import KDTree


class SortedColumn:
    """A sorted column, with the rows of equal values in the order in which each walk should meet them."""

    def __init__(self, X: Array, metric: DistanceMetric, context: Context) -> None:
        self.X, self.metric = X, metric
        self.tree: KDTree | None = None
        x = X[:, 0]
        upward = downward = np.argsort(x)
        values = x[upward].astype(np.float64)
        steps = np.diff(values)
        rises = steps > 0
        self.least_step = steps.min(initial=math.inf, where=rises)
        if not rises.all():  # Two sorts of whole numbers are quicker than one stable sort.
            runs = np.concatenate([[0], np.cumsum(rises)]) << 32
            upward, downward = np.sort(runs + upward) - runs, runs - np.sort(runs - upward)
        self.column = values, upward, downward

    def improve(self, queries: Array, keys: Array, rows: Array, context: Context) -> None:
        x, ceilings = as_input(queries[:, 0]), keys[:, -1:].copy()
        inputs = self.column, x, np.argsort(x), self.metric.power, keys, rows
        run_blocks(_walk, len(x), *inputs, block_rows=2**17 // keys.shape[1] + 1, context=context)
        # From far enough away, rounding gives different values one distance, and only a tree sees that tie.
        blurred = np.flatnonzero(
            1e-15 * self.metric.to_distances(keys[:, -1].copy()) + 1e-150 >= self.least_step
        )
        if len(blurred):
            self.tree = self.tree or KDTree(self.X, self.metric, context)
            again = ceilings[blurred].repeat(keys.shape[1], axis=1), np.full_like(rows[blurred], -1)
            self.tree.improve(queries[blurred], *again, context)
            keys[blurred], rows[blurred] = again


@kernel_entry
def _walk(
    start: int,
    stop: int,
    column: Any,
    x: Array,
    order: Array,
    power: float,
    keys: Array,
    rows: Array,
) -> None:
    values, upward, downward = column
    last = len(values) - 1
    for q in order[start:stop]:
        left, right = -1, len(values)
        while right - left > 1:
            middle = (left + right) >> 1
            left, right = (middle, right) if values[middle] < x[q] else (left, middle)
        for i in range(keys.shape[1]):
            left_key = add_difference(0.0, values[left] - x[q], 1.0, power) if left >= 0 else math.inf
            right_key = add_difference(0.0, values[right] - x[q], 1.0, power) if right <= last else math.inf
            left_row, right_row = downward[left], upward[min(right, last)]
            leftward = precedes(left_key, left_row, right_key, right_row)
            key = left_key if leftward else right_key
            if not key < keys[q, i]:
                break
            keys[q, i], rows[q, i] = key, left_row if leftward else right_row
            left, right = left - leftward, right + 1 - leftward
