"""Minimise a quadratic plus sum(l1 * |w| + l2 * w^2 / 2) by coordinate descent.

`l1` and `l2` are numbers, or one per coordinate. A solver has converged when no coordinate's own step
has curvature * step^2, which is twice what it gains, above `tol`.
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.learners.linear.gram import require_squarable
from eout.learners.linear.lasso.sweeps import describe_columns, sweep_columns, sweep_gram

CELLS_BETWEEN_CHECKS = 10**8
HISTORY = 6  # How many points an extrapolation combines.
MAX_DROPS = 256  # How many coordinates one exact step may take out of the support.


class DescentResult(NamedTuple):
    coef: Array
    sweeps: int
    converged: bool
    intercept_step: float = 0.0


def solve_gram(
    gram: Array,
    negative_gradient: Array,
    start: Array,
    l1: Array | float,
    l2: Array | float,
    context: Context,
    *,
    tol: float,
    max_sweeps: int = 1000,
    positive: bool = False,
    polish: bool = False,
) -> DescentResult:
    """Solve for the quadratic whose Hessian is `gram`, given its `negative_gradient` at `start`.

    Descent finds which coordinates are nonzero. Where it crawls, as on correlated columns, an exact
    solve on those coordinates takes over. With `polish`, such a solve also ends the descent.
    """
    w, negative_gradient, gram = (
        np.array(start, np.float64),
        np.array(negative_gradient, np.float64),
        as_input(gram),
    )
    l1, l2 = np.full(len(w), l1, np.float64), np.full(len(w), l2, np.float64)
    done = 0
    while True:
        context.check()
        # About as many sweeps as an exact solve costs.
        sweeps = min(20 + int(np.count_nonzero(w)) // 16, 1 + CELLS_BETWEEN_CHECKS // (1 + gram.size))
        used, converged = sweep_gram(
            gram, l1, l2, positive, float(tol), min(sweeps, max_sweeps - done), w, negative_gradient
        )
        done += used
        just_solved = used == 1 < done
        if done >= max_sweeps or (converged and (just_solved or not polish)):
            return DescentResult(w, done, converged)
        polish &= not converged
        _solve_on_support(gram, l1, l2, positive, w, negative_gradient)


def _solve_on_support(
    gram: Array, l1: Array, l2: Array, positive: bool, w: Array, negative_gradient: Array
) -> None:
    """Move `w` to the optimum for its present signs, dropping coordinates that reach zero on the way."""
    from eout.learners.cholesky import Cholesky

    support = np.flatnonzero(w)
    if not len(support):
        return
    lines = gram[support]
    hessian = lines.take(support, axis=1)
    # The margin lets a singular system be solved: its step then runs along the flat direction to a zero.
    hessian.flat[:: len(support) + 1] = hessian.diagonal() * (1 + 1e-11) + l2[support]
    factor = Cholesky.of(hessian.T, lower=False)
    if factor is None:
        return
    old = w[support]
    new, has_corner = old.copy(), (l1[support] > 0) | positive
    step = factor.solve(negative_gradient[support] - l2[support] * old - l1[support] * np.sign(old))
    pinned = np.empty((min(MAX_DROPS, len(support)), len(support)))
    for count in range(len(pinned)):
        crossing = np.flatnonzero(has_corner & (new * (new + step) < 0))
        if not len(crossing):
            new += step
            break
        shares = -new[crossing] / step[crossing]
        first = crossing[shares.argmin()]
        new += shares.min() * step
        step *= 1 - shares.min()
        # Pinning a coordinate takes a rank-one term from the inverse Hessian, so the factor stays of use.
        column = factor.solve(np.eye(1, len(support), first)[0])
        column -= pinned[:count, first] @ pinned[:count]
        new[first] = 0.0
        if column[first] <= 0:
            break
        pinned[count] = column / np.sqrt(column[first])
        step -= column * (step[first] / column[first])
        step[new == 0] = 0.0
    change = (new - old) @ lines
    gain = (new - old) @ (negative_gradient - change / 2)[support]
    if gain > l1[support] @ (np.abs(new) - np.abs(old)) + l2[support] @ (new**2 - old**2) / 2:
        w[support] = new
        negative_gradient -= change


class ColumnMajor(NamedTuple):
    """A matrix stored column by column, as CSC does. `row_of` is empty if every cell is stored."""

    cells: Array
    row_of: Array
    starts: Array

    @classmethod
    def of(cls, X: Any) -> "ColumnMajor":
        """Copy a dense or sparse matrix, unless it is already in this form."""
        if isinstance(X, np.ndarray):
            starts = np.arange(X.shape[1] + 1) * len(X)
            return cls(as_input(X.T).ravel(), as_input([], np.int32), as_input(starts, np.int64))
        X = X.tocsc()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        return cls(as_input(X.data), as_input(X.indices, np.int32), as_input(X.indptr, np.int64))


def solve_columns(
    columns: ColumnMajor,
    weights: Array,
    residual: Array,
    start: Array,
    l1: Array | float,
    l2: Array | float,
    context: Context,
    *,
    fit_intercept: bool,
    tol: float,
    max_sweeps: int = 1000,
    positive: bool = False,
) -> DescentResult:
    """Solve for sum(weights * s^2 / 2 - residual * s), where s = X @ (w - start) + intercept_step.

    So `weights` and `residual` are each row's curvature and negative slope at the start. For least squares
    the residual is weights * (y - prediction). The intercept is not penalised.
    """
    w, residual, weights = np.array(start, np.float64), np.array(residual, np.float64), as_input(weights)
    l1, l2 = np.full(len(w), l1, np.float64), np.full(len(w), l2, np.float64)
    total = float(weights.sum()) if fit_intercept else 0.0
    means, squares = np.empty(len(w)), np.empty(len(w))
    describe_columns(*columns, weights, total, means, squares)
    require_squarable(squares)
    problem = *columns, weights, total, means, squares, l1, l2, positive, float(tol)
    done, converged = 0, False
    history: list[tuple[Array, Array]] = []
    while not converged and done < max_sweeps:
        context.check()
        if len(history) == HISTORY:
            w, residual = _extrapolate(history, weights, total, l1, l2, positive)
            history = []
        used, converged = sweep_columns(*problem, min(max_sweeps - done, 2), w, residual)
        done += used
        history.append((w.copy(), residual.copy()))
    return DescentResult(w, done, converged, residual.sum() / total if total else 0.0)


def _extrapolate(
    history: list[tuple[Array, Array]], weights: Array, total: float, l1: Array, l2: Array, positive: bool
) -> tuple[Array, Array]:
    """Return Anderson's guess at where the points are heading if it is better, or else the last of them."""
    points, residuals = (np.array(part) for part in zip(*history, strict=True))
    moves = np.diff(points, axis=0)
    products = moves @ moves.T
    mix = np.linalg.lstsq(products + 1e-12 * products.trace() * np.eye(len(moves)), np.ones(len(moves)))[0]
    w, residual = history[-1]
    if not mix.sum() > 0:
        return w, residual
    mix /= mix.sum()
    step, change = mix @ (points[1:] - w), mix @ (residuals[1:] - residual)
    for _ in range(3):
        both = 2 * residual + change
        rise = np.divide(change, weights, out=np.zeros_like(change), where=weights > 0) @ both / 2
        rise -= change.sum() * both.sum() / (2 * total) if total else 0.0
        rise += l1 @ (np.abs(w + step) - np.abs(w)) + l2 @ (step * (w + step / 2))
        if rise < 0 and not (positive and (w + step).min() < 0):
            return w + step, residual + change
        step, change = step / 4, change / 4
    return w, residual
