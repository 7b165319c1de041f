"""Clusters of texts: k-means on the eigenvectors of their neighbour graph (Ng, Jordan and Weiss, 2002).

On word weights themselves, k-means would rather split off near-copies than part two loose topics.
"""

import math

import numpy as np
from scipy.linalg import eigh

from eout.core.arrays import Array
from eout.core.context import Context
from eout.unsupervised.search import find_clusters
from eout.unsupervised.space import (
    MOST_K,
    Clustering,
    ClusterScore,
    Space,
    cluster_means,
    counts_to_try,
    explained,
    kmeans,
    some_rows,
    stability_of,
)

SAMPLE_TEXTS = 1200
LEAST_NEIGHBOURS, NEIGHBOURS_PER_ROOT = 4, 1.2


def find_topics(space: Space, k: int | None, seed: int, context: Context) -> Clustering:
    """Cluster the texts. Unless it is given, k is where the graph's eigenvalues drop most."""
    if (k or 0) > MOST_K:  # Too many for the sample's graph to tell apart.
        return find_clusters([space], k, seed, context)
    rng, serial = np.random.default_rng(seed), context.serial()
    X = _unit(space.X - space.X.mean(axis=0))
    rows = some_rows(len(X), SAMPLE_TEXTS, rng)
    context.report("Trying each number of clusters")
    graph = _Graph(sample := X[rows], MOST_K + 1)
    counts = counts_to_try(graph.n_distinct)
    gaps = -np.diff(graph.values, append=0.0)[: len(counts)]
    cuts = {count: graph.cut(count, rng, serial) for count in counts}
    scores = [
        ClusterScore(count, float(gaps[count - 1]), explained(space.X[rows], cuts[count])) for count in counts
    ]
    suggested_k = int(gaps.argmax()) + 1
    n_clusters = k or suggested_k
    if k is not None:
        cuts[k] = _Graph(sample, k, k).cut(k, rng, serial)
    context.report("Resampling")

    def refit(rows: Array, rng: np.random.Generator) -> Array:
        return _Graph(sample[rows], n_clusters, k).cut(n_clusters, rng, serial)

    stability = stability_of(cuts[n_clusters], n_clusters, refit, n_clusters, rng, context)
    labels = (X @ _unit(cluster_means(sample, cuts[n_clusters])).astype(X.dtype).T).argmax(axis=1)
    labels[rows] = cuts[n_clusters]
    return Clustering(space, "eigengap", labels, stability, n_clusters, scores, suggested_k, len(rows))


class _Graph:
    """The leading eigenvalues and eigenvectors of the graph that links each text to the most similar ones."""

    def __init__(self, X: Array, n_values: int, k: int | None = None) -> None:
        # Copies would be each other's only neighbours, so they count once.
        seen: dict[bytes, int] = {}
        firsts = [seen.setdefault(row.tobytes(), position) for position, row in enumerate(X.round(4) + 0.0)]
        distinct, self.copy_of = np.unique(firsts, return_inverse=True)
        n = self.n_distinct = len(distinct)
        unlike = -(X[distinct] @ X[distinct].T)
        np.fill_diagonal(unlike, np.inf)
        # No more than a cluster of the average size could supply.
        n_near = max(
            1, min(max(LEAST_NEIGHBOURS, int(NEIGHBOURS_PER_ROOT * math.sqrt(n))), n // max(k or 2, 2) - 1)
        )
        links = np.zeros((n, n))
        np.put_along_axis(links, np.argpartition(unlike, n_near - 1, axis=1)[:, :n_near], 1.0, axis=1)
        links = links + links.T
        roots = np.sqrt(links.sum(axis=1))
        values, vectors = eigh(links / np.outer(roots, roots), subset_by_index=(max(0, n - n_values), n - 1))
        self.values, self.vectors = values[::-1].clip(0), vectors[:, ::-1]

    def cut(self, k: int, rng: np.random.Generator, context: Context) -> Array:
        if k >= self.n_distinct:
            return self.copy_of
        places = _unit(self.vectors[:, :k] * np.sqrt(self.values[:k].clip(0.01)))
        return kmeans(places.astype(np.float32), k, rng, context).labels[self.copy_of]


def _unit(X: Array) -> Array:
    return X / np.maximum(np.sqrt(np.vecdot(X, X)), 1e-30)[:, None]
