"""Lloyd's iteration, and greedy k-means++ starts (Arthur and Vassilvitskii, 2007)."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.clusters.points import Points
from eout.learners.clusters.steps import draw_rows, needs_repair, recenter

Random = np.random.Generator | np.random.RandomState
SAME_INERTIA = 1e-12


class Solution(NamedTuple):
    centers: Array
    labels: Array
    inertia: float
    n_steps: int
    n_filled: int  # Less than k only if there are too few distinct rows.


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


def best_of(
    points: Points, starts: Iterable[Array], max_steps: int = 300, tolerance: float = 1e-4
) -> Solution:
    """Run Lloyd's iteration from each start, and return the first solution of least inertia.

    A run ends when no label changes, or the centres' squared moves sum to `tolerance` of the mean variance.
    """
    least_move, best = tolerance * points.variance(), None
    for start in starts:
        solution = _Run(points, start).finish(max_steps, least_move)
        if best is None or solution.inertia < best.inertia * (1 - SAME_INERTIA):
            best = solution
    assert best is not None
    return best


def inertia_of(points: Points, centers: Array, labels: Array) -> float:
    distances = points.distances(centers, labels)
    return float((distances * points.weights if len(points.weights) else distances).sum())


class _Run:
    """Only the rows that change cluster are added to and taken from the clusters' sums."""

    def __init__(self, points: Points, start: Array) -> None:
        self.points, self.centers = points, np.array(start, np.float64, order="C")
        k, d = self.centers.shape
        self.labels, self.nearest = np.full(points.length, -1, np.int32), np.zeros(points.length, np.int32)
        self.tally, self.peaks = np.zeros((k, d + 3)), np.zeros((k, 2))
        self.counts = self.tally[:, -2]

    def finish(self, max_steps: int, least_move: float) -> Solution:
        n_steps, n_moved, move = 0, 1, math.inf
        while n_steps < max_steps and n_moved and move > least_move:
            n_steps += 1
            n_moved = self.relabel()
            if needs_repair(self.tally, self.peaks):
                n_moved += len(self.fill_empty())
                self.recount()
            move = recenter(self.tally, self.points.shift, self.centers)
        if n_moved:
            self.relabel()
        for _ in self.centers:  # The last relabelling may have emptied a cluster.
            if not (rows := self.fill_empty()):
                break
            self.centers[self.nearest[rows]] = self.points.take(np.array(rows))
            self.relabel()
        inertia = inertia_of(self.points, self.centers, self.labels)
        labels = self.labels[: self.points.shape[0]]
        return Solution(self.centers, labels, inertia, n_steps, int(np.count_nonzero(self.counts)))

    def relabel(self) -> int:
        return self.points.transfer(self.labels, self.nearest, self.tally, self.centers)

    def recount(self) -> None:
        self.labels[:], self.tally[:], self.peaks[:] = -1, 0, 0
        self.points.transfer(self.labels, self.nearest, self.tally)
        needs_repair(self.tally, self.peaks)

    def fill_empty(self) -> list[int]:
        """Hand each empty cluster the farthest row that another can spare, in `nearest`. Return those rows."""
        if self.counts.all():
            return []
        points, empty, counts = self.points, np.flatnonzero(self.counts == 0), self.counts.copy()
        distances = points.distances(self.centers, self.labels)
        noise = points.resolution * (np.square(self.centers) + np.square(points.shift)).sum(axis=1)
        distances[distances <= noise[self.labels[: len(distances)]]] = 0
        if len(points.weights):
            distances[points.weights == 0] = 0
        n_far = min(len(counts), len(distances))  # Each other cluster holds back at most one row.
        far = np.argpartition(-distances, n_far - 1)[:n_far]
        rows: list[int] = []
        for row in far[np.argsort(-distances[far], kind="stable")]:
            if len(rows) < len(empty) and distances[row] > 0 and counts[self.labels[row]] > 1:
                counts[self.labels[row]] -= 1
                self.nearest[row] = empty[len(rows)]
                rows.append(row)
        return rows
