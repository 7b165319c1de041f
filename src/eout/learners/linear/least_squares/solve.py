"""Least squares and ridge regression for one penalty: the choice of a solver by the shape of the data."""

import numpy as np

from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import Centred, blas_for, moments_to_fit
from eout.learners.linear.least_squares.solution import LeastSquaresSolution
from eout.learners.linear.least_squares.tall import solve_tall
from eout.learners.linear.least_squares.wide import WideProblem
from eout.learners.linear.predictor import LinearPredictor

# Sizes of the matrix that a direct solver factorises, for sparse rows.
ALWAYS_DIRECT = 200
DIRECT_IF_STUCK = 4096
MAX_STEPS = 10_000


def least_squares(rows: Rows, context: Context, *, fit_intercept: bool = True) -> LinearPredictor:
    """Return the least-squares fit of each column of `rows.y`; of several, the one of least norm."""
    return LinearPredictor(*solve_ridge(rows, 0.0, fit_intercept, context)[:2])


def solve_ridge(
    rows: Rows,
    penalty: float,
    fit_intercept: bool,
    context: Context,
    *,
    analyse: bool = False,
    tol: float = 1e-8,
    max_steps: int | None = None,
) -> LeastSquaresSolution:
    """Minimise the weighted sum of squared errors plus penalty * w'w, for each column of `rows.y`.

    Large sparse problems are solved iteratively, to `tol`, and come without an analysis.
    """
    with blas_for(rows, context):
        if is_iterative(rows, ALWAYS_DIRECT):
            from eout.learners.linear.least_squares.conjugate import (
                solve_sparse,  # Dense fits never need Numba.
            )

            patience = None if max_steps else _steps_worth_a_direct_solve(rows)
            problem = Centred.of(rows, fit_intercept)
            solution = solve_sparse(problem, penalty, tol, max_steps or patience or MAX_STEPS, context)
            if solution.converged or not patience:
                return solution
        if not is_tall(rows):
            return WideProblem(rows, fit_intercept, context).solve(penalty, analyse)
        moments = moments_to_fit(rows, fit_intercept, context)
        return solve_tall(rows, moments, penalty, fit_intercept, analyse, context)


def _steps_worth_a_direct_solve(rows: Rows) -> int | None:
    """Return after how many steps to give up iterating, or None if a factorisation is out of reach."""
    size, length = sorted((len(rows), rows.n_features))
    if size > DIRECT_IF_STUCK or (not is_tall(rows) and size * length > 2**26):
        return None
    stored = rows.X.nnz
    nanoseconds = min(length * size**2 / 50, 10 * stored**2 / length) + size**3 / 50
    return min(MAX_STEPS, 30 + int(nanoseconds / (2 * stored + 10**5)))


def is_tall(rows: Rows) -> bool:
    """Tell whether to go through X'X, which is all that chunks can add up."""
    return rows.is_chunked or len(rows) > rows.n_features


def is_iterative(rows: Rows, direct_size: int) -> bool:
    """Tell whether the rows are sparse and too many, or too long, for a direct solver."""
    if rows.is_chunked or isinstance(rows.X, np.ndarray):
        return False
    n, d = len(rows), rows.n_features
    return d > direct_size if n > d else n * d > direct_size**2
