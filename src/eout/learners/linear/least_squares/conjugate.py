"""Least squares and ridge regression on large sparse matrices, by conjugate gradients."""

import functools
import operator

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.threads import map_tasks, run_blocks, serial_blas
from eout.learners.linear.gram import Centred
from eout.learners.linear.least_squares.solution import LeastSquaresSolution
from eout.learners.linear.sparse_row import MOST_FETCHED, sparse_add, sparse_dot, sparse_fetch

BLOCK_CELLS = 2**17
MAX_BLOCKS = 8  # Each block returns a value per column, so more would cost more than they share.


def solve_sparse(
    problem: Centred, penalty: float, tol: float, max_steps: int, context: Context
) -> LeastSquaresSolution:
    """Iterate until the gradient, with each column scaled to unit length, is `tol` of what it was."""
    X, offset = problem.X, problem.offset
    cells = as_input(X.data), as_input(X.indices, np.int32), as_input(X.indptr, np.int64)
    weights = as_input(problem.weights)
    n_blocks = min(MAX_BLOCKS, X.nnz // max(BLOCK_CELLS, 8 * X.shape[1])) // 2 * 2 or 1
    block_rows = -(-X.shape[0] // n_blocks)
    varies = np.sign(problem.squares)
    inverse = np.divide(1, problem.squares + penalty, out=np.zeros(len(offset)), where=varies > 0)

    def multiply(v: Array) -> Array:
        # The centred scores sum to zero, so the second product needs no centring.
        arguments = *cells, weights, v, float(offset @ v)
        parts = run_blocks(_apply_twice, len(weights), *arguments, block_rows=block_rows, context=context)
        return functools.reduce(operator.iadd, parts, penalty * v)

    def solve(y: Array) -> tuple[Array, int, bool]:
        negative_gradient = problem.correlate(y)
        w, direction = np.zeros((2, len(negative_gradient)))
        goal, last_overlap = tol**2 * (negative_gradient @ (negative_gradient * inverse)), np.inf
        for step in range(max_steps + 1):
            scaled = negative_gradient * inverse
            if (converged := negative_gradient @ scaled <= goal) or step == max_steps:
                break
            # Scaled steps are faster, but without a penalty only plain ones end at the least norm.
            ahead = scaled if penalty else negative_gradient * varies
            overlap = negative_gradient @ ahead
            direction *= overlap / last_overlap
            direction += ahead
            product = multiply(direction)
            if not (curvature := direction @ product) > 0:
                break
            w += overlap / curvature * direction
            negative_gradient -= overlap / curvature * product
            last_overlap = overlap
        return w, step, converged

    with serial_blas():
        coef, steps, converged = map(np.array, zip(*map_tasks(solve, problem.y.T, context), strict=True))
    return LeastSquaresSolution(
        coef, problem.y_mean - coef @ problem.x_mean, None, steps, bool(converged.all())
    )


@kernel
def _apply_twice(
    start: int, stop: int, cells: Array, columns: Array, starts: Array, weights: Array, v: Array, level: float
) -> Array:
    """Return X'W(Xv - level) for these rows, reading each row from memory once."""
    out, usual = np.zeros(len(v)), len(cells) // len(weights)
    for i in range(start, stop):
        sparse_fetch(cells, columns, starts[i] + MOST_FETCHED, usual)
        score = sparse_dot(cells, columns, starts[i], starts[i + 1], v, 0) - level
        sparse_add(cells, columns, starts[i], starts[i + 1], score * weights[i], out, 0)
    return out
