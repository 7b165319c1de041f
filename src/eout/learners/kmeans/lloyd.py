"""Lloyd's iteration, and greedy k-means++ starts (Arthur and Vassilvitskii, 2007)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.kmeans.points import Points
from eout.learners.kmeans.steps import draw_rows, needs_repair, recenter

Random = np.random.Generator | np.random.RandomState
Moves = dict[int, int]  # From rows to the clusters that they are put in.
SAME_INERTIA = 1e-12


class FarRow(NamedTuple):
    distance: float
    row: int
    label: int


class KMeansSolution(NamedTuple):
    """Where one run of Lloyd's iteration ended."""

    centers: Array
    labels: Any  # None for rows in chunks.
    inertia: float
    n_steps: int
    n_filled: int  # Less than k only if there are too few distinct rows.
    last_move: float = 0.0  # The centres' squared moves in the last step, or 0 if it changed no label.


def spread_start(points: Points, k: int, random: Random) -> Array:
    """Draw each centre far from the earlier ones: the best of a few rows, drawn by squared distance."""
    n_rows, n_trials = points.shape[0], 2 + int(math.log(k))
    first = random.random()
    if len(points.weights):
        mass = points.weights.cumsum()
        rows = np.array([min(mass.searchsorted(first * mass[-1], "right"), n_rows - 1)], np.int64)
    else:
        rows = np.array([first * n_rows], np.int64)
    uniforms = np.sort(random.random((k - 1, n_trials)))
    costs, totals = np.empty((n_trials, points.length), np.float32), np.empty((n_trials, points.n_runs))
    chosen, kept = np.empty(k, np.int64), -1
    for center in range(k):
        points.try_starts(rows, kept, costs, totals)
        drawn = np.empty(n_trials, np.int64)
        kept = draw_rows(costs, totals, len(rows), n_rows, uniforms[center : center + 1].ravel(), drawn)
        chosen[center], rows = rows[kept], drawn
    return points.take(chosen)


def draw_starts(points: Points, k: int, is_spread: bool, count: int, random: Random) -> Iterator[Array]:
    """Yield k-means++ starts, or else starts of k different rows, drawn by weight."""
    weights = points.weights if len(points.weights) else np.ones(points.shape[0])
    for _ in range(count):
        if is_spread or np.count_nonzero(weights) < k:
            yield spread_start(points, k, random)
        else:
            yield points.take(random.choice(len(weights), k, replace=False, p=weights / weights.sum()))


def best_of(
    points: Points, starts: Iterable[Array], max_steps: int = 300, tolerance: float = 1e-4
) -> KMeansSolution:
    """Run Lloyd's iteration from each start, and return the first solution of least inertia.

    A run ends when no label changes, or the centres' squared moves sum to `tolerance` of the mean variance.
    """
    return best_run(
        (_LabelledRun(points, start) for start in starts), max_steps, tolerance * points.variance()
    )


def best_run(runs: Iterable["LloydRun"], max_steps: int, least_move: float) -> KMeansSolution:
    best = None
    for run in runs:
        solution = run.finish(max_steps, least_move)
        if best is None or solution.inertia < best.inertia * (1 - SAME_INERTIA):
            best = solution
    assert best is not None
    return best


def inertia_of(points: Points, centers: Array, labels: Array) -> float:
    distances = points.distances(centers, labels)
    return float((distances * points.weights if len(points.weights) else distances).sum())


def far_rows(points: Points, centers: Array, labels: Array) -> list[FarRow]:
    """Return the rows that lie farthest from their centres, enough to fill any empty clusters."""
    distances = points.distances(centers, labels)
    noise = points.resolution * (np.square(centers) + np.square(points.shift)).sum(axis=1)
    distances[distances <= noise[labels[: len(distances)]]] = 0
    if len(points.weights):
        distances[points.weights == 0] = 0
    count = min(len(centers), len(distances))  # Each other cluster holds back at most one row.
    far = np.argpartition(-distances, count - 1)[:count]
    return [FarRow(float(distances[row]), int(row), int(labels[row])) for row in far if distances[row] > 0]


class LloydRun(ABC):
    """Lloyd's iteration from one start. A subclass keeps `cluster_sums`, the clusters' sums about `shift`."""

    def __init__(self, start: Array, shift: Array) -> None:
        self.centers, self.shift = np.array(start, np.float64, order="C"), shift
        k, d = self.centers.shape
        self.cluster_sums, self.peaks = np.zeros((k, d + 3)), np.zeros((k, 2))
        self.counts = self.cluster_sums[:, -2]

    def finish(self, max_steps: int, least_move: float) -> KMeansSolution:
        n_steps, has_changed, move = 0, True, math.inf
        while n_steps < max_steps and has_changed and move > least_move:
            n_steps += 1
            has_changed = self.relabel()
            if needs_repair(self.cluster_sums, self.peaks):
                has_changed |= bool(moves := self._fill_empty())
                self.recount(moves)
                self.peaks[:] = 0
                needs_repair(self.cluster_sums, self.peaks)
            move = recenter(self.cluster_sums, self.shift, self.centers)
        if has_changed:
            self.relabel()
        for _ in self.centers:  # The last relabelling may have emptied a cluster.
            if not (moves := self._fill_empty()):
                break
            self.centers[list(moves.values())] = self.take(np.array(list(moves)))
            self.relabel()
        n_filled = int(np.count_nonzero(self.counts))
        return KMeansSolution(self.centers, *self.outcome(), n_steps, n_filled, move if has_changed else 0.0)

    def _fill_empty(self) -> Moves:
        """Pick for each empty cluster the farthest row that another can spare."""
        if self.counts.all():
            return {}
        empty, counts = np.flatnonzero(self.counts == 0), self.counts.copy()
        moves: Moves = {}
        for _, row, label in sorted(self.far_rows(), key=lambda far: (-far.distance, far.row)):
            if len(moves) < len(empty) and counts[label] > 1:
                counts[label] -= 1
                moves[row] = int(empty[len(moves)])
        return moves

    @abstractmethod
    def relabel(self) -> bool:
        """Give each row to its nearest centre, and tell whether any changed cluster."""

    @abstractmethod
    def recount(self, moves: Moves) -> None:
        """Add up the clusters afresh, with these rows moved."""

    @abstractmethod
    def far_rows(self) -> list[FarRow]: ...

    @abstractmethod
    def take(self, rows: Array) -> Array: ...

    @abstractmethod
    def outcome(self) -> tuple[Any, float]:
        """Return the labels and the inertia."""


class _LabelledRun(LloydRun):
    """Only the rows that change cluster are added to and taken from the clusters' sums."""

    def __init__(self, points: Points, start: Array) -> None:
        super().__init__(start, points.shift)
        self.points = points
        self.labels, self.nearest = np.full(points.length, -1, np.int32), np.zeros(points.length, np.int32)

    def relabel(self) -> bool:
        return self.points.transfer(self.labels, self.nearest, self.cluster_sums, self.centers) > 0

    def recount(self, moves: Moves) -> None:
        self.nearest[list(moves)] = list(moves.values())
        self.labels[:], self.cluster_sums[:] = -1, 0
        self.points.transfer(self.labels, self.nearest, self.cluster_sums)

    def far_rows(self) -> list[FarRow]:
        return far_rows(self.points, self.centers, self.labels)

    def take(self, rows: Array) -> Array:
        return self.points.take(rows)

    def outcome(self) -> tuple[Any, float]:
        return self.labels[: self.points.shape[0]], inertia_of(self.points, self.centers, self.labels)
