"""Kernel ridge regression. Targets are rows x outputs, with one penalty for each output."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.core.threads import map_tasks, serial_blas
from eout.learners.kernel.cholesky import BlockCholesky, block_spans
from eout.learners.kernel.functions import FEW_COLUMNS
from eout.learners.kernel.gram import ComputedGram, Gram, StoredGram
from eout.learners.kernel.nystrom import NystromMap
from eout.learners.linear.gram import moments_to_fit

DIRECT_ROWS = 600  # Up to here one LAPACK call is fastest.
FLOAT32_CONDITION = 2e7  # Past this bound on the condition number, a float32 factor seldom helps.
MAX_REFINEMENTS = 20
BATCH_ROWS = 3072
INSTEAD = "For a low-rank fit that needs far less, pass n_components, such as n_components=1000."


def require_exact_memory(n_rows: int, context: Context, copies: int = 1) -> None:
    """Refuse an exact fit unless `copies` of the kernel matrix fit in memory."""
    context.require_memory(8 * copies * n_rows**2, f"An exact kernel ridge fit to {n_rows:,} rows", INSTEAD)


def solve_dual(gram: Gram, Y: Array, weights: Array | None, alphas: Array, context: Context) -> Array:
    """Return the coefficients c of `(K + alpha / weights) c = y`."""
    require_exact_memory(len(gram), context)
    if len(gram) <= DIRECT_ROWS and isinstance(gram, ComputedGram) and gram.points.X.shape[1] > FEW_COLUMNS:
        with serial_blas():  # One strip would be the whole matrix, on one thread.
            gram = StoredGram.of(gram.matrix(context))
    roots = np.ones(len(gram)) if weights is None else np.sqrt(weights)

    def strip(start: int, stop: int) -> Array:
        values = gram.strip(start, stop)
        if weights is not None:
            values *= roots[start:stop, None]
            values *= roots[:stop]
        return values

    trace = float(np.abs(gram.diagonal) @ roots**2)
    with serial_blas():
        return roots[:, None] * _solve_penalised(strip, trace, roots[:, None] * Y, alphas, context)


def solve_primal(rows: Rows, alphas: Array, context: Context) -> Array:
    """Return the linear kernel's solution as slopes, features x outputs."""
    moments = moments_to_fit(rows, False, context)
    with serial_blas():
        return _solve_moments(moments.xx, moments.xy, alphas, context)


def solve_low_rank(mapping: NystromMap, rows: Rows, alphas: Array, context: Context) -> Array:
    """Return the ridge coefficients of `mapping.features(X)`, features x outputs."""
    centres, forward = mapping.centres, mapping.factor.forward
    with serial_blas():
        whitener = forward(np.eye(len(centres.points)))
        # Mapping the sums rather than every row halves the work, but magnifies their rounding errors.
        total = len(rows) if rows.weights is None else rows.weights.sum()
        error = 2e-16 * total * len(whitener) * np.vdot(whitener, whitener)
        if centres.points.kernel.name != "rbf" or error >= 1e-4 * alphas.min():
            moments = _moments(rows.through(lambda X: mapping.features(X, context)), context)
            return _solve_moments(*moments, alphas, context)
        values = rows.through(lambda X: centres.matrix(centres.points.alike(X), context))
        squares, products = _moments(values, context)
        return _solve_moments(forward(forward(squares).T.copy()), whitener.T @ products, alphas, context)


def _moments(rows: Rows, context: Context) -> tuple[Any, Any]:
    """Return the weighted `X.T @ X` and `X.T @ y`. `Rows.reduce` would size blocks by the narrow inputs."""

    def run(start: int) -> tuple[Array, Array]:
        _, X, y, weights = rows.block(start, min(start + BATCH_ROWS, len(rows)))
        if weights is not None:
            X, y = np.sqrt(weights[:, None]) * X, np.sqrt(weights[:, None]) * y
        return X.T @ X, X.T @ y

    starts = range(0, len(rows), BATCH_ROWS)
    squares: Any = 0.0
    products: Any = 0.0
    for first in range(0, len(starts), context.threads):
        for square, product in map_tasks(run, starts[first : first + context.threads], context):
            squares += square
            products += product
    return squares, products


def _solve_moments(squares: Array, products: Array, alphas: Array, context: Context) -> Array:
    return _solve_penalised(
        lambda start, stop: squares[start:stop, :stop].copy(), squares.trace(), products, alphas, context
    )


