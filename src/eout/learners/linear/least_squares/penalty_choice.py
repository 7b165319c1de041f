"""Choosing ridge regression's penalty: by leaving rows out, by folds, or from a bound on w'w."""

import functools
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Block, Rows
from eout.learners.linear.gram import Moments, as_columns, blas_for, far_means, moments_to_fit, shifted
from eout.learners.linear.least_squares.solve import is_iterative, is_tall, solve_ridge
from eout.learners.linear.least_squares.spectrum import spectrum_of
from eout.learners.linear.least_squares.wide import WideProblem
from eout.learners.linear.predictor import CACHED_CELLS

# From penalties to coefficients (penalties x targets x features) and intercepts.
Path = Callable[[Array], tuple[Array, Array]]

DIRECT_PATH = 1024  # Up to this size, one factorisation of a sparse problem beats iterating per penalty.


def path_of(rows: Rows, least_penalty: float, fit_intercept: bool, context: Context) -> Path:
    """Do the work that all penalties from `least_penalty` up share."""

    def iterate(penalties: Array) -> tuple[Array, Array]:
        fits = [solve_ridge(rows, penalty, fit_intercept, context) for penalty in penalties]
        return np.array([fit.coef for fit in fits]), np.array([fit.intercept for fit in fits])

    if is_iterative(rows, DIRECT_PATH):
        return iterate
    if not is_tall(rows):
        return WideProblem(rows, fit_intercept, context).path
    moments = moments_to_fit(rows, fit_intercept, context)
    return functools.partial(spectrum_of(moments, least_penalty, context, rows).path, moments)


def penalties_for_bound(rows: Rows, bound: float, fit_intercept: bool, context: Context) -> Array:
    """Return, per target, the penalty at which w'w equals `bound`; zero if least squares is within it."""
    with blas_for(rows, context):
        path = path_of(rows, 0.0, fit_intercept, context)
        return np.array([_penalty_for_bound(path, t, bound) for t in range(as_columns(rows.y).shape[1])])


def _penalty_for_bound(path: Path, target: int, bound: float) -> float:
    def excess(penalty: float) -> float:  # Nearly linear in the penalty, so few trials are needed.
        return 1 - np.sqrt(bound) / max(np.linalg.norm(path(np.array([penalty]))[0][0, target]), 1e-150)

    low, high = 0.0, 1.0
    while excess(high) > 0:
        low, high = high, high * 1e3
    if low == 0 and excess(0.0) <= 0:
        return 0.0
    return brentq(excess, low, high, xtol=1e-300, rtol=1e-12, maxiter=500, disp=False)


def leave_one_out(
    rows: Rows, penalties: Array, fit_intercept: bool, keep: bool, context: Context
) -> tuple[Path, Array, Array | None]:
    """Return the path, and the weighted sums of squared left-out residuals (targets x penalties).

    With `keep`, also return the residuals themselves (rows x targets x penalties).
    """
    if not is_tall(rows):
        problem = WideProblem(rows, fit_intercept, context)
        residuals = problem.left_out_residuals(penalties)
        return problem.path, _weighted_squares(residuals, rows.weights), residuals
    moments = moments_to_fit(rows, fit_intercept, context)
    vectors, values = spectrum = spectrum_of(moments, penalties.min(), context, rows)
    inverse = 1 / (values[:, None] + penalties)
    along = (vectors.T @ moments.xy)[:, :, None] * inverse[:, None]
    context.require_memory(
        keep * 24 * len(rows) * along[:1].size, "Keeping every residual", "Try fewer penalties."
    )
    kept = np.empty((len(rows), *along.shape[1:])) if keep else None
    arguments = moments, vectors, inverse, along, fit_intercept / moments.weight, kept
    (errors,) = rows.reduce(_leave_out_block, *arguments, context=context)
    return functools.partial(spectrum.path, moments), errors, kept


def _leave_out_block(
    block: Block,
    moments: Moments,
    vectors: Array,
    inverse: Array,
    along: Array,
    base_leverage: float,
    kept: Array | None,
) -> tuple[Array]:
    """A row's left-out residual is its ordinary one divided by one less its leverage."""
    shift = far_means(moments)[: moments.n_features]
    level, y = (moments.x_mean - shift) @ vectors, as_columns(block.y) - moments.y_mean
    step, errors = max(128, CACHED_CELLS // 2 // max(len(vectors), along[:1].size)), np.zeros(along.shape[1:])
    for start in range(0, len(y), step):
        part = slice(start, start + step)
        weights = None if block.weights is None else block.weights[part]
        Z = shifted(block.X[part], shift) @ vectors
        Z -= level
        residuals = (Z @ along.reshape(len(along), errors.size)).reshape(len(Z), *errors.shape)
        np.subtract(y[part, :, None], residuals, out=residuals)
        leverage = np.square(Z, out=Z) @ inverse
        leverage += base_leverage
        if weights is not None:
            leverage *= weights[:, None]
        residuals /= np.maximum(1 - leverage, 1e-15, out=leverage)[:, None]
        errors += _weighted_squares(residuals, weights)
        if kept is not None:
            kept[block.start + start :][: len(Z)] = residuals
    return (errors,)


def _weighted_squares(residuals: Array, weights: Array | None) -> Array:
    return np.tensordot(np.ones(len(residuals)) if weights is None else weights, np.square(residuals), axes=1)
