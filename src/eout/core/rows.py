"""Training rows as blocks. Solvers reach their data only through `Rows.map` and `Rows.reduce`."""

import copy
import dataclasses
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks, run_blocks, serial_blas

R = TypeVar("R")

BLOCK_CELLS = 2**19  # About half a millisecond of work: enough to hide the cost of a Python call.
MIN_BLOCK_ROWS = 256
REMOTE_SAMPLE_CELLS = 2**23  # The most that one worker is asked to hold of a sample.


class Block(NamedTuple):
    """Consecutive rows. `X` keeps the dtype and layout of its source: convert it here, if at all."""

    start: int  # The position of the first row among all the rows.
    X: Any  # A dense array or a SciPy CSR matrix.
    y: Array
    weights: Array | None


@dataclass(frozen=True)
class Rows:
    """Inputs, targets and weights, or the view of them that `index` picks."""

    is_chunked: ClassVar[bool] = False  # Whether they are `RemoteRows`.
    X: Any
    y: Array
    weights: Array | None = None
    index: Array | None = None
    prepare: Callable[[Any], Any] | None = None  # Makes the columns that solvers see from a block of X.
    chunk: int = 0  # Which chunk of remote rows these are, so that each draws its own random numbers.

    def __len__(self) -> int:
        return self.X.shape[0] if self.index is None else len(self.index)

    @property
    def n_features(self) -> int:
        return (self.X if self.prepare is None else self.prepare(self.X[:1])).shape[1]

    def take(self, positions: Array) -> "Rows":
        """Return a view of these rows; nothing is copied until a block is read."""
        return dataclasses.replace(self, index=positions if self.index is None else self.index[positions])

    def block(self, start: int, stop: int) -> Block:
        rows = slice(start, stop) if self.index is None else self.index[start:stop]
        X = row_range(self.X, start, stop) if self.index is None else self.X[rows]
        if self.prepare is not None:
            X = self.prepare(X)
        return Block(start, X, self.y[rows], None if self.weights is None else self.weights[rows])

    def whole(self) -> Block:
        return self.block(0, len(self))

    def through(self, prepare: Callable[[Any], Any]) -> "Rows":
        """Return a view of rows that are not yet prepared, whose blocks have `prepare(X)` for X."""
        return dataclasses.replace(self, prepare=prepare)

    def map(self, function: Callable[..., R], *arguments: Any, context: Context) -> list[R]:
        """Return `function(block, *arguments)` for each block, in order."""
        bounds = self._bounds(MIN_BLOCK_ROWS)
        return map_tasks(lambda span: function(self.block(*span), *arguments), bounds, context)

    def reduce(
        self,
        function: Callable[..., tuple[Any, ...]],
        *arguments: Any,
        context: Context,
        min_rows: int = MIN_BLOCK_ROWS,
    ) -> Any:
        """Add the tuples that `function(block, *arguments)` returns, in block order.

        Raise `min_rows` where a block's result is so large that adding it rivals computing it.
        """
        bounds = self._bounds(min_rows)
        if len(bounds) == 1:
            context.check()
            return function(self.block(*bounds[0]), *arguments)
        total = _OrderedSum()

        def run(position: int) -> None:
            total.add(position, function(self.block(*bounds[position]), *arguments))

        with serial_blas():
            map_tasks(run, range(len(bounds)), context)
        return total.sums

    # The methods below are for rows without an index.

    def count_weighted(self, context: Context) -> int:
        """Return how many rows have a nonzero weight."""
        return len(self) if self.weights is None else int(np.count_nonzero(self.weights))

    def count_classes(self, n_classes: int, *, weighted: bool = False) -> Array:
        """Return each class's number of rows, or its weight, given that y holds class positions."""
        return np.bincount(self.y, self.weights if weighted else None, n_classes)

    def relabelled(self, positions: Array) -> "Rows":
        """Return the rows with `positions[y]` for their classes."""
        return dataclasses.replace(self, y=positions[self.y])

    def draw(self, chances: Array, seed: int = 0) -> tuple[Array, Array]:
        """Keep each row with its own chance. Return those kept, and weights that leave sums unbiased."""
        uniforms = np.random.default_rng([seed, self.chunk]).random(len(chances), np.float32)
        kept = np.flatnonzero(uniforms < chances)
        weights = 1 / np.minimum(chances[kept], 1.0, dtype=np.float64)
        return kept, weights if self.weights is None else weights * self.weights[kept]

    def _bounds(self, min_rows: int) -> list[tuple[int, int]]:
        """Cut the rows into blocks of equal size: one, or an even number, which threads share better."""
        cells = self.X.size if isinstance(self.X, np.ndarray) else self.X.nnz
        n_rows, size = len(self), max(min_rows, BLOCK_CELLS * self.X.shape[0] // max(cells, 1))
        if n_rows <= size:
            return [(0, n_rows)]
        count = -(-n_rows // (2 * size)) * 2
        return [(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


class RemoteRows(Rows, ABC):
    """Rows in chunks on other workers, out of reach but for passes. There, each chunk is plain `Rows`."""

    is_chunked: ClassVar[bool] = True

    @abstractmethod
    def reduce_chunks(
        self, function: Callable[..., tuple[Any, ...]], *arguments: Any, context: Context
    ) -> Any:
        """Add the tuples that `function(rows, *arguments, context)` returns for each chunk, in their order."""

    @abstractmethod
    def on_sample(
        self, chances: Callable[[Rows, Context], Array], use: Callable[[Rows, Context], R], context: Context
    ) -> R:
        """Return `use` of a sample, drawn from each chunk by its rows' `chances` and put on one worker."""


class _OrderedSum:
    """Adds results in their own order as soon as it can, so that few of them wait in memory."""

    def __init__(self) -> None:
        self.sums: tuple[Any, ...] = ()
        self.waiting: dict[int, tuple[Any, ...]] = {}
        self.count = 0
        self.lock = threading.Lock()

    def add(self, position: int, parts: tuple[Any, ...]) -> None:
        with self.lock:
            self.waiting[position] = parts
            while self.count in self.waiting:
                parts = self.waiting.pop(self.count)
                if self.count:
                    parts = tuple(total + part for total, part in zip(self.sums, parts, strict=True))
                self.sums = parts
                self.count += 1


def by_rows(X: Array, context: Context) -> Array:
    """Return X stored row by row. A large copy is made on all threads, a cached piece at a time."""
    if X.flags.c_contiguous or X.size < BLOCK_CELLS // 4:
        return np.ascontiguousarray(X)
    out, step = np.empty(X.shape, X.dtype), BLOCK_CELLS // 8 // X.shape[1] + 16
    run_blocks(lambda a, b: np.copyto(out[a:b], X[a:b]), len(X), block_rows=step, context=context)
    return out


def row_range(X: Any, start: int, stop: int) -> Any:
    """Return consecutive rows of a dense or CSR matrix as a view."""
    if stop - start >= X.shape[0]:
        return X
    if isinstance(X, np.ndarray):
        return X[start:stop]
    # SciPy's slicing and its constructor would both copy the cells.
    pointers = X.indptr[start : stop + 1]
    cells = slice(pointers[0], pointers[-1])
    view = copy.copy(X)
    view._shape = len(pointers) - 1, X.shape[1]
    view.data, view.indices, view.indptr = X.data[cells], X.indices[cells], pointers - pointers[0]
    return view
