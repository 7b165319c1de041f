"""Least squares and ridge regression through X'X, for more rows than columns."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Block, Rows
from eout.learners.linear.gram import Moments, as_columns
from eout.learners.linear.least_squares.solution import Analysis, LeastSquaresSolution, ScaledCholesky
from eout.learners.linear.least_squares.spectrum import TRUSTED_SPREAD, Whitening, noise_of, whiten
from eout.learners.linear.predictor import linear_scores

REFINABLE = 1e11  # Up to this condition, refinement mends what a Cholesky factor gets wrong.


def solve_tall(
    rows: Rows, moments: Moments, penalty: float, fit_intercept: bool, analyse: bool, context: Context
) -> LeastSquaresSolution:
    """Solve by Cholesky if that is safe, and otherwise by `whiten`. Refine whatever may have lost digits."""
    factor, whitening = ScaledCholesky.of(moments.xx, penalty), None
    solve, condition = factor.solve, factor.condition
    if not (condition < REFINABLE if penalty else _is_full_rank(factor, moments, noise_of(rows.X))):
        whitening = whiten(moments, context, rows)
        basis, condition = whitening.basis, whitening.condition
        if penalty:
            vectors, values = whitening.spectrum()
            basis = vectors / np.sqrt(values + penalty)

        def solve(columns: Array) -> Array:
            return basis @ (basis.T @ columns)

    coef = solve(moments.xy).T
    intercept = moments.intercepts(coef)
    is_small = len(rows) * coef.size < 2**20  # A pass then costs so little that a few digits are worth it.
    if is_rough := condition > (1e4 if is_small else 1e6):
        from eout.learners.linear.least_squares.refine import refine  # Most fits never need Numba.

        coef, intercept = refine(rows, moments, coef, solve, condition, penalty, fit_intercept, context)
    if not analyse:
        return LeastSquaresSolution(coef, intercept)
    errors = moments.yy - (coef * moments.xy.T).sum(axis=1)
    if is_rough or (errors < 1e-8 * condition * moments.yy).any():  # The difference has cancelled.
        (errors,) = rows.reduce(_squared_errors, coef, intercept, context=context)
    whitening = whitening or Whitening(factor.basis(), np.empty(0, np.intp), condition)
    return LeastSquaresSolution(
        coef, intercept, _analysis(moments, whitening, errors, fit_intercept, len(rows))
    )


def _is_full_rank(factor: ScaledCholesky, moments: Moments, noise: float) -> bool:
    """Tell whether the weakest direction stands clear of rounding, in the products and in the cells."""
    if factor.condition * TRUSTED_SPREAD > 1:
        return False
    farthest = moments.weight * np.square(moments.x_mean * factor.scale.T).max()
    return factor.condition * farthest * noise**2 < 1


def _analysis(
    moments: Moments, whitening: Whitening, errors: Array, fit_intercept: bool, n_rows: int
) -> Analysis:
    basis, rank = whitening.basis, whitening.basis.shape[1]
    squares = np.linalg.eigvalsh(moments.xx)[::-1].copy()
    squares[rank:] = 0.0
    if rank and (rough := squares[:rank] < 1e-8 * squares[0]).any():
        squares[:rank][rough] = whitening.spectrum().values[::-1][rough]
    at_mean = moments.x_mean @ basis
    intercept_variance = 1 / moments.weight + at_mean @ at_mean if fit_intercept else 0.0
    variance = np.square(basis).sum(axis=1)
    return Analysis(
        rank, np.sqrt(squares[:n_rows]), whitening.redundant, variance, intercept_variance, errors
    )


def _squared_errors(block: Block, coef: Array, intercept: Array) -> tuple[Array]:
    squares = np.square(as_columns(block.y) - linear_scores(block.X, coef, intercept, Context(threads=1)))
    return (squares.sum(axis=0) if block.weights is None else block.weights @ squares,)
