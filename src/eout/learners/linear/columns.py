"""Each column's weight, mean, spread and range, from one pass that leaves out missing cells."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.rows import Block, Rows
from eout.learners.linear.predictor import CACHED_CELLS


@dataclass(frozen=True)
class ColumnSummary:
    """`a + b` summarises both sets of rows."""

    weight: Array
    mean: Array
    scatter: Array  # The weighted sum of squares about the mean.
    low: Array
    high: Array

    def __add__(self, other: "ColumnSummary") -> "ColumnSummary":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / np.where(weight > 0, weight, 1.0)
        scatter = self.scatter + other.scatter + gap * share * (gap * self.weight)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return ColumnSummary(weight, self.mean + gap * share, scatter, low, high)


def summarise_columns(rows: Rows, context: Context) -> ColumnSummary:
    """Summarise dense rows."""
    with np.errstate(all="ignore"):
        return reduce(add, rows.map(_summarise_block, context=context))


def _summarise_block(block: Block) -> ColumnSummary:
    state = np.zeros((5, block.X.shape[1]))
    state[3], state[4] = np.inf, -np.inf
    step = max(1, CACHED_CELLS // block.X.shape[1])
    for start in range(0, len(block.X), step):
        weights = as_input([] if block.weights is None else block.weights[start : start + step])
        _add_rows(as_input(block.X[start : start + step]), weights, *state)
    return ColumnSummary(*state)


@kernel(fuse=True)
def _add_rows(
    X: Array, weights: Array, total: Array, mean: Array, scatter: Array, low: Array, high: Array
) -> None:
    """West's update (1979), which needs no second pass to be accurate."""
    for i in range(len(X)):
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1] if weight else 0):
            cell = X[i, j]
            gap = cell - mean[j] if cell == cell else 0.0
            earlier = total[j]
            total[j] = earlier + (weight if cell == cell else 0.0)
            step = gap * (weight / max(total[j], weight))
            mean[j] += step
            scatter[j] += earlier * gap * step
            low[j] = cell if cell < low[j] else low[j]
            high[j] = cell if cell > high[j] else high[j]
