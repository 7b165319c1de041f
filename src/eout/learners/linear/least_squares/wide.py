"""Least squares and ridge regression through XX', for at least as many columns as rows."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg.blas import dger

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows, row_range
from eout.core.threads import run_blocks
from eout.learners.linear.gram import FAR, Centred, as_columns, dense, require_squarable, row_products
from eout.learners.linear.least_squares.solution import Analysis, LeastSquaresSolution, ScaledCholesky
from eout.learners.linear.least_squares.spectrum import PLAIN_SPREAD, Spectrum, first_independent, noise_of
from eout.learners.linear.predictor import linear_scores

SAFE_CONDITION = 1e7


class WideProblem:
    """The coefficients are A'c, where A holds the centred, weighted rows and (AA' + penalty) c = y."""

    def __init__(self, rows: Rows, fit_intercept: bool, context: Context) -> None:
        weights, self.n_rows = _weights_of(rows), len(rows)
        self.kept = np.flatnonzero(weights)
        if len(self.kept) < len(rows):
            rows, weights = rows.take(self.kept), weights[self.kept]
        n, self.context, self.fit_intercept = len(rows), context, fit_intercept
        context.require_memory(48 * n**2, f"Multiplying {n:,} rows by one another", "Use fewer rows.")
        _, self.X, y, _ = rows.whole()
        self.root, self.noise = np.sqrt(weights)[:, None], noise_of(self.X)
        self.shares = weights / weights.sum() * fit_intercept
        self.y_mean = self.shares @ as_columns(y)
        self.y = (as_columns(y) - self.y_mean) * self.root
        with np.errstate(all="ignore"):
            self.products = self._multiply(rows)
        require_squarable(self.products.diagonal())
        # Centring leaves the direction `flat` empty. Filling it makes AA' invertible and changes no answer.
        self.flat, self.filling = np.sqrt(self.shares), self.products.trace() / n or 1.0
        self.products = dger(self.filling, self.flat, self.flat, a=self.products.T, overwrite_a=True).T

    def solve(self, penalty: float, analyse: bool) -> LeastSquaresSolution:
        factor = ScaledCholesky.of(self.products, penalty)
        if factor.condition > SAFE_CONDITION:
            coef = self._path_by_svd(np.array([penalty]))[0]
        else:
            coef = self._combine_rows(factor.solve(self.y))
        analysis = self._analysis(coef, factor.condition <= SAFE_CONDITION) if analyse else None
        return LeastSquaresSolution(coef, self._intercepts(coef), analysis)

    def path(self, penalties: Array) -> tuple[Array, Array]:
        """Return coefficients (penalties x targets x features) and intercepts."""
        if self._is_plain(penalties):
            dual = self._duals(self._spectrum, penalties).swapaxes(1, 2)
            coef = self._combine_rows(dual.reshape(len(dual), -1)).reshape(*dual.shape[1:], -1)
        else:
            coef = self._path_by_svd(penalties)
        return coef, self._intercepts(coef)

    def left_out_residuals(self, penalties: Array) -> Array:
        """Return each row's residual in the fit without it: rows x targets x penalties."""
        if self._is_plain(penalties):
            vectors, values = self._spectrum
        else:
            vectors, values = self._svd[0], self._svd[1] ** 2
        vectors = vectors - np.outer(self.flat, self.flat @ vectors)  # The intercept has no penalty.
        dual = self._duals(Spectrum(vectors, values), penalties)
        inverse_diagonals = np.square(vectors) @ (1 / (values[:, None] + penalties))
        residuals = np.zeros((self.n_rows, *dual.shape[1:]))
        residuals[self.kept] = dual / (inverse_diagonals * self.root)[:, None]
        return residuals

    def _duals(self, spectrum: Spectrum, penalties: Array) -> Array:
        """Return c for each penalty: rows x targets x penalties."""
        along = (spectrum.vectors.T @ self.y)[:, :, None] / (spectrum.values[:, None, None] + penalties)
        return np.tensordot(spectrum.vectors, along, axes=1)

    def _multiply(self, rows: Rows) -> Array:
        """Return AA'. Centring the products is cheaper than centring X, and safe unless X lies far out."""
        if isinstance(self.X, np.ndarray):
            self.x_mean = self.offset = linear_scores(self.X.T, self.shares, 0.0, self.context)
            sample = self.X[:: len(self.X) // 8 + 1] - self.x_mean
            if self.x_mean @ self.x_mean > (4 * FAR) ** 2 * np.square(sample).sum(axis=1).min():
                self.X = self.X - self.x_mean
                self.offset = self.shares @ self.X
            products = row_products(self.X, self.context)
        else:
            centred = Centred.of(rows, self.fit_intercept)
            self.X, self.x_mean, self.offset = centred.X, centred.x_mean, centred.offset
            products = np.empty((len(rows), len(rows)))
            arguments = self.X, self.X.T.tocsr(), products
            run_blocks(_multiply_rows, len(rows), *arguments, block_rows=256, context=self.context)
        at_mean = np.einsum("ij,j", products, self.shares)  # BLAS would leave its threads spinning.
        products -= at_mean
        products -= at_mean[:, None] - at_mean @ self.shares
        if rows.weights is not None:
            products *= self.root
            products *= self.root.T
        return products

    def _combine_rows(self, dual: Array) -> Array:
        dual = (dual * self.root).T
        dual = dual - dual.sum(axis=1, keepdims=True) * self.shares  # Centres the rows at no cost.
        if not isinstance(self.X, np.ndarray):
            return dual @ self.X
        return linear_scores(self.X.T, dual, 0.0, self.context).T

    def _intercepts(self, coef: Array) -> Array:
        return self.y_mean - np.einsum("...j,j", coef, self.x_mean)

    def _is_plain(self, penalties: Array) -> bool:
        values = self._spectrum.values
        return values[0] + penalties.min() > PLAIN_SPREAD * values[-1]

    @cached_property
    def _spectrum(self) -> Spectrum:
        values, vectors = np.linalg.eigh(self.products)
        return Spectrum(vectors, values)

    @cached_property
    def _svd(self) -> tuple[Array, Array, Array]:
        """The decomposition of A itself, with zeros for the singular values that are rounding."""
        cells = self.X.shape[0] * self.X.shape[1]
        self.context.require_memory(32 * cells, "Decomposing these rows", "Use a larger penalty.")
        A = (dense(self.X) - self.offset) * self.root
        right, lengths, left = np.linalg.svd(A.T, full_matrices=False)
        sizes = np.square(A).sum(axis=0) + np.square(self.root).sum() * self.x_mean**2
        floor = np.maximum(self.noise * np.sqrt(sizes @ np.square(right)), 2.0**-48 * lengths[0])
        return left.T, np.where(lengths > floor, lengths, 0.0), right

    def _path_by_svd(self, penalties: Array) -> Array:
        left, lengths, right = self._svd
        gains = lengths / np.where(lengths > 0, lengths**2 + penalties[:, None, None], 1.0)
        return np.tensordot((self.y.T @ left) * gains, right, axes=(2, 1))

    def _analysis(self, coef: Array, is_full_rank: bool) -> Analysis:
        n, d = self.X.shape
        if is_full_rank:  # The fit is then exact, which leaves nothing to estimate the noise from.
            squares = np.linalg.eigvalsh(self.products - np.outer(self.filling * self.flat, self.flat))
            rank, lengths = n - self.fit_intercept, np.sqrt(np.abs(squares[::-1]))
            lengths[rank:] = 0.0
            variances, errors = (np.full(d, np.nan), np.nan), np.zeros(len(coef))
        else:
            left, lengths, right = self._svd
            real = lengths > 0
            rank, basis = int(real.sum()), right[:, real] / lengths[real]
            at_mean = np.square(self.x_mean @ basis).sum() + self.fit_intercept / np.square(self.root).sum()
            variances = np.square(basis).sum(axis=1), at_mean
            errors = np.square(left[:, ~real].T @ self.y).sum(axis=0)
        redundant = np.delete(np.arange(d), self._independent_columns(rank))
        return Analysis(rank, lengths, redundant, *variances, errors)

    def _independent_columns(self, rank: int) -> Array:
        count = rank + 64  # Nearly always, the first few columns already span the rest.
        while True:
            columns = (dense(self.X[:, :count]) - self.offset[:count]).T
            lengths = np.linalg.norm(columns, axis=1)
            lengths[lengths <= self.noise * np.sqrt(len(self.y)) * np.abs(self.x_mean[:count])] = np.inf
            found = first_independent(columns / lengths[:, None], rank, self.noise)
            if len(found) == rank or count >= self.X.shape[1]:
                return found
            count *= 4


def _multiply_rows(start: int, stop: int, X: Any, transposed: Any, out: Array) -> None:
    (row_range(X, start, stop) @ transposed).toarray(out=out[start:stop])


def _weights_of(rows: Rows) -> Array:
    if rows.weights is None:
        return np.ones(len(rows))
    return rows.weights if rows.index is None else rows.weights[rows.index]
