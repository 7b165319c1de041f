"""The log loss's Hessian, in three forms from rough to exact.

All work on centred features, which frees the intercept from the other weights however far out a column lies.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Block, Rows, row_range
from eout.learners.cholesky import Cholesky
from eout.learners.linear.gram import dense, moments_of, require_squarable
from eout.learners.linear.logistic.logloss import (
    LogLoss,
    column_sums,
    gradients_of,
    pieces,
    scoring_pieces,
    squared,
)
from eout.learners.linear.predictor import CACHED_CELLS

JITTER = 1e-12  # Added to a diagonal, as a share of it, so that redundant columns can be factorised.
TINY = 1e-280
SAMPLING_GAIN = 5  # Rows are sampled only if that leaves fewer than one in so many.

Inverse = Callable[[Array], Array]
C = TypeVar("C", bound="Curvature")


class Curvature:
    mean: Array

    def __init__(self, loss: LogLoss, theta: Array, l2: float) -> None:
        """Measure the curvature at `theta`, for use with penalties of about `l2`."""
        raise NotImplementedError

    def inverse(self, l2: float) -> Inverse:
        """Return the function from a gradient to the Newton step against it, with this penalty added."""
        solve = self._centred_inverse(l2)

        def step_against(gradient: Array) -> Array:
            step = solve(self.centred(gradient))
            if step.shape[1] > 1:  # Moving all classes together changes no probability.
                step -= (step @ np.full(step.shape[1], 1 / step.shape[1]))[:, None]
            return self.uncentred(step)

        return step_against

    def centred(self, gradient: Array) -> Array:
        gradient = gradient.copy()
        gradient[:-1] -= self.mean[:, None] * gradient[-1]
        return gradient

    def uncentred(self, step: Array) -> Array:
        step[-1] -= self.mean @ step[:-1]
        return step

    def _centred_inverse(self, l2: float) -> Inverse:
        raise NotImplementedError


class Diagonal(Curvature):
    """Only each column's own spread. It costs a few passes, whatever the width."""

    def __init__(self, loss: LogLoss, theta: Array, l2: float) -> None:
        rows, total, between = _curved_rows(loss, theta)
        sums, squares = rows.reduce(column_sums, context=loss.context, min_rows=loss.min_rows)
        self.mean = sums / total if loss.fit_intercept else np.zeros(len(sums))
        spread = np.maximum(squares - self.mean * sums, 1e-15 * squares)
        if len(spread) > len(rows):
            # Unequal scales lead the steps out of the rows' span, so only the largest columns get their own.
            spread = np.maximum(spread, _typical_eigenvalue(spread, len(rows)))
        self.diagonal = np.outer(np.append(_finite(spread), total), between + JITTER)

    def _centred_inverse(self, l2: float) -> Inverse:
        diagonal = self.diagonal.copy()
        diagonal[:-1] += l2
        scale = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > TINY)
        return lambda gradient: np.multiply(gradient, scale, out=gradient)


class Kronecker(Curvature):
    """One matrix between the features times one between the classes, as if all rows had the same doubts."""

    def __init__(self, loss: LogLoss, theta: Array, l2: float) -> None:
        rows, _, between = _curved_rows(loss, theta, in_pairs=True)
        self.mean, scatter = _scatter(loss, rows)
        class_values, self.class_vectors = np.linalg.eigh(between)
        class_values[0] = class_values[-1]  # The direction that moves all classes together.
        # One basis makes the scatter and the penalty both diagonal. Whitening their sum first keeps
        # it accurate when the columns' scales differ.
        penalised = _penalised(theta.shape[0], 1)
        l2 /= class_values[-1]
        whitener = _factor_with_jitter(scatter, l2 * penalised).inverse_triangle()
        lengths, turn = np.linalg.eigh(whitener[:, :-1] @ whitener[:, :-1].T) if l2 else (0 * penalised, None)
        self.vectors = whitener.T if turn is None else whitener.T @ turn
        self.lengths = np.maximum(lengths, 0.0)[:, None]
        self.values = np.maximum(1 - l2 * self.lengths, JITTER) * np.maximum(class_values, JITTER)

    def _centred_inverse(self, l2: float) -> Inverse:
        left, right, values = self.vectors, self.class_vectors, self.values + l2 * self.lengths
        return lambda gradient: left @ ((left.T @ gradient @ right / values) @ right.T)


