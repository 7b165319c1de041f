"""k-means on rows in Dask chunks. Workers keep no labels: a pass labels each chunk and returns its sums."""

import heapq
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np

from eout.core.arrays import Array, require_finite_chunk
from eout.core.context import Context
from eout.core.errors import ALL_WEIGHTS_ZERO, InputError
from eout.core.rows import Rows
from eout.distributed.chunked_rows import ChunkedRows
from eout.learners.kmeans.lloyd import (
    FarRow,
    KMeansSolution,
    LloydRun,
    Moves,
    best_of,
    best_run,
    draw_starts,
    far_rows,
    inertia_of,
)
from eout.learners.kmeans.points import TOO_LARGE, DensePoints, Frame, dense_pieces, distances_to, nearest

START_CELLS = 2**19  # The size of the sample that starts are drawn from,
ROWS_PER_CENTER = 50  # unless that leaves a centre fewer rows than this.
SAMPLE_STARTS = 4  # Tries on the sample are cheap, and a better one saves passes.
CHUNK_NUMBERS = 2**36  # Each chunk has so many numbers for its rows, and need not know the others' lengths.
CANCELLED = 1e-5  # An inertia below this share of the clusters' sums of squares is measured row by row.


class ChunkedPoints:
    """The points of Lloyd's iteration, in a Dask array."""

    def __init__(self, rows: ChunkedRows, context: Context) -> None:
        """Take one pass for the columns' variance, and for a frame that suits most chunks."""
        self.rows, self.context = rows, context
        (chunks,) = rows.reduce_chunks(_survey, context=context)
        spreads, shifts, scales, has_weight = zip(*chunks, strict=True)
        if not any(has_weight):
            raise InputError(ALL_WEIGHTS_ZERO)
        self.variance = _pooled(spreads).variance
        self.frame: Frame = np.median(shifts, axis=0), float(np.median(scales))

    def starts(self, k: int, is_spread: bool, count: int, random: np.random.RandomState) -> Iterator[Array]:
        """Yield what `draw_starts` would of a few rows. Of many, yield the best solution for a sample."""
        rate = max(START_CELLS / self.rows.n_features, ROWS_PER_CENTER * k) / len(self.rows)
        seed = int(random.randint(2**31)) if rate < 1 else 0
        chances = partial(_chances, self.frame, rate)
        use = partial(_starts_from, rate < 1, k, is_spread, count, random)
        yield from self.rows.on_sample(chances, use, self.context, seed)

    def best_of(self, starts: Iterable[Array], max_steps: int, tolerance: float) -> KMeansSolution:
        return best_run((_ChunkedRun(self, start) for start in starts), max_steps, tolerance * self.variance)

    def reduce(self, function: Callable[..., Any], centers: Array, *arguments: Any) -> Any:
        """Add up `function(piece, centers, *arguments)` over the rows, labelled by `centers`."""
        job = self.frame, function, centers, arguments
        return self.rows.reduce_chunks(_reduce_pieces, *job, context=self.context)[0]


class _Piece(NamedTuple):
    first: int  # The number of its first row.
    points: DensePoints
    labels: Array


class _Spread(NamedTuple):
    n_rows: int
    mean: Array
    variance: float  # The mean of the columns' variances.


class _ChunkedRun(LloydRun):
    def __init__(self, points: ChunkedPoints, start: Array) -> None:
        super().__init__(start, points.frame[0])
        self.points = points

    def relabel(self) -> bool:
        before = self.cluster_sums.copy()
        self.recount({})
        return not np.array_equal(before, self.cluster_sums)  # The same labels give the very same sums.

    def recount(self, moves: Moves) -> None:
        self.cluster_sums[:] = self.points.reduce(_cluster_sums, self.centers, moves)

    def far_rows(self) -> list[FarRow]:
        return self.points.reduce(_far_rows, self.centers).rows

    def take(self, rows: Array) -> Array:
        return self.points.reduce(_take, self.centers, rows)

    def outcome(self) -> tuple[Any, float]:
        centers, (sums, weights, _, squares) = (
            self.centers - self.shift,
            np.hsplit(self.cluster_sums, [-3, -2, -1]),
        )
        inertia = float(squares.sum() + (centers * (weights * centers - 2 * sums)).sum())
        if inertia > CANCELLED * squares.sum():
            return None, inertia
        return None, chunked_inertia(self.points.rows, self.centers, self.points.context)


class _Farthest:
    """The farthest rows of some pieces. `a + b` keeps those of both."""

    def __init__(self, rows: list[FarRow], count: int) -> None:
        self.rows, self.count = heapq.nlargest(count, rows, key=lambda far: far.distance), count

    def __add__(self, other: "_Farthest") -> "_Farthest":
        return _Farthest(self.rows + other.rows, self.count)


def chunked_inertia(rows: ChunkedRows, centers: Array, context: Context) -> float:
    return rows.reduce_chunks(_inertia, np.array(centers, np.float64, order="C"), context=context)[0]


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
    spreads = []
    for _, points in dense_pieces(rows.X, None):
        spreads.append(_Spread(len(points.X), points.mean(), points.variance()))
    if not np.isfinite((spread := _pooled(spreads)).variance):
        _refuse(rows.X)
    return ([(spread, points.shift, points.scale, rows.count_weighted(context) > 0)],)


def _pooled(spreads: Iterable[_Spread]) -> _Spread:
    counts, means, variances = map(np.array, zip(*spreads, strict=True))
    mean = (shares := counts / counts.sum()) @ means
    return _Spread(counts.sum(), mean, float(shares @ (variances + np.square(means - mean).mean(axis=1))))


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
    if not is_part:
        return list(draw_starts(points, k, is_spread, count, random))
    return [best_of(points, draw_starts(points, k, is_spread, max(count, SAMPLE_STARTS), random)).centers]


def _pieces(rows: Rows, frame: Frame | None, centers: Array) -> Iterator[_Piece]:
    for start, points in dense_pieces(rows.X, rows.weights, frame):
        labels = np.zeros(points.length, np.int32)
        points.label(centers, labels)
        yield _Piece(rows.chunk * CHUNK_NUMBERS + start, points, labels)


def _reduce_pieces(
    rows: Rows, frame: Frame, function: Any, centers: Array, arguments: Any, context: Context
) -> tuple[Any]:
    pieces = _pieces(rows, frame, centers)
    return (reduce(operator.add, (function(piece, centers, *arguments) for piece in pieces)),)


def _cluster_sums(piece: _Piece, centers: Array, moves: Moves) -> Array:
    first, points, labels = piece
    for row, cluster in moves.items():
        if 0 <= row - first < len(points.X):
            labels[row - first] = cluster
    cluster_sums = np.zeros((len(centers), centers.shape[1] + 3))
    points.transfer(np.full(points.length, -1, np.int32), labels, cluster_sums)
    return cluster_sums


def _far_rows(piece: _Piece, centers: Array) -> _Farthest:
    rows = far_rows(piece.points, centers, piece.labels)
    return _Farthest([far._replace(row=piece.first + far.row) for far in rows], len(centers))


def _take(piece: _Piece, centers: Array, rows: Array) -> Array:
    """Return the wanted rows that lie in this piece, and zeros for the others."""
    X, rows = piece.points.X, rows - piece.first
    return X.take(rows, axis=0, mode="clip") * ((rows >= 0) & (rows < len(X)))[:, None]


def _inertia(rows: Rows, centers: Array, context: Context) -> tuple[float]:
    total = sum(inertia_of(points, centers, labels) for _, points, labels in _pieces(rows, None, centers))
    return (total,) if np.isfinite(total) else _refuse(rows.X)
