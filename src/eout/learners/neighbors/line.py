"""Exact search in one column, by walking outward through its sorted values."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.threads import run_blocks
from eout.learners.neighbors.best import add_gap, precedes
from eout.learners.neighbors.metric import Metric
from eout.learners.trees.compiling import kernel_entry


class Line:
    """A sorted column, with the rows of equal values in the order in which each walk should meet them."""

    def __init__(self, X: Array, metric: Metric, context: Context) -> None:
        self.power, self.weight = metric.power, float(metric.weights_for(X)[0])
        x = X[:, 0]
        upward = downward = np.argsort(x)
        values = x[upward].astype(np.float64)
        rises = values[1:] != values[:-1]
        if not rises.all():  # Two sorts of whole numbers are quicker than one stable sort.
            runs = np.concatenate([[0], np.cumsum(rises)]) << 32
            upward, downward = np.sort(runs + upward) - runs, runs - np.sort(runs - upward)
        self.column = values, upward, downward

    def improve(self, queries: Array, keys: Array, rows: Array, context: Context) -> None:
        x = as_input(queries[:, 0])
        inputs = self.column, x, np.argsort(x), self.weight, self.power, keys, rows
        run_blocks(_walk, len(x), *inputs, block_rows=2**17 // keys.shape[1] + 1, context=context)


@kernel_entry
def _walk(
    start: int,
    stop: int,
    column: Any,
    x: Array,
    order: Array,
    weight: float,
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
            left_key = add_gap(0.0, values[left] - x[q], weight, power) if left >= 0 else math.inf
            right_key = add_gap(0.0, values[right] - x[q], weight, power) if right <= last else math.inf
            left_row, right_row = downward[left], upward[min(right, last)]
            leftward = precedes(left_key, left_row, right_key, right_row)
            key = left_key if leftward else right_key
            if not key < keys[q, i]:
                break
            keys[q, i], rows[q, i] = key, left_row if leftward else right_row
            left, right = left - leftward, right + 1 - leftward
