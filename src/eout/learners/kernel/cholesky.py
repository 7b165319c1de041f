"""A Cholesky factorisation in blocks, made of matrix products on our own threads.

Unlike LAPACK's it holds only the lower triangle, never sees the whole matrix, can be interrupted,
and gives the same bits at any thread count.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks


def block_spans(size: int) -> list[tuple[int, int]]:
    step = 128 if size < 2048 else 256
    return [(start, min(start + step, size)) for start in range(0, size, step)]


class BlockCholesky:
    """The lower-triangular L with `L @ L.T` equal to a positive definite matrix.

    `strip(start, stop)` returns rows `start:stop` and columns `:stop` of that matrix, as a new array.
    Raises `numpy.linalg.LinAlgError` if the matrix is not positive definite in the precision of its strips.
    """

    def __init__(self, strip: Callable[[int, int], Array], size: int, context: Context) -> None:
        self.spans = block_spans(size)
        # Each strip ends in the inverse of its diagonal block, so that solving is multiplying.
        self.strips = map_tasks(lambda span: strip(*span), self.spans, context)
        self._finish_strip(0)
        for column in range(len(self.spans) - 1):
            map_tasks(partial(self._eliminate, column), range(column + 1, len(self.spans)), context)

    def _eliminate(self, column: int, row: int) -> None:
        self._substitute(self.strips[row], column)
        if row == column + 1:  # The next column waits for this, so it is done beside the other rows.
            self._finish_strip(row)

    def _finish_strip(self, row: int) -> None:
        start, strip = self.spans[row][0], self.strips[row]
        known = strip[:, :start]
        strip[:, start:] = _invert_lower(np.linalg.cholesky(strip[:, start:] - known @ known.T))

    def _substitute(self, rows: Array, column: int) -> None:
        (start, stop), strip = self.spans[column], self.strips[column]
        rows[:, start:stop] = (rows[:, start:stop] - rows[:, :start] @ strip[:, :start].T) @ strip[
            :, start:
        ].T

    def forward(self, rows: Array) -> Array:
        """Overwrite each row v of `rows` with the solution of L u = v, and return them."""
        for column in range(len(self.spans)):
            self._substitute(rows, column)
        return rows

    def backward(self, rows: Array) -> Array:
        """Overwrite each row v of `rows` with the solution of L' u = v, and return them."""
        for (start, stop), strip in zip(self.spans[::-1], self.strips[::-1], strict=True):
            rows[:, start:stop] = rows[:, start:stop] @ strip[:, start:]
            rows[:, :start] -= rows[:, start:stop] @ strip[:, :start]
        return rows


def _invert_lower(L: Array) -> Array:
    """Invert by halves: NumPy's general inverse takes several times as long."""
    half = len(L) // 2
    if half < 24:
        return np.tril(np.linalg.inv(L))
    inverse = np.zeros_like(L)
    top, bottom = _invert_lower(L[:half, :half]), _invert_lower(L[half:, half:])
    inverse[:half, :half], inverse[half:, half:] = top, bottom
    inverse[half:, :half] = -bottom @ (L[half:, :half] @ top)
    return inverse
