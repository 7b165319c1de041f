"""The weighted sum of the rows' log losses, as a function of a linear model's weights.

Weights are one array `theta`: a row per feature, then the intercepts, and a column per output. A single
output is the log odds of the second class.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from eout.core.arrays import Array, as_input, require_finite_chunk
from eout.core.context import Context
from eout.core.rows import MIN_BLOCK_ROWS, REMOTE_SAMPLE_CELLS, Block, RemoteRows, Rows
from eout.core.threads import run_blocks
from eout.learners.linear.logistic.logloss_kernels import (
    TILE,
    add_column_sums,
    binary_gradients,
    binary_pass,
    gather_from_columns,
    softmax_gradients,
)
from eout.learners.linear.predictor import CACHED_CELLS

R = TypeVar("R")

UNWEIGHTED = as_input([])
SMALL_COPY = 2**21  # Cells.


class Point(NamedTuple):
    """Weights, with the loss and its gradient there."""

    theta: Array
    loss: float
    gradient: Array


class LogLoss:
    """The loss on some rows, in memory or remote."""

    def __init__(self, rows: Rows, n_outputs: int, fit_intercept: bool, context: Context) -> None:
        self.rows = rows = rows if rows.is_chunked else _for_many_passes(rows)
        self.n_outputs, self.fit_intercept, self.context = n_outputs, fit_intercept, context
        self.shape = rows.n_features + 1, n_outputs
        self.is_dense = rows.is_chunked or isinstance(rows.X, np.ndarray)
        # Each block returns a whole gradient, which must be small beside the block.
        self.min_rows = max(MIN_BLOCK_ROWS, 4 * rows.n_features * len(rows) // max(1, rows.X.size))
        self.largest_sample = max(100, REMOTE_SAMPLE_CELLS // self.shape[0]) if rows.is_chunked else len(rows)

    def at(self, theta: Array) -> Point:
        rows, context = self.rows, self.context
        if isinstance(rows, RemoteRows):
            loss, gradient = rows.reduce_chunks(self._for_chunks(_measure_chunk), theta, context=context)
        else:
            is_fused = self.n_outputs == 1 and self.is_dense and rows.X.flags.c_contiguous and len(theta) > 1
            measure = _measure_in_one_pass if is_fused else _measure
            loss, gradient = rows.reduce(measure, theta, context=context, min_rows=self.min_rows)
        if not self.fit_intercept:
            gradient[-1] = 0.0
        return Point(theta, loss, gradient)

    @cached_property
    def class_weights(self) -> Array:
        return self.rows.count_classes(max(2, self.n_outputs), weighted=True)

    @cached_property
    def weight(self) -> float:
        return float(self.class_weights.sum())

    @cached_property
    def mean(self) -> Array:
        """The point to centre the features on."""
        if not self.fit_intercept:
            return np.zeros(self.rows.n_features)
        return self.rows.reduce(column_sums, context=self.context, min_rows=self.min_rows)[0] / self.weight

    def constant_fit(self) -> tuple[Array, float]:
        """Return the best weights that ignore the features, and their loss."""
        theta = np.zeros(self.shape)
        if not self.fit_intercept:
            return theta, self.weight * np.log(len(self.class_weights))
        logs = np.log(np.maximum(self.class_weights / self.weight, 1e-300))
        theta[-1] = logs[1] - logs[0] if self.n_outputs == 1 else logs - logs.mean()
        return theta, -float(self.class_weights @ logs)

    def on_sample(self, chances: Callable[["LogLoss"], Array], use: Callable[["LogLoss"], R]) -> R:
        """Return `use` of an unbiased estimate of this loss, from rows that are kept by their `chances`.

        Both run on the workers if the rows are in chunks: `chances` on each, and `use` on the joined sample.
        """
        if isinstance(self.rows, RemoteRows):
            return self.rows.on_sample(self._for_chunks(chances), self._for_chunks(use), self.context)
        kept, weights = self.rows.draw(chances(self))
        rows = Rows(gathered(self.rows.X, kept, self.context), self.rows.y[kept], weights)
        return use(LogLoss(rows, self.n_outputs, self.fit_intercept, self.context))

    def _for_chunks(self, function: Callable[..., R]) -> Callable[..., R]:
        return partial(_with_own_loss, function, self.n_outputs, self.fit_intercept)


def _with_own_loss(
    function: Callable[..., R], n_outputs: int, fit_intercept: bool, rows: Rows, *rest: Any
) -> R:
    *arguments, context = rest
    return function(LogLoss(rows, n_outputs, fit_intercept, context), *arguments)


def _measure_chunk(loss: LogLoss, theta: Array) -> tuple[float, Array]:
    if loss.rows.weights is not None:
        require_finite_chunk(loss.rows.X[loss.rows.weights == 0])  # The kernel would skip them.
    return loss.at(theta)[1:]


def pieces(block: Block, width: int) -> Iterator[Block]:
    """Cut a dense block into float64 pieces that stay in cache, given `width` numbers a row."""
    if not isinstance(block.X, np.ndarray):
        yield block
        return
    step = max(CACHED_CELLS // width, 128)
    for start in range(0, len(block.y), step):
        part = slice(start, start + step)
        weights = None if block.weights is None else block.weights[part]
        yield Block(block.start + start, block.X[part].astype(np.float64, copy=False), block.y[part], weights)


def scoring_pieces(block: Block, theta: Array) -> Iterator[Block]:
    """Cut a block for multiplying by `theta`. With one output, more calls would cost more than the cache saves."""
    is_ready = theta.shape[1] == 1 and block.X.dtype == np.float64
    return iter([block]) if is_ready else pieces(block, max(theta.shape))


def products(X: Any, theta: Array) -> Array:
    """Return the scores without their intercepts, as outputs x rows."""
    return theta[:-1].T @ X.T if isinstance(X, np.ndarray) else np.ascontiguousarray((X @ theta[:-1]).T)


def gradients_of(X: Any, y: Array, weights: Array | None, theta: Array) -> tuple[float, Array]:
    """Return the loss, and its gradient in each score: outputs x rows of weight * (probability - truth)."""
    scores = products(X, theta)
    return to_gradients(scores, theta[-1], y, weights), scores


def to_gradients(scores: Array, intercepts: Array, y: Array, weights: Array | None) -> float:
    """Return the loss, and replace `products` by the gradients."""
    weights = UNWEIGHTED if weights is None else weights
    if len(scores) == 1:
        return binary_gradients(scores[0], intercepts[0], y, weights)
    return softmax_gradients(scores, intercepts, y, weights, np.empty((2, len(y))))


def squared(X: Any) -> Any:
    return X * X if isinstance(X, np.ndarray) else type(X)((X.data**2, X.indices, X.indptr), X.shape)


@np.errstate(all="ignore")
def column_sums(block: Block) -> tuple[Array, Array]:
    """Return the weighted sum of each column, and that of its squares."""
    if not isinstance(block.X, np.ndarray):
        weights = np.ones(len(block.y)) if block.weights is None else block.weights
        return weights @ block.X, weights @ squared(block.X)
    sums, squares = np.zeros((2, block.X.shape[1]))
    for _, X, _, part in pieces(block, len(sums)):
        add_column_sums(as_input(X), UNWEIGHTED if part is None else as_input(part), sums, squares)
    return sums, squares


@np.errstate(all="ignore")
def _measure(block: Block, theta: Array) -> tuple[float, Array]:
    loss, gradient = 0.0, np.zeros(theta.shape)
    for _, X, y, weights in scoring_pieces(block, theta):
        part, gradients = gradients_of(X, y, weights, theta)
        loss += part
        gradient[:-1] += (gradients @ X).T
        gradient[-1] += gradients.sum(axis=1)
    return loss, gradient


def _measure_in_one_pass(block: Block, theta: Array) -> tuple[float, Array]:
    weights, gradient = UNWEIGHTED if block.weights is None else block.weights, np.zeros(theta.shape)
    spare = np.zeros((3, TILE), np.int64), np.zeros((3, TILE))
    return binary_pass(block.X, block.y, weights, theta.ravel(), gradient.ravel(), *spare), gradient


def gathered(X: Any, index: Array, context: Context | None = None) -> Any:
    """Return `X[index]` for valid, non-negative positions, read in the order in which X is stored."""
    if not (isinstance(X, np.ndarray) and X.flags.forc):
        return X[index]
    if X.size <= SMALL_COPY // 8:
        return X.take(index, axis=0)
    out = np.empty((len(index), X.shape[1]), X.dtype)

    def gather(start: int, stop: int) -> None:
        if X.flags.c_contiguous:  # Checking the positions would make NumPy copy twice.
            X.take(index[start:stop], axis=0, out=out[start:stop], mode="clip")
        else:
            gather_from_columns(
                as_input(X.T, X.dtype), as_input(index[start:stop], np.int64), out[start:stop]
            )

    if context is None:
        gather(0, len(index))
    else:
        run_blocks(gather, len(index), block_rows=1 + 2 * CACHED_CELLS // X.shape[1], context=context)
    return out


def _for_many_passes(rows: Rows) -> Rows:
    """Return the same rows in the types that kernels take, and without an index to follow on every pass."""
    X, y, weights, index = rows.X, rows.y, rows.weights, rows.index
    is_dense = isinstance(X, np.ndarray)
    if rows.prepare is not None:
        _, X, y, weights = rows.whole()
        index = None
    if index is not None and (not is_dense or X.size <= SMALL_COPY or 5 * len(index) <= len(y)):
        X, y, weights = gathered(X, index), y[index], None if weights is None else weights[index]
    elif index is not None:
        weights = np.bincount(index, None if weights is None else weights[index], len(y))
    if not is_dense:
        X = X.astype(np.float64, copy=False)
    elif X.flags.c_contiguous or X.size <= SMALL_COPY // 8:
        X = as_input(X, X.dtype)
    return Rows(X, as_input(y, np.int64), None if weights is None else as_input(weights))
