"""Iterative refinement with residuals of twice the working precision (Bjorck, BIT 7, 1967)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.rows import Block, Rows, row_range
from eout.learners.linear.gram import Moments, as_columns, dense
from eout.learners.linear.predictor import CACHED_CELLS

MAX_STEPS = 8


def refine(
    rows: Rows,
    moments: Moments,
    coef: Array,
    solve: Callable[[Array], Array],
    condition: float,
    penalty: float,
    fit_intercept: bool,
    context: Context,
) -> tuple[Array, Array]:
    """Return better coefficients and their intercepts. `solve` applies the approximate inverse Hessian."""
    intercept, last_size = moments.intercepts(coef), np.inf
    scale = np.sqrt(np.abs(moments.xx.diagonal()))
    for _ in range(MAX_STEPS):
        (sums,) = rows.reduce(_block_gradient, as_input(coef), as_input(intercept), context=context)
        negative_gradient, total = np.hsplit(sums.high + sums.low, [-1])
        step = solve((negative_gradient - total * moments.x_mean - penalty * coef).T).T
        size = np.abs(step * scale).max()
        if not size < last_size:
            break
        coef, last_size = coef + step, size
        if fit_intercept:
            intercept = intercept + (total[:, 0] / moments.weight - step @ moments.x_mean)
        if size * min(condition * 1e-15, 1.0) <= 1e-14 * np.abs(coef * scale).max():  # What is left.
            break
    return coef, intercept


@dataclass
class _LongSums:
    high: Array
    low: Array

    def __add__(self, other: "_LongSums") -> "_LongSums":
        high, error = getattr(_two_sum, "py_func", _two_sum)(self.high, other.high)
        return _LongSums(high, error + self.low + other.low)


def _block_gradient(block: Block, coef: Array, intercept: Array) -> tuple[_LongSums]:
    high, low = np.zeros((2, len(coef), coef.shape[1] + 1))
    y, step = as_input(as_columns(block.y)), max(1, CACHED_CELLS // coef.shape[1])
    weights = as_input(np.ones(len(y)) if block.weights is None else block.weights)
    for start in range(0, len(y), step):
        X, part = as_input(dense(row_range(block.X, start, start + step))), slice(start, start + step)
        _add_gradient(X, y[part], weights[part], coef, intercept, high, low)
    return (_LongSums(high, low),)


@intrinsic
def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, rounded once. A processor without the instruction calls the C library."""
    return float64(float64, float64, float64), lambda context, builder, _, given: builder.fma(*given)


@kernel(inline=True)
def _two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """Return the rounded sum and its rounding error."""
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


@kernel(inline=True)
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    product = a * b
    high, error = _two_sum(high, product)
    return high, low + (error + _fused(a, b, -product))


@kernel
def _add_gradient(
    X: Array, y: Array, weights: Array, coef: Array, intercept: Array, high: Array, low: Array
) -> None:
    """Add each target's X'Wr, and then the sum of Wr, to `high + low`. The residual is r."""
    d = X.shape[1]
    for i in range(len(X)):
        for t in range(len(coef)):
            big, small = _two_sum(y[i, t], -intercept[t])
            for j in range(d):
                big, small = _add_product(big, small, X[i, j], -coef[t, j])
            big, small = _two_sum(big, small)
            big, small = _add_product(0.0, small * weights[i], big, weights[i])
            highs, lows = high[t], low[t]
            for j in range(d):
                highs[j], lows[j] = _add_product(highs[j], lows[j] + X[i, j] * small, X[i, j], big)
            highs[d], lows[d] = _add_product(highs[d], lows[d] + small, 1.0, big)
