"""Two steps that NumPy takes slowly on many short rows."""

import numpy as np

from eout.core.arrays import Array

# Up to so many multiply-adds, BLAS does not first copy its operands, which is nearly twice as fast.
UNCOPIED_WORK = 10**6
LEAST_SLAB_ROWS = 64
LINE_CELLS = 1024


def multiply(X: Array, weights: Array, out: Array | None = None) -> Array:
    """Return `X @ weights`, for a matrix of weights."""
    if out is None:
        out = np.empty((len(X), weights.shape[1]), np.result_type(X, weights))
    rows, whole = UNCOPIED_WORK // max(weights.size, 1) // 8 * 8, 0
    if LEAST_SLAB_ROWS <= rows < len(X):
        count = len(X) // rows
        whole = count * rows
        np.matmul(X[:whole].reshape(count, rows, -1), weights, out=out[:whole].reshape(count, rows, -1))
    np.matmul(X[whole:], weights, out=out[whole:])
    return out


class Offset:
    """A number, or one for each column. NumPy starts its loop afresh on each row, so several are joined."""

    def __init__(self, values: Array | float) -> None:
        self.values = values
        self.rows = LINE_CELLS // np.size(values) if np.size(values) > 1 else 0
        self.line = np.tile(values, self.rows) if self.rows else values

    def add(self, X: Array, out: Array) -> Array:
        whole = 0
        if self.rows and X.flags.c_contiguous and out.flags.c_contiguous:
            whole = len(X) // self.rows * self.rows
            shape = -1, self.rows * X.shape[1]
            np.add(X[:whole].reshape(shape), self.line, out=out[:whole].reshape(shape))
        np.add(X[whole:], self.values, out=out[whole:])
        return out
