"""Weighted means and sums of products of the rows: all that least squares needs to know of them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import ALL_WEIGHTS_ZERO, InputError
from eout.core.rows import BLOCK_CELLS, MIN_BLOCK_ROWS, Block, RemoteRows, Rows, row_range
from eout.core.threads import serial_blas
from eout.learners.linear.predictor import CACHED_CELLS

SAMPLE_ROWS = 32
FAR = 4.0  # A column whose mean is this many deviations from zero is shifted before it is squared.
CELL_NOISE = 2.0**-45  # A combination of columns that cancels to this share of their size is rounding.
PANEL_COLUMNS = 512  # With more, BLAS is as fast as our own kernel, so Numba need not be loaded.
PANEL_CELLS = 2**21  # With fewer, loading Numba is not worth it.
THREADED_BLAS = 1000  # A larger square matrix is made and factorised faster on BLAS's own threads.
DENSE_ENOUGH = 0.05  # Above this share of stored cells, BLAS multiplies faster than a sparse product.


@dataclass(frozen=True)
class Moments:
    """The total weight, the means, and the sums of products about the means, of X's columns and then y's.

    `a + b` gives the moments of both sets of rows, so folds can share the work.
    """

    n_features: int
    weight: float
    mean: Array
    scatter: Array

    @property
    def x_mean(self) -> Array:
        return self.mean[: self.n_features]

    @property
    def y_mean(self) -> Array:
        return self.mean[self.n_features :]

    @property
    def xx(self) -> Array:
        return self.scatter[: self.n_features, : self.n_features]

    @property
    def xy(self) -> Array:
        """Features x targets."""
        return self.scatter[: self.n_features, self.n_features :]

    @property
    def yy(self) -> Array:
        """One sum of squares per target."""
        return self.scatter.diagonal()[self.n_features :]

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        scatter = np.outer(gap, gap * (self.weight * other.weight / weight))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(self.n_features, weight, self.mean + gap * (other.weight / weight), scatter)

    @np.errstate(all="ignore")
    def about_zero(self) -> "Moments":
        """Return the moments for a model without an intercept: plain X'X and X'y, and means of zero."""
        scatter = self.scatter + self.weight * np.outer(self.mean, self.mean)
        return Moments(self.n_features, self.weight, np.zeros_like(self.mean), scatter)

    def intercepts(self, coef: Array) -> Array:
        """Return the best intercepts for coefficients whose last two axes are targets and features."""
        return self.y_mean - coef @ self.x_mean

    def squared_error(self, coef: Array, intercept: Array) -> Array:
        """Return the weighted sums of squared residuals of such coefficients on these rows."""
        about_mean = self.yy + ((coef @ self.xx - 2 * self.xy.T) * coef).sum(axis=-1)
        return np.maximum(about_mean, 0) + self.weight * (self.intercepts(coef) - intercept) ** 2


def moments_of(rows: Rows, context: Context) -> Moments:
    """Return the moments of dense or sparse rows, in float64. `rows.y` may have any number of columns.

    NaN or infinity in a column leaves its mean or its sum of squares non-finite.
    """
    if isinstance(rows, RemoteRows):  # Each chunk picks its own shift, so one pass is enough.
        (moments,) = rows.reduce_chunks(_chunk_moments, context=context)
        if not moments.weight:
            raise InputError(ALL_WEIGHTS_ZERO)
        return moments
    with blas_for(rows, context):
        moments, offset = _moments_about(_guess_shift(rows), rows, context)
        # Weights or a misleading sample can leave the shift far from the mean, and digits cancel.
        with np.errstate(all="ignore"):
            too_far = moments.weight * offset**2 > (4 * FAR) ** 2 * moments.scatter.diagonal()
        if too_far.any():
            moments, _ = _moments_about(far_means(moments), rows, context)
    return moments


def row_products(X: Array, context: Context) -> Array:
    """Return XX' in float64."""
    columns = Rows(X.T, np.empty((X.shape[1], 0)))
    if X.dtype != np.float64 or X.size > PANEL_CELLS or not X.flags.forc:
        return moments_of(columns, context).about_zero().scatter
    with blas_for(columns, context):
        return columns.reduce(_plain_products, context=context, min_rows=X.shape[1] // 2 + 1)[0]


@np.errstate(all="ignore")
def _plain_products(block: Block) -> tuple[Array]:
    return (block.X.T @ block.X,)


def _chunk_moments(rows: Rows, context: Context) -> tuple[Moments]:
    moments = moments_of(rows, context)
    require_squarable(moments.scatter.diagonal())  # Adding would pass over a chunk of no weight.
    return (moments,)


def blas_for(rows: Rows, context: Context) -> AbstractContextManager[None]:
    """Hold BLAS to one thread, unless the problem is so large that it should have them all."""
    is_large = context.threads > 1 and min(len(rows), rows.n_features) > THREADED_BLAS
    return nullcontext() if is_large else serial_blas()


def moments_to_fit(rows: Rows, fit_intercept: bool, context: Context) -> Moments:
    """Return the moments that a model with or without an intercept is fitted to, once they are usable."""
    d = rows.n_features
    context.require_memory(48 * d**2, f"Multiplying {d:,} columns by one another", "Use fewer columns.")
    moments = moments_of(rows, context)
    if not fit_intercept:
        moments = moments.about_zero()
    require_squarable(moments.scatter.diagonal())
    return moments


def require_squarable(sums: Array) -> None:
    """Refuse the data if sums that every cell went into are not finite. It saves checking each cell."""
    if not np.isfinite(sums).all():
        raise InputError("The data hold values that are not finite, or too large to square. Rescale them.")


class Centred(NamedTuple):
    """Rows that stand for `X - offset` and `y`, centred and in float64, without filling in a sparse X."""

    X: Any
    offset: Array
    y: Array  # rows x targets
    weights: Array
    x_mean: Array
    y_mean: Array
    squares: Array  # Each column's weighted sum of squares.

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, rows: Rows, fit_intercept: bool) -> "Centred":
        _, X, y, weights = rows.whole()
        X, y = X.astype(np.float64, copy=False), as_columns(y)
        weights = np.ones(len(y)) if weights is None else weights
        total = weights.sum() if fit_intercept else np.inf  # Without an intercept every mean is zero.
        offset = x_mean = weights @ X / total
        squares = _column_squares(X, weights)
        if fit_intercept:
            far = total * offset**2 * (1 + FAR**-2) > squares
            if far.any():
                X = shifted(X, x_mean * far)
                offset, squares = weights @ X / total, _column_squares(X, weights)
            squares = squares - total * offset**2
            squares[squares < total * (CELL_NOISE * x_mean) ** 2] = 0.0
        require_squarable(squares)
        y_mean = weights @ y / total
        return cls(X, offset, y - y_mean, weights, x_mean, y_mean, squares)

    def correlate(self, values: Array) -> Array:
        """Return the weighted products of each column with `values`, which has one number per row."""
        values = values * self.weights
        return values @ self.X - values.sum() * self.offset


