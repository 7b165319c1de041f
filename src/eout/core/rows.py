"""Training rows as blocks. Solvers reach their data only through `Rows.map` and `Rows.reduce`."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks

R = TypeVar("R")

BLOCK_CELLS = 2**19  # About half a millisecond of work: enough to hide the cost of a Python call.
MIN_BLOCK_ROWS = 256
WAVE_BLOCKS = 16  # How many block results may wait to be added.


class Block(NamedTuple):
    """Consecutive rows. `X` keeps the dtype and layout of its source: convert it here, if at all."""

    start: int  # The position of the first row among all the rows.
    X: Any  # A dense array or a SciPy CSR matrix.
    y: Array
    weights: Array | None


@dataclass(frozen=True)
class Rows:
    """Inputs, targets and weights, or the view of them that `index` picks."""

    X: Any
    y: Array
    weights: Array | None = None
    index: Array | None = None

    def __len__(self) -> int:
        return self.X.shape[0] if self.index is None else len(self.index)

    @property
    def n_features(self) -> int:
        return self.X.shape[1]

    def take(self, positions: Array) -> "Rows":
        """Return a view of these rows; nothing is copied until a block is read."""
        return dataclasses.replace(self, index=positions if self.index is None else self.index[positions])

    def block(self, start: int, stop: int) -> Block:
        if self.index is None and stop - start >= len(self):
            return Block(0, self.X, self.y, self.weights)
        rows = slice(start, stop) if self.index is None else self.index[start:stop]
        return Block(start, self.X[rows], self.y[rows], None if self.weights is None else self.weights[rows])

    def map(self, function: Callable[..., R], *arguments: Any, context: Context) -> list[R]:
        """Return `function(block, *arguments)` for each block, in order."""
        return list(self._results(function, arguments, context, len(self) or 1))

    def reduce(self, function: Callable[..., tuple[Any, ...]], *arguments: Any, context: Context) -> Any:
        """Add the tuples that `function(block, *arguments)` returns, in block order."""
        results = self._results(function, arguments, context, WAVE_BLOCKS)
        totals = next(results)
        for parts in results:
            totals = tuple(total + part for total, part in zip(totals, parts, strict=True))
        return totals

    def _results(
        self, function: Callable[..., R], arguments: tuple[Any, ...], context: Context, wave: int
    ) -> Iterator[R]:
        cells = self.X.size if isinstance(self.X, np.ndarray) else self.X.nnz
        size = max(MIN_BLOCK_ROWS, BLOCK_CELLS * self.X.shape[0] // max(cells, 1))
        starts = range(0, len(self), size)

        def run(start: int) -> R:
            return function(self.block(start, min(start + size, len(self))), *arguments)

        wave = max(wave, context.threads)
        for first in range(0, len(starts), wave):
            yield from map_tasks(run, starts[first : first + wave], context)
