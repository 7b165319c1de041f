"""Dense and sparse rows behind the few operations that k-means needs."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.rows import by_rows
from eout.core.simd.aligned import aligned
from eout.core.simd.registers import EIGHT
from eout.core.threads import run_blocks, serial_blas
from eout.learners.kmeans import dense_kernels, sparse_kernels
from eout.learners.kmeans.dense_kernels import LANES

TOO_LARGE = "X holds values too large to square. Rescale them."
SAMPLE_ROWS = 31
CACHED_CELLS = 2**17
# Multiply-adds in one task: enough to hide the hand-over to a thread, and few enough to answer Ctrl-C.
LEAST_WORK, MOST_WORK = 2**23, 2**31
TASKS = 8
UNPACKED_WORK = 2**17  # Less is done before the rows could be packed.
SPARSE_CELL_WORK = 16  # A sparse multiply-add costs about as much as this many dense ones.

Frame = tuple[Array, float]


def _task_size(count: int, work_each: float) -> int:
    """Return how many of `count` items go into one task."""
    work = count * work_each
    n_tasks = max(min(TASKS, int(work / LEAST_WORK) // 2 * 2), int(work / MOST_WORK), 1)
    return -(-count // n_tasks)


def _frame(rows: Array) -> Frame:
    """Return a shift and a scale that bring most of these rows near zero, whatever the outliers."""
    sample = np.sort(rows[:: len(rows) // SAMPLE_ROWS + 1], axis=0).astype(np.float64, copy=False)
    quarter = len(sample) // 4
    spread = float((sample[-1 - quarter] / 2 - sample[quarter] / 2).max()) or float(
        np.ptp(sample / 2, axis=0).max()
    )
    return sample[len(sample) // 2].copy(), 1 / spread if spread > 1e-300 else 1.0


def _piece_rows(X: Array) -> int:
    """Return how many rows the cache holds, in whole panels."""
    return (2 * CACHED_CELLS // (X.shape[1] + 1) // LANES + 1) * LANES


def _by_rows(X: Array, context: Context) -> Array:
    """Return X as a kernel's input. Data frames come stored by column."""
    is_by_column = X.flags.f_contiguous or (X.strides[0] == X.itemsize and X.size < 4 * CACHED_CELLS)
    if not is_by_column or X.size < CACHED_CELLS or min(X.shape) < EIGHT:
        return as_input(by_rows(X, context), X.dtype)
    out = np.empty(X.shape, X.dtype)
    size = EIGHT * _task_size(len(X) // EIGHT, 32 * EIGHT * X.shape[1])
    whole = len(X) // EIGHT * EIGHT
    run_blocks(dense_kernels.turn, whole, as_input(X.T, X.dtype), out, block_rows=size, context=context)
    out[whole:] = X[whole:]
    return as_input(out, X.dtype)


class DensePoints:
    """Rows of float32 or float64, with a packed float32 copy. Labels are padded to `length`."""

    resolution = 1e-26  # A squared distance below this share of the squared norms is rounding.

    def __init__(
        self,
        X: Array,
        weights: Array | None,
        context: Context,
        frame: Frame | None = None,
        room: Array | None = None,
    ) -> None:
        """`room` is the `panels` of as many rows or more, to be overwritten."""
        self.X, self.context = _by_rows(X, context), context
        self.shape = n, d = X.shape
        self.weights = as_input(() if weights is None else weights)
        self.shift, self.scale = frame or _frame(X)
        self.n_runs = -(-n // LANES)
        self.length = self.n_runs * LANES
        size = self.length * (d + 1)
        context.require_memory(
            4 * size + 64 * n, f"k-means on {n:,} rows of {d:,} columns", "Use fewer rows."
        )
        self.panels = aligned((self.n_runs, d + 1, LANES), np.float32) if room is None else room
        self._moments = self._run(self._pack, 64)

    def variance(self) -> float:
        """Return the mean variance of the columns, ignoring weights. It is finite only if every cell is."""
        (n, d), (sums, squares) = self.shape, map(sum, zip(*self._moments, strict=True))
        return float(squares / n - np.square(sums / n).sum()) / d

    def mean(self) -> Array:
        return self.shift + sum(sums for sums, _ in self._moments) / len(self.X)

    def take(self, rows: Array) -> Array:
        return self.X[rows].astype(np.float64, copy=False)

    def label(self, centers: Array, labels: Array) -> None:
        self._run(self._label, len(centers), centers, labels)

    def transfer(self, old: Array, new: Array, cluster_sums: Array, centers: Array | None = None) -> int:
        """Bring `old` and `cluster_sums` up to date with `new`, first labelled by `centers` if they are given."""

        def run(start: int, stop: int) -> tuple[int, Array]:
            if centers is not None:
                self._label(start, stop, centers, new)
            change = np.zeros(cluster_sums.shape)
            return dense_kernels.transfer(
                start, stop, self.X, self.shift, self.weights, old, new, change
            ), change

        results = self._run(run, len(cluster_sums))
        for _, change in results:
            cluster_sums += change
        return sum(n_moved for n_moved, _ in results)

    def distances(self, centers: Array, labels: Array) -> Array:
        out = np.empty(len(self.X))
        self._run(dense_kernels.measure, 32, self.X, centers, labels, out)
        return out

    def try_starts(self, rows: Array, kept: int, costs: Array, totals: Array) -> None:
        self._run(dense_kernels.try_starts, 16, self.panels, self._lane_weights, rows, kept, costs, totals)

    @cached_property
    def _lane_weights(self) -> Array:
        weights = np.zeros(self.length, np.float32)
        weights[: len(self.X)] = self.weights / self.weights.max() if len(self.weights) else 1
        return weights

    def _pack(self, start: int, stop: int) -> tuple[Array, float]:
        sums = np.zeros(self.shape[1])
        return sums, dense_kernels.pack(start, stop, self.X, self.shift, self.scale, self.panels, sums)

    def _label(self, start: int, stop: int, centers: Array, labels: Array) -> None:
        if dense_kernels.assign(start, stop, self.panels, centers, self.shift, self.scale, labels):
            dense_kernels.settle(start, stop, self.X, centers, labels)

    def _run(self, function: Callable[..., Any], work_per_cell: int, *arguments: Any) -> list[Any]:
        size = _task_size(self.n_runs, LANES * (self.shape[1] + 4) * (work_per_cell + 8))
        if size == self.n_runs:  # Small fits would spend a third of their time handing out the one task.
            self.context.check()
            return [function(0, size, *arguments)]
        return run_blocks(function, self.n_runs, *arguments, block_rows=size, context=self.context)


class SparsePoints:
    """The same operations on a CSR matrix, in float64."""

    resolution = 1e-14
    n_runs = 1

    def __init__(self, X: Any, weights: Array | None, context: Context) -> None:
        self.X, self.context, self.shape = X, context, X.shape
        self.weights = as_input(() if weights is None else weights)
        self.length, self.shift = X.shape[0], np.zeros(X.shape[1])
        self.csr = as_input(X.data), as_input(X.indices, X.indices.dtype), as_input(X.indptr, np.int64)
        self._columns = np.empty((0, 0))
        values, indices, pointers = self.csr
        if len(indices) < X.shape[1]:  # Most columns are empty, as with hashed words or a single row.
            is_used, places = np.zeros(X.shape[1], bool), np.empty(X.shape[1], indices.dtype)
            is_used[indices] = True
            self._used = np.flatnonzero(is_used)
            places[self._used] = np.arange(len(self._used))
            self._compact = values, as_input(places.take(indices), indices.dtype), pointers
        else:
            self._used, self._compact = np.arange(X.shape[1]), self.csr

    @cached_property
    def _norms(self) -> Array:
        X = self.X
        if not X.has_canonical_format:  # Entries that share a cell add up before they are squared.
            X = X.copy()
            X.sum_duplicates()
        filled, norms = np.flatnonzero(np.diff(X.indptr)), np.zeros(self.length)
        norms[filled] = np.add.reduceat(np.square(X.data[: X.nnz], dtype=np.float64), X.indptr[filled])
        return norms

    def variance(self) -> float:
        n, d = self.shape
        return float(self._norms.mean() - np.square(np.full(n, 1 / n) @ self.X).sum()) / d

    def take(self, rows: Array) -> Array:
        (values, indices, pointers), taken = self.csr, np.zeros((len(rows), self.shape[1]))
        for line, row in zip(taken, rows, strict=True):
            cells = slice(pointers[row], pointers[row + 1])
            np.add.at(line, indices[cells], values[cells])
        return taken

    def label(self, centers: Array, labels: Array) -> bool:
        """Label the rows, and say whether all their distances were finite."""
        return all(
            self.score(centers, lambda rows, scores: sparse_kernels.least(scores, len(centers), labels[rows]))
        )

    def transfer(self, old: Array, new: Array, cluster_sums: Array, centers: Array | None = None) -> int:
        if centers is not None:
            self.label(centers, new)
        return sparse_kernels.transfer(self.csr, self.weights, old, new, cluster_sums)

    def distances(self, centers: Array, labels: Array) -> Array:
        out = self._norms.copy()

        def add(rows: slice, scores: Array) -> None:
            out[rows] += scores[np.arange(len(scores)), labels[rows]]

        self.score(centers, add)
        return np.maximum(out, 0, out=out)

    def try_starts(self, rows: Array, kept: int, costs: Array, totals: Array) -> None:
        tried = self.all_distances(self.take(rows)).T
        tried /= self._norms.max() or 1.0  # Costs are kept in float32.
        if len(self.weights):
            tried *= self.weights / self.weights.max()
        costs[: len(rows)] = tried if kept < 0 else np.minimum(tried, costs[kept], out=tried)
        totals[: len(rows), 0] = costs[: len(rows)].sum(axis=1, dtype=np.float64)

    def all_distances(self, centers: Array) -> Array:
        out, norms = np.empty((self.length, len(centers)), order="F"), self._norms[:, None]
        self.score(
            centers, lambda rows, scores: np.add(scores[:, : len(centers)], norms[rows], out=out[rows])
        )
        return np.maximum(out, 0, out=out)

    def score(self, centers: Array, use: Callable[[slice, Array], Any]) -> list[Any]:
        """Return `use(rows, scores)` for each block, with squared distances less the rows' squared norms.

        `scores` has a column for each centre, and then padding.
        """
        k = len(centers)
        width = -(-k // sparse_kernels.TILE) * sparse_kernels.TILE
        if self._columns.shape[1] != width:
            self._columns = aligned((len(self._used) + 1, width), np.float64)
            self._columns[:, k:] = 0
        sparse_kernels.by_columns(centers, self._used, self._columns)
        self._columns[-1, :k] = np.einsum("ij,ij->i", centers, centers)

        def run(start: int, stop: int) -> Any:
            scores = np.empty((stop - start, width))
            sparse_kernels.scores(start, stop, self._compact, self._columns, scores)
            return use(slice(start, stop), scores)

        size = _task_size(self.length, (len(self.csr[0]) / self.length + 4) * width * SPARSE_CELL_WORK)
        return run_blocks(
            run, self.length, block_rows=min(size, CACHED_CELLS // width + 1), context=self.context
        )


Points = DensePoints | SparsePoints


def as_points(X: Any, weights: Array | None, context: Context) -> Points:
    return (DensePoints if isinstance(X, np.ndarray) else SparsePoints)(X, weights, context)


def dense_pieces(
    X: Array, weights: Array | None, frame: Frame | None = None
) -> Iterator[tuple[int, DensePoints]]:
    """Yield the first row and the points of each piece that the cache holds, for use before the next.

    They share one packed copy, since fresh memory can cost more than packing into it.
    """
    step, serial, room = _piece_rows(X), Context(threads=1), None
    frame = frame or _frame(X)
    for start in range(0, len(X), step):
        part = slice(start, start + step)
        points = DensePoints(X[part], None if weights is None else weights[part], serial, frame, room)
        room = points.panels
        yield start, points


def nearest(X: Any, centers: Array, context: Context | None = None) -> Array | None:
    """Return the position of each row's nearest centre, or None if a cell is not finite or squarable."""
    centers = np.array(centers, np.float64, order="C", copy=None if centers.flags.writeable else True)
    labels = np.empty(X.shape[0] + LANES, np.int32)
    if isinstance(X, np.ndarray) and len(X) * len(centers) * (X.shape[1] + 16) < UNPACKED_WORK:
        labels.fill(dense_kernels.UNSURE)
        is_finite = dense_kernels.settle(0, -(-len(X) // LANES), as_input(X, X.dtype), centers, labels)
        return labels[:-LANES] if is_finite else None
    context = context or Context()
    if not isinstance(X, np.ndarray):
        return labels[:-LANES] if SparsePoints(X, None, context).label(centers, labels) else None
    (shift, scale), step, serial = _frame(centers), _piece_rows(X), context.serial()

    def run(start: int, stop: int) -> bool:
        panels = aligned((-(-min(step, stop - start) // LANES), X.shape[1] + 1, LANES), np.float32)
        for first in range(start, stop, step):
            rows, found = _by_rows(X[first : min(first + step, stop)], serial), labels[first:]
            n_runs = -(-len(rows) // LANES)
            if not dense_kernels.pack(0, n_runs, rows, shift, scale, panels, np.zeros(len(shift))) < np.inf:
                return False
            if dense_kernels.assign(0, n_runs, panels, centers, shift, scale, found):
                dense_kernels.settle(0, n_runs, rows, centers, found)
        return True

    block_rows = LANES * _task_size(-(-len(X) // LANES), LANES * (X.shape[1] + 4) * (len(centers) + 40))
    return labels[:-LANES] if all(run_blocks(run, len(X), block_rows=block_rows, context=context)) else None


def distances_to(X: Any, centers: Array, context: Context) -> Array:
    """Return the distance from every row to every centre."""
    centers = np.require(centers, np.float64, ["C", "W"])
    if not isinstance(X, np.ndarray):
        return np.sqrt(SparsePoints(X, None, context).all_distances(centers), dtype=X.dtype, order="C")
    shift, out = _frame(centers)[0], np.empty((len(X), len(centers)), X.dtype)
    centers = centers - shift
    norms, columns = np.square(centers).sum(axis=1), -2 * centers.T

    def run(start: int, stop: int) -> None:
        rows = X[start:stop] - shift
        squares = rows @ columns
        squares += norms
        squares += np.einsum("ij,ij->i", rows, rows)[:, None]
        np.sqrt(np.abs(squares, out=squares), out=out[start:stop])

    with serial_blas():
        run_blocks(run, len(X), block_rows=CACHED_CELLS // sum(centers.shape) + 64, context=context)
    return out
