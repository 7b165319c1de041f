"""Least squares and ridge regression for one penalty: the choice of a solver by the shape of the data."""

import numpy as np

from eout.core.context import Context
from eout.core.rows import Rows
from eout.core.threads import serial_blas
from eout.learners.linear.gram import Centred, moments_to_fit
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.linear.solution import Solution
from eout.learners.linear.tall import solve_tall
from eout.learners.linear.wide import WideProblem

# Sizes of the matrix that a direct solver factorises, for sparse rows.
ALWAYS_DIRECT = 128
WORTH_ANALYSING = 512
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
) -> Solution:
    """Minimise the weighted sum of squared errors plus penalty * w'w, for each column of `rows.y`.

    Large sparse problems are solved iteratively, to `tol`, and come without an analysis.
    """
    with serial_blas():
        if is_iterative(rows, WORTH_ANALYSING if analyse else ALWAYS_DIRECT):
            from eout.learners.linear.conjugate import solve_sparse  # Dense fits never need Numba.

            size, cells = min(len(rows), rows.n_features), len(rows) * rows.n_features
            has_way_out = max_steps is None and size <= DIRECT_IF_STUCK and (is_tall(rows) or cells < 2**26)
            # Give up when the steps have cost about as much as a factorisation.
            patience = (
                min(MAX_STEPS, 200 + size**3 // (10 * rows.X.nnz + 10**5)) if has_way_out else MAX_STEPS
            )
            solution = solve_sparse(
                Centred.of(rows, fit_intercept), penalty, tol, max_steps or patience, context
            )
            if solution.converged or not has_way_out:
                return solution
        if not is_tall(rows):
            return WideProblem(rows, fit_intercept, context).solve(penalty, analyse)
        moments = moments_to_fit(rows, fit_intercept, context)
        return solve_tall(rows, moments, penalty, fit_intercept, analyse, context)


def is_tall(rows: Rows) -> bool:
    return len(rows) > rows.n_features


def is_iterative(rows: Rows, direct_size: int) -> bool:
    """Tell whether the rows are sparse and too many, or too long, for a direct solver."""
    if isinstance(rows.X, np.ndarray):
        return False
    n, d = len(rows), rows.n_features
    return d > direct_size if n > d else n * d > direct_size**2