def _column_squares(X: Any, weights: Array) -> Array:
    if isinstance(X, np.ndarray):
        return np.einsum("i,ij,ij->j", weights, X, X)
    # In pieces, since fresh memory for all the squares would take longer than adding them.
    total, step = (
        np.zeros(X.shape[1]),
        1 + max(BLOCK_CELLS // 2, 8 * X.shape[1]) * len(weights) // (X.nnz + 1),
    )
    for start in range(0, len(weights), step):
        piece = row_range(X, start, start + step)
        squares = type(X)((piece.data**2, piece.indices, piece.indptr), shape=piece.shape)
        total += weights[start : start + step] @ squares
    return total


def with_ones(X: Any) -> Any:
    """Return a dense or CSR matrix with a last column of ones."""
    ones = np.ones((X.shape[0], 1), X.dtype)
    if isinstance(X, np.ndarray):
        return np.hstack([X, ones])
    from scipy import sparse

    return sparse.hstack([X, sparse.csr_array(ones)], format="csr")


def far_means(moments: Moments) -> Array:
    """Return the means that are worth subtracting from the cells, and zero for the others."""
    far = moments.weight * moments.mean**2 > FAR**2 * moments.scatter.diagonal()
    return np.where(far, moments.mean, 0.0)


def shifted(X: Any, shift: Array) -> Any:
    """Return `X - shift` in float64. A sparse X stays sparse, since only nearly full columns lie far out."""
    if not shift.any():
        return X.astype(np.float64, copy=False)
    if isinstance(X, np.ndarray):
        return X - shift
    return X - type(X)(np.ones((X.shape[0], 1))) @ type(X)(shift[None])


def as_columns(y: Array) -> Array:
    return y[:, None] if y.ndim == 1 else y


def dense(X: Any) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


@np.errstate(all="ignore")
def _guess_shift(rows: Rows) -> Array:
    """Return a middling cell of each column that lies far from zero. It cancels a constant column exactly."""
    _, X, y, _ = rows.take(np.arange(0, len(rows), len(rows) // SAMPLE_ROWS + 1)).whole()
    sample = np.concatenate([dense(X), as_columns(y)], axis=1, dtype=np.float64)
    sample.sort(axis=0)
    middle = sample[len(sample) // 2]
    return middle * (np.abs(middle) > sample[-1] - sample[0])


def _moments_about(shift: Array, rows: Rows, context: Context) -> tuple[Moments, Array]:
    """Return the moments, and how far the means lie from `shift`."""
    size, is_dense, multiply = len(shift), isinstance(rows.X, np.ndarray), _block_products
    # A block's result is as large as `size` rows, and about as slow to add as they are to multiply.
    min_rows = max(MIN_BLOCK_ROWS, size, min(16 * size, len(rows) // 8))
    if is_dense and rows.index is None and size > THREADED_BLAS and len(rows) < 32 * size:
        min_rows = len(rows)  # Too few blocks for our threads to share, so BLAS shares the one.
    elif is_dense and size <= PANEL_COLUMNS and len(rows) * size > PANEL_CELLS:
        from eout.learners.linear import panels

        multiply = panels.block_products if size <= panels.MOST_COLUMNS else multiply
    (products,) = rows.reduce(multiply, shift, context=context, min_rows=min_rows)
    weight, sums = float(products[-1, -1]), products[-1, :-1]
    with np.errstate(all="ignore"):
        offset = sums / (weight or 1.0)
        scatter = offset[:, None] * -sums
        scatter += products[:-1, :-1]
    return Moments(rows.n_features, weight, shift + offset, scatter), offset


@np.errstate(all="ignore")
def _block_products(block: Block, shift: Array) -> tuple[Array]:
    """Return Z'WZ, where Z is X and y less the shift, and a column of ones."""
    X, (n_rows, d) = block.X, block.X.shape
    root = None if block.weights is None else np.sqrt(block.weights, dtype=np.float64)[:, None]
    if not isinstance(X, np.ndarray) and X.nnz < DENSE_ENOUGH * n_rows * d:
        from scipy import sparse

        rest = with_ones(as_columns(block.y) - shift[d:])
        Z = sparse.hstack([shifted(X, shift[:d]), sparse.csr_array(rest)], format="csr")
        if root is not None:
            Z.data *= np.repeat(root, np.diff(Z.indptr))
        return ((Z.T.tocsr() @ Z).toarray(),)
    if (
        isinstance(X, np.ndarray)
        and X.dtype == np.float64
        and d > 64
        and root is None
        and not shift[:d].any()
    ):
        rest = with_ones(as_columns(block.y) - shift[d:])  # X can be multiplied where it lies.
        cross = rest.T @ X
        return (np.block([[X.T @ X, cross.T], [cross, rest.T @ rest]]),)
    step = max(CACHED_CELLS // d, 2 * MIN_BLOCK_ROWS, min(4 * d, max(d, n_rows // 8)))
    order: Any = "F" if isinstance(X, np.ndarray) and X.strides[0] < X.strides[1] else "C"
    buffer = np.empty((min(step, n_rows), len(shift) + 1), order=order)
    products: Any = 0.0
    for start in range(0, n_rows, step):
        part, Z = slice(start, start + step), buffer[: n_rows - start]
        np.subtract(dense(X[part]), shift[:d], out=Z[:, :d])
        np.subtract(as_columns(block.y[part]), shift[d:], out=Z[:, d:-1])
        Z[:, -1] = 1.0
        if root is not None:
            Z *= root[part]
        products += Z.T @ Z
    return (products,)