class Full(Curvature):
    """The whole Hessian, in the order of `theta.ravel()`."""

    def __init__(self, loss: LogLoss, theta: Array, l2: float) -> None:
        self.shape, rows = theta.shape, loss.rows
        if loss.n_outputs == 1 and (rows.X.size > CACHED_CELLS // 2 or not loss.is_dense):
            self.mean, self.matrix = _scatter(loss, _curved_rows(loss, theta)[0])
            return
        self.mean = loss.mean
        arguments = _block_hessian, theta, self.mean, loss.context
        (self.matrix,) = rows.reduce(*arguments, context=loss.context, min_rows=max(256, 4 * theta.size))
        if not loss.fit_intercept:
            self.matrix[-loss.n_outputs :, : -loss.n_outputs] = 0.0
            self.matrix[: -loss.n_outputs, -loss.n_outputs :] = 0.0

    def _centred_inverse(self, l2: float) -> Inverse:
        factor = _factor_with_jitter(self.matrix, l2 * _penalised(*self.shape))
        return lambda gradient: factor.solve(gradient.ravel()).reshape(self.shape)


def estimate(form: type[C], loss: LogLoss, theta: Array, l2: float, size: int) -> C:
    """Measure the curvature on about `size` rows that have nearly the Hessian of them all."""
    if len(loss.rows) < SAMPLING_GAIN * size and not loss.rows.is_chunked:
        return form(loss, theta, l2)
    rate = min(size, loss.largest_sample) / len(loss.rows)
    return loss.on_sample(partial(_chances, theta, l2, rate), partial(form, theta=theta, l2=l2))


def _chances(theta: Array, l2: float, rate: float, loss: LogLoss) -> Array:
    """A row's chance grows with its share of each column's curvature, so rare levels are not missed."""
    if rate >= 1:
        return np.ones(len(loss.rows))
    rows, total, _ = _curved_rows(loss, theta)
    _, squares = rows.reduce(column_sums, context=loss.context, min_rows=loss.min_rows)
    scale = 1 / (_finite(squares) + l2 + TINY)
    shares = np.concatenate(rows.map(_row_shares, scale, total + TINY, context=loss.context))
    shares *= rate * len(shares) / shares.sum()
    return shares


def doubts(gradients: Array) -> Array:
    """Return p * (1 - p) from unweighted gradients, which are p or p - 1."""
    size = np.abs(gradients)
    return size * (1 - size)


def probabilities(gradients: Array, y: Array) -> Array:
    """Turn the unweighted gradients of several classes into their probabilities, in place."""
    gradients[y, np.arange(len(y))] += 1.0
    return gradients


def _curved_rows(loss: LogLoss, theta: Array, in_pairs: bool = False) -> tuple[Rows, float, Array]:
    """Return the rows weighted by their curvature, its sum, and how the classes, or their pairs, share it."""
    curvatures = np.empty(len(loss.rows))
    (between,) = loss.rows.reduce(_block_curvatures, theta, in_pairs, curvatures, context=loss.context)
    total = float(_finite(curvatures.sum()))
    return Rows(loss.rows.X, np.empty((len(curvatures), 0)), curvatures), total, between / total


@np.errstate(all="ignore")
def _block_curvatures(block: Block, theta: Array, in_pairs: bool, out: Array) -> tuple[Array]:
    between = np.zeros((theta.shape[1],) * (1 + in_pairs))
    for start, X, y, weights in scoring_pieces(block, theta):
        gradients = gradients_of(X, y, None, theta)[1]
        weights = np.ones(len(y)) if weights is None else weights
        own = doubts(gradients) + 1e-18
        out[start : start + len(y)] = own.sum(axis=0) * weights
        part = own @ weights
        if in_pairs:
            p, diagonal = probabilities(gradients, y), part
            part = p @ (p * -weights).T
            np.fill_diagonal(part, diagonal)
        between += part
    return (between,)


def _typical_eigenvalue(spread: Array, n_rows: int) -> float:
    """Return the columns' total spread per row, leaving out what a few huge columns add to it."""
    level = spread.sum() / n_rows
    for _ in range(8):
        level = np.minimum(spread, level).sum() / n_rows
    return float(level)


def _scatter(loss: LogLoss, rows: Rows) -> tuple[Array, Array]:
    """Return the columns' means, and the weighted products of the centred columns and a column of ones."""
    moments = moments_of(rows, loss.context)
    if not loss.fit_intercept:
        moments = moments.about_zero()
    matrix = np.zeros((rows.n_features + 1,) * 2)
    matrix[:-1, :-1], matrix[-1, -1] = moments.xx, moments.weight
    return moments.x_mean, matrix


@np.errstate(all="ignore")
def _block_hessian(block: Block, theta: Array, mean: Array, context: Context) -> tuple[Array]:
    (width, n_outputs), step = theta.shape, max(512, 2 * CACHED_CELLS // theta.size)
    within, hessian = np.zeros((width * n_outputs, width)), np.zeros((theta.size,) * 2)
    for start in range(0, len(block.y), step):
        context.check()
        X, y = dense(row_range(block.X, start, start + step)), block.y[start : start + step]
        gradients = gradients_of(X, y, None, theta)[1]
        Z = np.ones((width, len(y)))
        np.subtract(X.T, mean[:, None], out=Z[:-1])
        if block.weights is not None:
            Z *= np.sqrt(block.weights[start : start + step])
        spread = Z[:, None] * doubts(gradients)
        within += spread.reshape(theta.size, -1) @ Z.T
        if n_outputs > 1:
            flat = np.multiply(Z[:, None], probabilities(gradients, y), out=spread).reshape(theta.size, -1)
            hessian -= flat @ flat.T
    for k in range(n_outputs):
        hessian[k::n_outputs, k::n_outputs] = within[k::n_outputs]
    return (hessian,)


def _row_shares(block: Block, scale: Array, total: float) -> Array:
    parts = pieces(block, 4 * len(scale))
    return np.concatenate([(squared(X) @ scale + 1 / total) * weights for _, X, _, weights in parts])


def _penalised(width: int, n_outputs: int) -> Array:
    """Return one for each weight and zero for each intercept."""
    return np.arange(width * n_outputs) < (width - 1) * n_outputs


def _factor_with_jitter(matrix: Array, penalty: Array) -> Cholesky:
    """Return the lower factor of `matrix` with `penalty` on its diagonal, and what jitter it takes."""
    diagonal = _finite(matrix.diagonal()) + penalty
    raised, jitter = np.where(diagonal > TINY, diagonal, 1.0), JITTER
    while jitter < len(matrix) * 100:
        trial = matrix.copy(order="F")
        trial.ravel(order="F")[:: len(matrix) + 1] = raised * (1 + jitter)
        if factor := Cholesky.of(trial):
            return factor
        jitter *= 100
    return Cholesky(np.diag(np.sqrt(raised)))


def _finite(values: Any) -> Any:
    require_squarable(values)
    return values
