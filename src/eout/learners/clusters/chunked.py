"""k-means on rows in Dask chunks. Workers keep no labels: a pass labels each block and returns its sums."""

import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np

from eout.core.arrays import Array
from eout.core.chunked_rows import ChunkedRows
from eout.core.chunks import ALL_WEIGHTS_ZERO, require_finite_chunk
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Block, Rows
from eout.learners.clusters.kmeans import (
    FarRow,
    Moves,
    Run,
    Solution,
    best_of,
    best_run,
    draw_starts,
    far_rows,
    inertia_of,
)
from eout.learners.clusters.points import TOO_LARGE, DensePoints, Frame, distances_to, nearest

START_CELLS = 2**19  # The size of the sample that starts are drawn from,
ROWS_PER_CENTER = 50  # unless that leaves a centre fewer rows than this.
CANCELLED = 1e-5  # An inertia below this share of the clusters' sums of squares is measured row by row.


class ChunkedPoints:
    def __init__(self, rows: ChunkedRows, context: Context) -> None:
        """Take one pass for the columns' variance, and for a frame that suits most chunks."""
        self.rows, self.context, self.lengths = rows, context, np.array(rows.X.chunks[0])
        (chunks,) = rows.reduce_chunks(_survey, context=context)
        means, variances, shifts, scales, has_weight = map(np.array, zip(*chunks, strict=True))
        if not has_weight.any():
            raise InputError(ALL_WEIGHTS_ZERO)
        shares = self.lengths / len(rows)
        self.variance = float(shares @ (variances + np.square(means - shares @ means).mean(axis=1)))
        self.frame: Frame = np.median(shifts, axis=0), float(np.median(scales))

    def starts(self, k: int, is_spread: bool, count: int, random: np.random.RandomState) -> Iterator[Array]:
        """Yield what `draw_starts` would of a few rows. Of many, yield the best solution for a sample."""
        rate = max(START_CELLS / self.rows.n_features, ROWS_PER_CENTER * k) / len(self.rows)
        seed = int(random.randint(2**31)) if rate < 1 else 0
        chances = partial(_chances, self.frame, rate)
        use = partial(_starts_from, rate < 1, k, is_spread, count, random)
        yield from self.rows.on_sample(chances, use, self.context, seed)

    def best_of(self, starts: Iterable[Array], max_steps: int, tolerance: float) -> Solution:
        return best_run((_ChunkedRun(self, start) for start in starts), max_steps, tolerance * self.variance)

    def reduce(self, function: Any, *arguments: Any) -> Any:
        """Add up `function(block, *arguments, context)`, whose `block.start` counts from the first chunk."""
        firsts = self.lengths.cumsum() - self.lengths
        return self.rows.reduce_chunks(_reduce_blocks, firsts, function, arguments, context=self.context)[0]


class _ChunkedRun(Run):
    def __init__(self, points: ChunkedPoints, start: Array) -> None:
        super().__init__(start, points.frame[0])
        self.points = points

    def relabel(self) -> bool:
        before = self.tally.copy()
        self.recount({})
        return not np.array_equal(before, self.tally)  # The same labels give the very same sums.

    def recount(self, moves: Moves) -> None:
        self.tally[:] = self.points.reduce(_tally, self.points.frame, self.centers, moves)

    def far_rows(self) -> list[FarRow]:
        return self.points.reduce(_far_rows, self.points.frame, self.centers).rows

    def take(self, rows: Array) -> Array:
        return self.points.reduce(_take, rows)

    def outcome(self) -> tuple[Any, float]:
        centers, (sums, weights, _, squares) = self.centers - self.shift, np.hsplit(self.tally, [-3, -2, -1])
        inertia = float(squares.sum() + (centers * (weights * centers - 2 * sums)).sum())
        if inertia > CANCELLED * squares.sum():
            return None, inertia
        return None, chunked_inertia(self.points.rows, self.centers, self.points.context)