def _solve_penalised(
    strip: Callable[[int, int], Array], trace: float, Y: Array, alphas: Array, context: Context
) -> Array:
    """Solve `(A + alpha I) x = y`, where `strip` gives pieces of the symmetric A as in `BlockCholesky`."""
    if not np.isfinite(trace):
        raise InputError("The kernel's values overflow. Scale the columns, or lower gamma or degree.")
    solution = np.empty(Y.shape)
    for alpha in set(alphas.tolist()):
        targets = Y[:, alphas == alpha]
        found = None
        if len(Y) > DIRECT_ROWS and alpha > 0:
            found = _PenalisedMatrix(strip, len(Y), alpha, context).solve(targets, trace / alpha)
        solution[:, alphas == alpha] = (
            _solve_directly(strip, targets, alpha, context) if found is None else found
        )
    return solution


def _solve_directly(strip: Callable[[int, int], Array], Y: Array, alpha: float, context: Context) -> Array:
    """Solve by Cholesky's method, or by least squares if the matrix is singular or indefinite."""
    from scipy.linalg import lstsq

    from eout.learners.cholesky import Cholesky

    require_exact_memory(len(Y), context, copies=3)
    matrix = strip(0, len(Y))
    if not np.isfinite(matrix).all():
        raise InputError("Some of the kernel's values are not finite. Check gamma, degree and coef0.")
    matrix.flat[:: len(Y) + 1] += alpha
    if factor := Cholesky.of(matrix.T, overwrite=False):
        return factor.solve(Y)
    return lstsq(matrix.T, Y, cond=1e-15, overwrite_a=True, lapack_driver="gelsy")[0]


class _PenalisedMatrix:
    """The lower triangle of `A / alpha + I`, whose entries suit float32 if its condition does."""

    def __init__(self, strip: Callable[[int, int], Array], size: int, alpha: float, context: Context) -> None:
        def build(span: tuple[int, int]) -> Array:
            values = strip(*span)
            values *= 1 / alpha
            values.reshape(-1)[span[0] :: span[1] + 1] += 1
            return values

        self.size, self.alpha, self.context, self.spans = size, alpha, context, block_spans(size)
        self.strips = dict(zip(self.spans, map_tasks(build, self.spans, context), strict=True))

    def solve(self, Y: Array, condition: float) -> Array | None:
        """Factorise in the cheapest precision from which refinement reaches float64's; None if none does."""
        cheap = condition < FLOAT32_CONDITION and 50 * Y.shape[1] < self.size
        for dtype in (np.float32, np.float64) if cheap else (np.float64,):
            with suppress(np.linalg.LinAlgError):
                return self._refine(np.ascontiguousarray(Y.T), dtype, condition).T / self.alpha
        return None

    def _refine(self, targets: Array, dtype: Any, condition: float) -> Array:
        def rounded(start: int, stop: int) -> Array:
            # The constant keeps the factor clear of subnormal numbers, which are slow.
            return np.add(self.strips[start, stop], 1e-12, dtype=dtype)

        factor = BlockCholesky(rounded, self.size, self.context)
        solution, residual, last = np.zeros(targets.shape), targets, np.inf
        tiny = np.finfo(np.float64).tiny
        for _ in range(MAX_REFINEMENTS):
            scale = np.abs(residual).max(axis=1, keepdims=True) + tiny
            solution += scale * factor.backward(factor.forward((residual / scale).astype(dtype)))
            residual = targets - self._times(solution)
            sizes = (1 + condition) * np.linalg.norm(solution / scale, axis=1) + tiny
            error = (np.linalg.norm(residual / scale, axis=1) / sizes).max()  # The backward error.
            if error < 2e-16 or (error < 1e-14 and error > last / 2):
                return solution
            if not error <= last / 2:
                break
            last = error
        raise np.linalg.LinAlgError("Refinement does not converge.")

    def _times(self, rows: Array) -> Array:
        def run(span: tuple[int, int]) -> tuple[Array, Array]:
            (start, stop), strip = span, self.strips[span]
            return rows[:, :stop] @ strip.T, rows[:, start:stop] @ strip[:, :start]

        total, wave = np.zeros(rows.shape), 4 * self.context.threads
        for first in range(0, len(self.spans), wave):
            spans = self.spans[first : first + wave]
            for (start, stop), (own, earlier) in zip(spans, map_tasks(run, spans, self.context), strict=True):
                total[:, start:stop] += own
                total[:, :start] += earlier
        return total
