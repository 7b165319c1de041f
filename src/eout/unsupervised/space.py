"""What the two ways of finding clusters share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.learners.kmeans.lloyd import KMeansSolution, best_of, spread_start
from eout.learners.kmeans.points import DensePoints
from eout.learners.linear.gram import dense
from eout.unsupervised.dip_test import LEAST_ROWS, Grain

MOST_K = 20
STARTS, MOST_STEPS = 4, 50
RESAMPLES, RESAMPLED_SHARE = 20, 2 / 3


class Space(NamedTuple):
    """The rows as points."""

    X: Array
    grain: Grain
    note: str | None = None  # For the user, if the clusters are found in this space.


class ClusterScore(NamedTuple):
    k: int
    score: float | None
    explained: float  # The share of the variance that lies between the k parts.


class Clustering(NamedTuple):
    space: Space
    rule: str
    labels: Array
    stability: Array  # For each cluster.
    n_parts: int  # More than the clusters, if those are unions of k-means parts.
    scores: list[ClusterScore]  # For each k from 1, on the sample.
    suggested_k: int
    n_sampled: int


def counts_to_try(n_rows: int) -> range:
    return range(1, max(1, min(MOST_K, n_rows // LEAST_ROWS)) + 1)


def some_rows(n_rows: int, most: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(n_rows)[:most])


def kmeans(
    X: Array, k: int, rng: np.random.Generator, context: Context, n_starts: int = STARTS
) -> KMeansSolution:
    points = DensePoints(X, None, context)
    return best_of(
        points, (spread_start(points, k, rng) for _ in range(n_starts if k > 1 else 1)), MOST_STEPS
    )


def stability_of(
    labels: Array,
    k: int,
    refit: Callable[[Array, np.random.Generator], Array],
    least_rows: int,
    rng: np.random.Generator,
    context: Context,
) -> Array:
    """Return each cluster's mean Jaccard overlap with its best match in fits to some rows (Hennig, 2007).

    `refit` labels the rows that it is given.
    """
    if k == 1:
        return np.ones(1)

    def overlaps(rng: np.random.Generator) -> tuple[Array, Array]:
        rows = some_rows(len(labels), max(least_rows, round(RESAMPLED_SHARE * len(labels))), rng)
        again = refit(rows, rng)
        width = int(again.max()) + 1
        shared = np.bincount(labels[rows] * width + again, minlength=k * width).reshape(k, width)
        either = np.add.outer(shared.sum(axis=1), shared.sum(axis=0)) - shared
        return (shared / np.maximum(either, 1)).max(axis=1), shared.sum(axis=1) > 0

    total, times_drawn = np.sum(map_tasks(overlaps, rng.spawn(RESAMPLES), context), axis=0)
    return total / np.maximum(times_drawn, 1)


def cluster_means(X: Array, labels: Array) -> Array:
    """Return each cluster's mean row, or zeros if it has no rows."""
    return cluster_sums(X, labels) / np.maximum(np.bincount(labels), 1)[:, None]


def cluster_sums(X: Any, labels: Array) -> Array:
    """Return the sums of each cluster's dense or sparse rows."""
    members = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    return dense(members @ X).astype(np.float64)


def distances_from_means(X: Array, labels: Array) -> Array:
    offsets = cluster_means(X, labels).astype(X.dtype)[labels]
    offsets -= X
    return np.vecdot(offsets, offsets).astype(np.float64)


def explained(X: Array, labels: Array) -> float:
    """Return the share of the variance that lies between the clusters."""
    total = distances_from_means(X, np.zeros_like(labels)).sum()
    return max(0.0, float(1 - distances_from_means(X, labels).sum() / total)) if total else 0.0
