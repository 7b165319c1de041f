"""Clusters of a table's rows: the most that have dips between them and survive resampling."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.learners.kmeans.lloyd import KMeansSolution, best_of
from eout.learners.kmeans.points import DensePoints
from eout.unsupervised.dip_test import CLEAR, FAINT, VERY_CLEAR, dip_depths
from eout.unsupervised.space import (
    MOST_K,
    STARTS,
    Clustering,
    ClusterScore,
    Space,
    counts_to_try,
    kmeans,
    some_rows,
    stability_of,
)

SAMPLE_CELLS, SAMPLE_ROWS = 2_000_000, (2000, 10_000)
LEAST_LINKING_ROWS = 20
STEADY, VERY_STEADY = 0.6, 0.8  # The least stability of a chosen cluster.
MOST_CANDIDATES = 8
CLOUDS = 20


class Partitioning(NamedTuple):
    """A k-means solution, whose parts may be joined into fewer clusters."""

    space: int  # A position among the spaces.
    solution: KMeansSolution
    cluster_of: Array  # For each part.
    dip: float | None = None  # The least clear dip between two parts.

    @property
    def n_parts(self) -> int:
        return len(self.cluster_of)

    @property
    def k(self) -> int:
        return int(self.cluster_of.max()) + 1

    @property
    def labels(self) -> Array:
        return self.cluster_of[self.solution.labels]


def find_clusters(spaces: Sequence[Space], k: int | None, seed: int, context: Context) -> Clustering:
    """Cluster the rows, into k clusters if it is given. A later space must show more clusters to be used."""
    rng, (n_rows, width) = np.random.default_rng(seed), spaces[0].X.shape
    rows = some_rows(n_rows, max(10 * (k or 0), int(np.clip(SAMPLE_CELLS // width, *SAMPLE_ROWS))), rng)
    search = _ClusterSearch([space._replace(X=space.X[rows]) for space in spaces], rng, context)
    context.report("Trying each number of clusters")
    scan = search.scan()
    context.report("Resampling")
    cut, stability = search.choose(scan)
    suggested_k, space = cut.k, spaces[cut.space]
    if k is not None and k != cut.k:
        n_starts = 3 * STARTS if k <= MOST_K else 1
        cut = Partitioning(
            cut.space, kmeans(search.spaces[cut.space].X, k, rng, context, n_starts), np.arange(k)
        )
        stability = search.stability(cut)
    labels = cut.labels
    if len(rows) < n_rows:
        context.report("Clustering every row")
        labels = cut.cluster_of[best_of(DensePoints(space.X, None, context), [cut.solution.centers]).labels]
    tried = [other for other in scan if other.space == cut.space]
    total = tried[0].solution.inertia
    scores = [ClusterScore(c.n_parts, c.dip, 1 - c.solution.inertia / total if total else 0.0) for c in tried]
    return Clustering(space, "valleys", labels, stability, cut.n_parts, scores, suggested_k, len(rows))


class _ClusterSearch(NamedTuple):
    spaces: list[Space]
    rng: np.random.Generator
    context: Context

    def scan(self) -> list[Partitioning]:
        tasks = [
            (space, k) for space in range(len(self.spaces)) for k in counts_to_try(len(self.spaces[0].X))
        ]
        seeded = zip(tasks, self.rng.spawn(len(tasks)), strict=True)
        return map_tasks(lambda task: self.cut(*task[0], slice(None), task[1]), seeded, self.context)

    def choose(self, scan: list[Partitioning]) -> tuple[Partitioning, Array]:
        """Return the steady cut with the most clusters, and their stability."""
        simplest_first = sorted(scan, key=lambda cut: (cut.n_parts, cut.space))
        candidates = {
            (-cut.k, cut.n_parts > cut.k, cut.space): cut for cut in reversed(simplest_first) if cut.k > 1
        }
        for key in sorted(candidates)[:MOST_CANDIDATES]:
            stability = self.stability(cut := candidates[key])
            if stability.min() >= (STEADY if cut.k == cut.n_parts else VERY_STEADY):
                return cut, stability
        for cut in reversed(scan):  # Groups that overlap leave only faint dips, so they need other support.
            if cut.space == 0 and FAINT <= (cut.dip or 0) < CLEAR and self.beats_clouds(cut.solution):
                stability = self.stability(cut := cut._replace(cluster_of=np.arange(cut.n_parts)))
                if stability.min() >= VERY_STEADY:
                    return cut, stability
        return scan[0], np.ones(1)

    def beats_clouds(self, solution: KMeansSolution) -> bool:
        """Say whether the parts are clearly tighter than those of uniform clouds with the rows' covariance."""
        X, k = self.spaces[0].X, len(solution.centers)
        lengths = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)

        def left_in_cloud(rng: np.random.Generator) -> float:
            cloud = rng.random((len(X), len(lengths)))
            cloud -= cloud.mean(axis=0)
            return kmeans(
                (cloud * lengths / np.linalg.norm(cloud, axis=0)).astype(X.dtype),
                k,
                rng,
                self.context.serial(),
            ).inertia

        left = map_tasks(left_in_cloud, self.rng.spawn(CLOUDS), self.context)
        return bool(solution.inertia < np.mean(left) - CLEAR * np.std(left))

    def stability(self, cut: Partitioning) -> Array:
        def refit(rows: Array, rng: np.random.Generator) -> Array:
            if cut.k < cut.n_parts:
                return self.cut(cut.space, cut.n_parts, rows, rng).labels
            n_starts = STARTS if cut.k <= MOST_K else 1
            return kmeans(self.spaces[cut.space].X[rows], cut.k, rng, self.context.serial(), n_starts).labels

        return stability_of(cut.labels, cut.k, refit, cut.n_parts, self.rng, self.context)

    def cut(self, space: int, k: int, rows: Array | slice, rng: np.random.Generator) -> Partitioning:
        X = self.spaces[space].X[rows]
        solution = kmeans(X, k, rng, self.context.serial())
        if k == 1:
            return Partitioning(space, solution, np.arange(k))
        depths = dip_depths(X, solution.labels, solution.centers, self.spaces[space].grain, rng)
        dip = float(depths.min())
        return Partitioning(space, solution, np.arange(k) if dip >= CLEAR else _join(solution, depths), dip)


def _join(solution: KMeansSolution, depths: Array) -> Array:
    """Join the parts that no dip divides. One too small to show a dip joins its nearest, linking nothing."""
    centers = solution.centers
    is_large = np.bincount(solution.labels, minlength=len(centers)) >= LEAST_LINKING_ROWS
    large = np.flatnonzero(is_large | (depths.min(axis=1) >= VERY_CLEAR))
    if len(large) < 2:
        return np.zeros(len(centers), np.int64)
    _, clusters = connected_components(depths[np.ix_(large, large)] < VERY_CLEAR, directed=False)
    return clusters[np.square(centers[:, None] - centers[large]).sum(axis=2).argmin(axis=1)]
