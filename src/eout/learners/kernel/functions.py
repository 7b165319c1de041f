"""Kernel functions, evaluated as matrix products in tiles that stay in cache."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import row_range
from eout.core.threads import run_blocks

NAMES = ("linear", "poly", "rbf", "sigmoid")  # A model file stores the position.
TILE_CELLS = 2**16
TASK_CELLS = 2**18  # Enough work to be worth handing to a thread.
FEW_COLUMNS = 64  # With so few, computing a kernel value costs no more than looking it up.
FAR = 1e4  # Past this gamma |x|^2, expanding |x - c|^2 would cost a kernel value more than 4 digits.


@dataclass(frozen=True)
class Kernel:
    """`x.c`, `(gamma x.c + coef0)^degree`, `exp(-gamma |x - c|^2)` or `tanh(gamma x.c + coef0)`."""

    name: str
    gamma: float = 1.0
    degree: float = 3.0
    coef0: float = 0.0


@dataclass(frozen=True)
class Points:
    """Dense or CSR rows, shifted and measured once for any number of kernel evaluations."""

    kernel: Kernel
    origin: Array | None  # Distances are taken around this point, since they lose digits far from it.
    X: Any
    terms: Any  # Dense rows for the RBF kernel: the shifted row, then -|row|^2 / 2 and 1. Otherwise X.
    lengths: Array  # The squared length of each shifted row.

    @classmethod
    def of(cls, X: Any, kernel: Kernel) -> Self:
        if kernel.name != "rbf" or not isinstance(X, np.ndarray) or not len(X):
            return cls._around(None, X, kernel)
        return cls._around(central_point(X), X, kernel)

    def alike(self, X: Any) -> Self:
        """Return other rows in the form in which they can meet these."""
        if isinstance(self.X, np.ndarray) != isinstance(X, np.ndarray):
            X = type(self.X)(X) if isinstance(X, np.ndarray) else X.toarray()
        return self._around(self.origin, X, self.kernel)

    @classmethod
    def _around(cls, origin: Array | None, X: Any, kernel: Kernel) -> Self:
        X = X.astype(np.float64, copy=False)
        if origin is None:
            return cls(kernel, None, X, X, squared_lengths(X))
        terms = np.empty((len(X), X.shape[1] + 2))
        lengths = squared_lengths(np.subtract(X, origin, out=terms[:, :-2]))
        terms[:, -2], terms[:, -1] = -0.5 * lengths, 1.0
        return cls(kernel, origin, X, terms, lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Array | slice) -> Self:
        X = row_range(self.X, *rows.indices(len(self))[:2]) if isinstance(rows, slice) else self.X[rows]
        terms = X if self.origin is None else self.terms[rows]
        return type(self)(self.kernel, self.origin, X, terms, self.lengths[rows])

    @cached_property
    def longest(self) -> float:
        return float(self.lengths.max())

    def rounded(self) -> Self:
        """Return the rows in a form that gives float32 values, twice as fast, if they are fit for it."""
        if self.origin is None or not 1e-30 < self.longest < min(1e30, 100 / (self.kernel.gamma + 1e-30)):
            return self
        return replace(self, terms=self.terms.astype(np.float32))

    def diagonal(self) -> Array:
        """Return the kernel value of each row with itself."""
        if self.kernel.name == "rbf":
            return np.ones(len(self))
        scale = 1.0 if self.kernel.name == "linear" else self.kernel.gamma
        return _finish(scale * self.lengths, self.kernel)


class Centres:
    """The fixed side of a kernel matrix: one column for each of `points`."""

    def __init__(self, points: Points) -> None:
        self.points = points
        kernel = points.kernel
        scale = {"linear": 1.0, "rbf": 2 * kernel.gamma}.get(kernel.name, kernel.gamma)
        self.terms = points.terms * float(scale)
        self.is_sparse = not isinstance(self.terms, np.ndarray)
        if points.origin is not None:  # Then one product gives the whole exponent.
            self.terms[:, -1] = self.terms[:, -2]
            self.terms[:, -2] = scale

    def tile(self, rows: Points, start: int = 0, stop: int | None = None) -> Array:
        """Return the kernel values between `rows` and the centres from `start` to `stop`."""
        kernel, columns = rows.kernel, slice(start, stop)
        with np.errstate(over="ignore", invalid="ignore"):
            values = self._products(rows, columns)
            if kernel.name == "rbf":
                if rows.origin is None:
                    values -= kernel.gamma * rows.lengths[:, None]
                    values -= kernel.gamma * self.points.lengths[columns]
                if not kernel.gamma * rows.longest < FAR:
                    _remeasure(values, rows, self.points[columns])
            return _finish(values, kernel)

    def _products(self, rows: Points, columns: slice) -> Array:
        if not self.is_sparse:
            return rows.terms @ self.terms[columns].T
        from eout.learners.inverted import products  # Numba takes a while to import.

        return products(rows.terms, self._inverted, *columns.indices(len(self.points))[:2])

    @cached_property
    def _inverted(self) -> Any:
        from eout.learners.inverted import invert

        return invert(self.terms)

    def combine(self, rows: Points, coef: Array, start: int = 0, stop: int | None = None) -> Array:
        """Return `tile(rows, start, stop) @ coef[start:stop]`, a cache-sized piece at a time."""
        stop = len(coef) if stop is None else stop
        total = np.zeros((len(rows), *coef.shape[1:]))
        coef = coef.astype(self.terms.dtype, copy=False)
        width = self.tile_width(len(rows))
        for first in range(start, stop, width):
            last = min(first + width, stop)
            total += self.tile(rows, first, last) @ coef[first:last]
        return total

    def tile_width(self, n_rows: int) -> int:
        """Return how many centres `combine` takes at once. A sparse row pays for each of its cells in each tile."""
        return max(2048 if self.is_sparse else 256, TILE_CELLS * 8 // self.terms.dtype.itemsize // n_rows)

    def block_rows(self, n_rows: int) -> int:
        """Return how many rows make one task: all of them, or an even share."""
        width = 1 if self.is_sparse else self.terms.shape[1]
        work = max(len(self.points), 1) * max(1, width // FEW_COLUMNS)
        size = max(16, min(max(TASK_CELLS // work, 128), 4096, 2**21 // width))
        return size if n_rows <= size else -(-n_rows // (2 * -(-n_rows // (2 * size))))

    def times(self, rows: Points, coef: Array, context: Context) -> Array:
        """Return the kernel matrix times `coef`, without ever holding the matrix."""
        if rows.kernel.name == "linear":
            return rows.terms @ (self.terms.T @ coef)

        def run(start: int, stop: int) -> Array:
            return self.combine(rows[start:stop], coef)

        size = self.block_rows(len(rows))
        return np.concatenate(run_blocks(run, len(rows), block_rows=size, context=context))

    def matrix(self, rows: Points, context: Context) -> Array:
        """Return the whole kernel matrix."""
        block_rows = max(64, 2 * TILE_CELLS // len(self.points))
        if len(rows) <= block_rows:
            return self.tile(rows)
        values = np.empty((len(rows), len(self.points)))

        def run(start: int, stop: int) -> None:
            values[start:stop] = self.tile(rows[start:stop])

        run_blocks(run, len(rows), block_rows=block_rows, context=context)
        return values

    def own_matrix(self, context: Context) -> Array:
        """Return the kernel matrix of the centres with themselves. Of long rows, half of it is computed."""
        n = len(self.points)
        if self.is_sparse or self.terms.shape[1] <= 2 * FEW_COLUMNS:
            return self.matrix(self.points, context)
        values = np.empty((n, n))

        def run(done: int, end: int) -> None:
            start, stop = n - end, n - done  # The longest strips go first, so that the threads end together.
            values[start:stop, :stop] = strip = self.tile(self.points[start:stop], 0, stop)
            values[:start, start:stop] = strip[:, :start].T

        run_blocks(run, n, block_rows=64 if n < 1024 else 128, context=context)
        return values


def central_point(X: Array) -> Array:
    """Return a rough median of the rows. Subtracting a mean would let one outlier round off all the rest."""
    sample = np.sort(X[:: len(X) // 32 + 1], axis=0)
    return sample[len(sample) // 2].astype(np.float64)


def dense_if_faster(X: Any) -> Any:
    """Return a sparse matrix as an array if it is so small or so full that dense products would win."""
    if isinstance(X, np.ndarray):
        return X
    n_cells = X.shape[0] * X.shape[1]
    return X.toarray() if n_cells <= max(3 * X.nnz, min(50 * X.nnz, 2**25), 2**16) else X


def squared_lengths(X: Any) -> Array:
    if isinstance(X, np.ndarray):
        return np.einsum("ij,ij->i", X, X)
    if not X.has_canonical_format:
        (X := X.copy()).sum_duplicates()
    lengths, filled = np.zeros(X.shape[0]), np.flatnonzero(np.diff(X.indptr))
    with np.errstate(over="ignore"):
        lengths[filled] = np.add.reduceat(np.square(X.data[: X.nnz]), X.indptr[filled])
    return lengths


@cache
def _decay_for(itemsize: int) -> Any:
    from eout.learners.kernel.values import decay_all, decay_all32  # Numba takes a while to import.

    return decay_all if itemsize == 8 else decay_all32


def _finish(values: Array, kernel: Kernel) -> Array:
    """Turn scaled products, or the RBF kernel's exponents, into kernel values. Overwrites `values`."""
    if kernel.name == "linear":
        return values
    if kernel.name == "rbf":
        _decay_for(values.itemsize)(values.reshape(-1))
        return values
    values += kernel.coef0
    if kernel.name == "sigmoid":
        return np.tanh(values, out=values)
    if kernel.degree not in range(2, 9):
        return np.power(values, kernel.degree, out=values)
    power = values * values  # Many times faster than np.power.
    for _ in range(int(kernel.degree) - 2):
        power *= values
    return power


def _remeasure(exponents: Array, rows: Points, centres: Points) -> None:
    """Recompute from differences those exponents of far rows that may be large enough to count."""
    gamma = rows.kernel.gamma
    reach = gamma * rows.lengths[:, None]
    doubtful = ~((reach < FAR) | (exponents < -750 - 1e-12 * reach))  # Takes in the NaN of an overflow.
    pairs = np.flatnonzero(doubtful)
    step = max(256, TILE_CELLS // rows.X.shape[1])
    for start in range(0, len(pairs), step):
        i, j = np.divmod(pairs[start : start + step], len(centres))
        exponents[i, j] = -gamma * squared_lengths(rows.X[i] - centres.X[j])
