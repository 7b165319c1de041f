"""Choosing the number of clusters, finding them, and seeing whether they survive resampling."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.learners.clusters.kmeans import Solution, best_of, spread_start
from eout.learners.clusters.points import DensePoints, nearest
from eout.unsupervised.valleys import LEAST_ROWS, Grain, valley_depths

MOST_K = 20
SAMPLE_CELLS, SAMPLE_ROWS = 2_000_000, (2000, 10_000)
STARTS, FINAL_STARTS, MOST_STEPS = 4, 12, 50
CLEAR = 3.0  # Standard errors, for a valley between every two of k clusters.
CLEAR_FOR_JOINED = 4.5  # More, where any one of many valleys would make a cluster.
LEAST_LINKING_ROWS = 20
RESAMPLES, RESAMPLED_SHARE = 20, 2 / 3


@dataclass(frozen=True)
class Space:
    """The rows as points."""

    X: Array
    grain: Grain
    is_text: bool = False

    def take(self, rows: Array) -> "Space":
        return dataclasses.replace(self, X=self.X[rows])

    def sample(self, rng: np.random.Generator, least_rows: int) -> Array:
        n_rows = max(least_rows, int(np.clip(SAMPLE_CELLS // self.X.shape[1], *SAMPLE_ROWS)))
        return np.sort(rng.permutation(len(self.X))[:n_rows])


class Cut(NamedTuple):
    """A k-means solution, whose parts may be joined into fewer clusters."""

    solution: Solution
    cluster_of: Array  # For each part.
    valley: float | None  # The least clear valley between two parts.

    @property
    def n_parts(self) -> int:
        return len(self.cluster_of)

    @property
    def k(self) -> int:
        return int(self.cluster_of.max()) + 1

    @property
    def labels(self) -> Array:
        return self.cluster_of[self.solution.labels]


class Clustering(NamedTuple):
    labels: Array  # Numbered from the largest cluster down.
    n_parts: int
    valley: float | None
    scan: list[Cut]  # On the sample, for each k from 1.
    stability: Array | None  # For each cluster.
    n_sampled: int


def find_clusters(space: Space, k: int | None, seed: int, context: Context) -> Clustering:
    """Cluster the rows, into k clusters if it is given."""
    rng = np.random.default_rng(seed)
    sample = space.take(space.sample(rng, 10 * (k or 0)))
    context.report("Trying each number of clusters")
    scan = scan_counts(sample, rng, context)
    context.report("Clustering")
    if k is None:
        cut = choose_cut(scan, space.is_text)
    else:
        cut = _cut(sample, k, FINAL_STARTS, rng, context)._replace(cluster_of=np.arange(k))
    labels = cut.labels
    if len(sample.X) < len(space.X):
        solution = best_of(DensePoints(space.X, None, context), [cut.solution.centers])
        labels = cut.cluster_of[solution.labels]
    sizes = np.bincount(labels, minlength=cut.k)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    rank = np.zeros(cut.k, np.int64)
    rank[order] = np.arange(len(order))
    context.report("Resampling")
    stability = _stability(sample, cut, rng, context)[order] if len(order) > 1 else None
    return Clustering(rank[labels], cut.n_parts, cut.valley, scan, stability, len(sample.X))


def scan_counts(space: Space, rng: np.random.Generator, context: Context) -> list[Cut]:
    counts = range(1, max(1, min(MOST_K, len(space.X) // LEAST_ROWS)) + 1)
    starts = FINAL_STARTS if space.is_text else STARTS
    tasks = zip(counts, rng.spawn(len(counts)), strict=True)
    return map_tasks(lambda task: _cut(space, task[0], starts, task[1], context.serial()), tasks, context)


def choose_cut(scan: list[Cut], is_text: bool) -> Cut:
    """Return the cut with the most clusters that have valleys between them, from the fewest parts.

    Topics have subtopics all the way down, so for text it is the one whose last cut gained most over the next.
    """
    whole = [cut for cut in scan[1:-1] if cut.k == cut.n_parts]
    if is_text and whole:
        gains = -np.diff([cut.solution.inertia for cut in scan])
        later = np.maximum.accumulate(gains[::-1])[::-1]
        return max(whole, key=lambda cut: gains[: cut.k - 1].min() / max(later[cut.k - 1], 1e-9))
    return max(scan, key=lambda cut: (cut.k, -cut.n_parts))


def _cut(
    space: Space, k: int, n_starts: int, rng: np.random.Generator, context: Context, judge: bool = True
) -> Cut:
    points = DensePoints(space.X, None, context)
    solution = best_of(
        points, (spread_start(points, k, rng) for _ in range(n_starts if k > 1 else 1)), MOST_STEPS
    )
    if k == 1 or k > MOST_K or not judge:
        return Cut(solution, np.arange(k), None)
    depths = valley_depths(space.X, solution.labels, solution.centers, space.grain, rng)
    valley = float(depths.min())
    return Cut(solution, np.arange(k) if valley >= CLEAR else _join(solution, depths), valley)


def _join(solution: Solution, depths: Array) -> Array:
    """Join the parts that no valley divides. One too small to show a valley joins its nearest, and links nothing."""
    centers = solution.centers
    is_large = np.bincount(solution.labels, minlength=len(centers)) >= LEAST_LINKING_ROWS
    large = np.flatnonzero(is_large | (depths.min(axis=1) >= CLEAR_FOR_JOINED))
    if len(large) < 2:
        return np.zeros(len(centers), np.int64)
    _, clusters = connected_components(depths[np.ix_(large, large)] < CLEAR_FOR_JOINED, directed=False)
    return clusters[np.square(centers[:, None] - centers[large]).sum(axis=2).argmin(axis=1)]


def _stability(space: Space, cut: Cut, rng: np.random.Generator, context: Context) -> Array:
    """Return each cluster's mean Jaccard overlap with its best match in fits to some of the rows (Hennig, 2007)."""
    labels, n_rows, serial = cut.labels, len(space.X), context.serial()
    is_joined = cut.k < cut.n_parts

    def overlaps(rng: np.random.Generator) -> Array:
        rows = rng.permutation(n_rows)[: max(cut.n_parts, round(RESAMPLED_SHARE * n_rows))]
        n_starts = 1 if cut.k > MOST_K else FINAL_STARTS if space.is_text else STARTS
        other = _cut(space.take(rows), cut.n_parts, n_starts, rng, serial, judge=is_joined)
        again = other.cluster_of[nearest(space.X, other.solution.centers, serial)]
        shared = np.bincount(labels * other.k + again, minlength=cut.k * other.k).reshape(cut.k, other.k)
        return (shared / np.maximum(np.add.outer(shared.sum(axis=1), shared.sum(axis=0)) - shared, 1)).max(
            axis=1
        )

    return np.mean(map_tasks(overlaps, rng.spawn(RESAMPLES), context), axis=0)