class _Farthest:
    """The farthest rows of some blocks. `a + b` keeps those of both."""

    def __init__(self, rows: list[FarRow], count: int) -> None:
        self.rows, self.count = heapq.nlargest(count, rows, key=lambda far: far.distance), count

    def __add__(self, other: "_Farthest") -> "_Farthest":
        return _Farthest(self.rows + other.rows, self.count)


def chunked_inertia(rows: ChunkedRows, centers: Array, context: Context) -> float:
    return rows.reduce(_inertia, np.array(centers, np.float64, order="C"), context=context)[0]


def label_chunk(X: Array, centers: Array, context: Context) -> Array:
    labels = nearest(X, centers, context)
    return _refuse(X) if labels is None else labels


def measure_chunk(X: Array, centers: Array, context: Context) -> Array:
    require_finite_chunk(X)
    return distances_to(X, centers, context)


def _refuse(X: Array) -> NoReturn:
    require_finite_chunk(X)
    raise InputError(TOO_LARGE)


def _survey(rows: Rows, context: Context) -> tuple[list[tuple[Any, ...]]]:
    points = DensePoints(rows.X, None, context)
    if not np.isfinite(variance := points.variance()):
        _refuse(rows.X)
    return ([(points.mean(), variance, points.shift, points.scale, rows.count_weighted(context) > 0)],)


def _chances(frame: Frame, rate: float, rows: Rows, context: Context) -> Array:
    """Half of a row's chance follows its squared distance from the middle, so small far clusters are seen.

    This is the lightweight coreset of Bachem, Lucic and Krause (2018), drawn chunk by chunk.
    """
    if rate >= 1:
        return np.ones(len(rows))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    costs = weights * np.square(distances_to(rows.X, frame[0][None], context)[:, 0], dtype=np.float64)
    return rate * len(rows) / 2 * (weights / (weights.sum() or 1) + costs / (costs.sum() or 1))


def _starts_from(
    is_part: bool, k: int, is_spread: bool, count: int, random: Any, sample: Rows, context: Context
) -> list[Array]:
    points = DensePoints(sample.X, sample.weights, context)
    starts = draw_starts(points, k, is_spread, count, random)
    return [best_of(points, starts).centers] if is_part else list(starts)


def _reduce_blocks(rows: Rows, firsts: Array, function: Any, arguments: Any, context: Context) -> tuple[Any]:
    def run(block: Block) -> tuple[Any]:
        return (function(block._replace(start=firsts[rows.chunk] + block.start), *arguments, context),)

    return rows.reduce(run, context=context)


def _labelled(
    block: Block, frame: Frame | None, centers: Array, context: Context
) -> tuple[DensePoints, Array]:
    points = DensePoints(block.X, block.weights, context, frame)
    labels = np.zeros(points.length, np.int32)
    points.label(centers, labels)
    return points, labels


def _tally(block: Block, frame: Frame, centers: Array, moves: Moves, context: Context) -> Array:
    points, labels = _labelled(block, frame, centers, context)
    for row, cluster in moves.items():
        if 0 <= row - block.start < len(block.X):
            labels[row - block.start] = cluster
    tally = np.zeros((len(centers), centers.shape[1] + 3))
    points.transfer(np.full(points.length, -1, np.int32), labels, tally)
    return tally


def _far_rows(block: Block, frame: Frame, centers: Array, context: Context) -> _Farthest:
    points, labels = _labelled(block, frame, centers, context)
    rows = [far._replace(row=block.start + far.row) for far in far_rows(points, centers, labels)]
    return _Farthest(rows, len(centers))


def _take(block: Block, rows: Array, context: Context) -> Array:
    """Return the wanted rows that lie in this block, and zeros for the others."""
    taken, is_here = (
        np.zeros((len(rows), block.X.shape[1])),
        (rows >= block.start) & (rows < block.start + len(block.X)),
    )
    taken[is_here] = block.X[rows[is_here] - block.start]
    return taken


def _inertia(block: Block, centers: Array) -> tuple[float]:
    points, labels = _labelled(block, None, centers, Context(threads=1))
    if not np.isfinite(points.variance()):
        _refuse(block.X)
    return (inertia_of(points, centers, labels),)
