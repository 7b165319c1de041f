"""The kernel matrix of the training rows, computed on demand or given."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.kernel.functions import TILE_CELLS, Centres, Points


@dataclass(frozen=True)
class ComputedGram:
    points: Points

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.points[rows])

    @cached_property
    def diagonal(self) -> Array:
        return self.points.diagonal()

    def matrix(self, context: Context) -> Array:
        return self._centres.own_matrix(context).astype(np.float64, copy=False)

    def strip(self, start: int, stop: int) -> Array:
        """Return rows `start:stop` as far as column `stop`, in a new array."""
        return self._centres.tile(self.points[start:stop], 0, stop)

    def times(self, columns: Array, coef: Array, context: Context, rows: Array | None = None) -> Array:
        """Return `matrix[rows][:, columns] @ coef`."""
        points = self.points if rows is None else self.points[rows]
        return Centres(self.points[columns]).times(points, coef, context)

    @cached_property
    def _centres(self) -> Centres:
        return Centres(self.points)


@dataclass(frozen=True)
class StoredGram:
    """The rows and columns `index` of a symmetric matrix."""

    values: Array
    index: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(values, np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.values, self.index[rows])

    @cached_property
    def diagonal(self) -> Array:
        return self.values[self.index, self.index].astype(np.float64)

    def matrix(self, context: Context) -> Array:
        """Return the matrix, which may be the stored array itself."""
        is_whole = len(self) == len(self.values) and (self.index[1:] > self.index[:-1]).all()
        return np.require(self.values, np.float64, ["C", "W"]) if is_whole else self.strip(0, len(self))

    def strip(self, start: int, stop: int) -> Array:
        rows, columns = self.index[start:stop], self.index[:stop]
        if 4 * len(columns) < len(self.values):
            return np.ascontiguousarray(self.values[rows[:, None], columns], np.float64)
        strip = np.empty((len(rows), len(columns)))
        for first in range(0, len(rows), 32):  # Taking whole rows first is several times as fast.
            strip[first : first + 32] = self.values[rows[first : first + 32]].take(columns, axis=1)
        return strip

    def times(self, columns: Array, coef: Array, context: Context, rows: Array | None = None) -> Array:
        total = np.zeros((len(self.values), *coef.shape[1:]))
        step = max(8, TILE_CELLS // len(self.values))
        for start in range(0, len(columns), step):
            context.check()
            total += self.values[self.index[columns[start : start + step]]].T @ coef[start : start + step]
        return total[self.index if rows is None else self.index[rows]]


Gram = ComputedGram | StoredGram


def low_rank_factor(gram: Gram, max_rank: int, context: Context) -> tuple[Array, Array]:
    """Return Z with `Z @ Z.T` close to the matrix, and the diagonal of what is left (pivoted Cholesky)."""
    factor = np.empty((max_rank, len(gram)))
    left, noise = gram.diagonal.copy(), 1e-14 * gram.diagonal
    for rank in range(max_rank):
        left[left <= noise] = 0.0
        pivot = left.argmax()
        if left[pivot] == 0:
            return factor[:rank].T, left
        column = gram.times(np.array([pivot]), np.ones(1), context) - factor[:rank, pivot] @ factor[:rank]
        factor[rank] = column / np.sqrt(left[pivot])
        left -= factor[rank] ** 2
        left[pivot] = 0.0
    return factor.T, left
