"""Least squares on columns whose squares would round to zero."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Block, Rows
from eout.learners.linear.gram import dense
from eout.learners.linear.least_squares.solution import LeastSquaresSolution

TINY = 1e-100


def solve_at_any_scale(
    solve: Callable[[Rows], LeastSquaresSolution], rows: Rows, context: Context
) -> LeastSquaresSolution:
    """Return `solve(rows)` of a problem without a penalty, solved again on enlarged columns if some are tiny."""
    with np.errstate(all="ignore"):
        first = solve(rows)
    if not _may_have_underflowed(first) or (factors := _enlarging_factors(rows, context)) is None:
        return first
    solution = solve(rows.through(partial(_scaled, rows.prepare, factors)))
    with np.errstate(over="ignore"):
        coef, analysis = solution.coef * factors, solution.analysis
    if not np.isfinite(coef).all():
        raise InputError(
            "The columns are so small that their weights are too large for a float. Rescale them."
        )
    if analysis and first.analysis:  # Beside ordinary columns, the tiny ones add only rounding to these.
        is_uniform = factors.min() == factors.max()
        values = analysis.singular_values / factors[0] if is_uniform else first.analysis.singular_values
        analysis = analysis._replace(singular_values=values, coef_unit=factors)
    return solution._replace(coef=coef, analysis=analysis)


def _may_have_underflowed(solution: LeastSquaresSolution) -> bool:
    """Such a column passes for redundant, or for one whose weight has a huge variance."""
    analysis = solution.analysis
    return analysis is None or len(analysis.redundant) > 0 or not analysis.coef_variance.max() < TINY**-2


def _enlarging_factors(rows: Rows, context: Context) -> Array | None:
    """Return a power of two for each column, above 1 for the tiny ones, or None if there are none."""
    if not rows.is_chunked and not isinstance(rows.X, np.ndarray):
        cells = np.abs(rows.X.data)
        if cells.min(where=cells > 0, initial=1.0) >= TINY:
            return None
    (largest,) = rows.reduce(_largest, context=context)
    sizes = np.max(largest, axis=0)
    is_tiny = (sizes > 0) & (sizes < TINY)
    if not is_tiny.any():
        return None
    # One factor for them all, where that is enough, leaves the answer of least norm what it was.
    common = sizes[is_tiny].max()
    _, exponents = np.frexp(np.where(sizes / common < TINY, sizes, common))
    return np.ldexp(1.0, np.minimum(-exponents, 1000) * is_tiny)


def _largest(block: Block) -> tuple[list[Array]]:
    return ([np.maximum(dense(block.X.max(axis=0)), -dense(block.X.min(axis=0))).ravel().astype(np.float64)],)


def _scaled(prepare: Any, factors: Array, X: Any) -> Any:
    X = X if prepare is None else prepare(X)
    if isinstance(X, np.ndarray):
        return X * factors
    return type(X)((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
